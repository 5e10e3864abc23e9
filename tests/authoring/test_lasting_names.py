"""Names that users have been shown, or that stored data holds, keep working as files move."""

import json
import pkgutil
import re
from pathlib import Path

import pytest

import flowctl
from flowctl.authoring.runtime import serde
from flowctl.authoring.runtime.triggers import trigger_class

ROOT = Path(__file__).parents[2]
FILE_NAMES = {"flowctl.cfg", "flowctl.db"}

IN_THE_DOCS_OF_0_1_0 = """
    DAG DagBag dag task compat.install executors.base.Executor executors.remote.RemoteExecutor
    operators.email.EmailOperator operators.email.send_email operators.http.HttpOperator
    operators.http.HttpSensor operators.http_hook.HttpHook operators.sql.SqlOperator
    operators.sql.SqlSensor operators.sql_hook.SqlHook
"""
STORED_BY_0_1_0 = {
    "authoring.assets.definitions": "Asset AssetAlias AssetNameRef AssetUriRef AssetWatcher Model",
    "authoring.dag_run": "VersionRunType",
    "authoring.exceptions": "ErrorType",
    "authoring.retry_policy": "RetryAction RetryDecision RetryRule",
    "authoring.sensor": "PokeReturnValue",
    "authoring.templates": "LiteralValue",
    "authoring.timetables.by_assets": "AssetAndTimeSchedule AssetOrTimeSchedule",
    "authoring.timetables.periodic": "CronDataIntervalTimetable CronTriggerTimetable",
    "authoring.timetables.simple": "EventsTimetable NullTimetable OnceTimetable",
    "authoring.triggers": "StartTriggerArgs TaskFailedEvent TaskSkippedEvent TaskSuccessEvent",
    "compat.adapters.deadlines": "Callback DeadlineAlert",
    "compat.adapters.lineage": "Column File Table Tag User",
    "operators.asset_sensor": "DataIntervalEnd DataIntervalStart LogicalDate RunAfter RunStart",
    "operators.trigger_dagrun": "DagRunOrder",
}
TRIGGERS_OF_0_1_0 = """
    approval.AnswerTrigger files.DirectoryFileDeleteTrigger files.FileDeleteTrigger
    files.FileTrigger other_runs.DagStateTrigger other_runs.WorkflowTrigger
    temporal.DateTimeTrigger temporal.TimeDeltaTrigger
"""


def in_the_docs():
    text = "\n".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    names = set(re.findall(r"(?<![\w/@.-])flowctl(?:\.\w+)+", text)) - FILE_NAMES
    for module, imported in re.findall(r"from (flowctl[\w.]*) import (\w+(?:, \w+)*)", text):
        names.update(f"{module}.{name}" for name in imported.split(", "))
    return names


def test_every_name_that_the_docs_show_or_showed_imports():
    shown = in_the_docs()
    assert "flowctl.operators.sql.SqlSensor" in shown
    earlier = {f"flowctl.{name}" for name in [*IN_THE_DOCS_OF_0_1_0.split(), *flowctl.__all__]}
    for name in sorted(shown | earlier):
        assert pkgutil.resolve_name(name)


@pytest.mark.parametrize("module", STORED_BY_0_1_0)
def test_the_classes_that_0_1_0_named_in_stored_values_load(module):
    for name in STORED_BY_0_1_0[module].split():
        assert serde._loaded_class(f"flowctl.{module}:{name}").__name__ == name


def test_a_value_that_0_1_0_stored_is_rebuilt():
    fields = {"is_done": True, "xcom_value": [1, 2]}
    data = ["flowctl.authoring.sensor:PokeReturnValue", 0, fields]
    stored = json.dumps({"__type__": "object", "__data__": data})
    assert serde.loads(stored) == flowctl.PokeReturnValue(True, [1, 2])


def test_the_triggers_that_0_1_0_deferred_to_load():
    for name in TRIGGERS_OF_0_1_0.split():
        assert trigger_class(f"flowctl.operators.{name}").__name__ == name.partition(".")[2]
