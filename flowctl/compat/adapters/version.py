"""The switches by which code asks which Airflow it is on."""

from flowctl.spec.version import AIRFLOW_VERSION


def get_base_airflow_version_tuple() -> tuple[int, ...]:
    return tuple(map(int, AIRFLOW_VERSION.split(".")))


_VERSION = get_base_airflow_version_tuple()

AIRFLOW_V_3_0_PLUS = _VERSION >= (3, 0)
AIRFLOW_V_3_1_PLUS = _VERSION >= (3, 1)
AIRFLOW_V_3_1_3_PLUS = _VERSION >= (3, 1, 3)
AIRFLOW_V_3_2_PLUS = _VERSION >= (3, 2)
AIRFLOW_V_3_3_PLUS = _VERSION >= (3, 3)
AIRFLOW_V_3_4_PLUS = _VERSION >= (3, 4)
