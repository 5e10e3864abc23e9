"""flowctl: a workflow orchestrator that runs Airflow DAG files.

The public names load on first use, so that a command that needs none of them starts at once.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MODULES = {
    "spec.version": "__version__",
    "spec.states": "TriggerRule",
    "authoring.dag": "DAG",
    "authoring.base_operator": "BaseOperator BaseAsyncOperator",
    "authoring.sensor": "BaseSensorOperator PokeReturnValue",
    "authoring.decorators": "dag task task_group setup teardown",
    "authoring.task_group": "TaskGroup",
    "authoring.edges": "Label chain chain_linear cross_downstream",
    "authoring.xcom_arg": "XComArg",
    "authoring.params": "Param",
    "authoring.assets": "Asset AssetAlias Metadata",
    "authoring.context": "Context get_current_context",
    "authoring.templates": "literal",
    "authoring.variable": "Variable",
    "authoring.connection": "Connection",
    "authoring.hook": "BaseHook",
    "authoring.notifier": "BaseNotifier",
    "authoring.plugins": "AirflowPlugin",
    "authoring.timetables": """
        AssetOrTimeSchedule CronDataIntervalTimetable CronTriggerTimetable EventsTimetable
        DeltaDataIntervalTimetable DeltaTriggerTimetable MultipleCronTriggerTimetable Timetable
    """,
    "operators.asset_decorator": "asset",
    "host.dagbag": "DagBag",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> "Any":
    if name not in _HOMES:
        raise AttributeError(f"module 'flowctl' has no attribute {name!r}")
    import importlib

    globals()[name] = getattr(importlib.import_module(f"flowctl.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
