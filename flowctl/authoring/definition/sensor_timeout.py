"""How a sensor ends when its time is up."""

from __future__ import annotations

from typing import Any, NoReturn

from flowctl.authoring.exceptions import AirflowSensorTimeout, AirflowSkipException
from flowctl.authoring.runtime.context import Context
from flowctl.authoring.scope import dialect_for


def give_up(sensor: Any, context: Context, words: str) -> NoReturn:
    dialect, ti = dialect_for(sensor), context.get("ti")
    has_another_try = dialect.sensor_timeout_retries and ti and ti.is_eligible_to_retry()
    if has_another_try or not sensor.soft_fail:
        raise AirflowSensorTimeout(words)
    if ti and dialect.skips_reach_all_later_tasks:
        sensor.skip_later_work(sensor, all_the_way=True)
    raise AirflowSkipException(words)
