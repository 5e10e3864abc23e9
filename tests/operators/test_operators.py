"""Operators called directly, as a user's own unit tests call them."""

import functools
import tracemalloc
from contextlib import redirect_stdout
from datetime import UTC, datetime, time

import pendulum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowctl.authoring.definition.dag import DAG
from flowctl.authoring.definition.sensor import BaseSensorOperator, poke_mode_only
from flowctl.authoring.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowSkipException,
)
from flowctl.authoring.runtime.callables import determine_kwargs
from flowctl.operators.bash import BashOperator
from flowctl.operators.external_task import ExternalTaskSensor
from flowctl.operators.files import any_file
from flowctl.operators.isolation.virtualenv import PythonVirtualenvOperator
from flowctl.operators.python import PythonOperator, PythonSensor
from flowctl.operators.subprocess_hook import LastLine
from flowctl.operators.time_branches import BranchDateTimeOperator
from flowctl.operators.weekday import BranchDayOfWeekOperator, DayOfWeekSensor, WeekDay

FOLLOW = {"follow_task_ids_if_true": "yes", "follow_task_ids_if_false": "no"}


def bash(command, **options):
    return BashOperator(task_id="bash", bash_command=command, **options).execute({})


@settings(derandomize=True, database=None)
@given(st.lists(st.text("ab \n", max_size=5), max_size=6))
def test_the_last_line_does_not_depend_on_how_output_is_cut(chunks):
    line = LastLine(100)
    for chunk in chunks:
        line.feed(chunk)
    assert line.text == ["", *"".join(chunks).splitlines()][-1].rstrip()


def test_bash_survives_any_bytes_and_any_script_length():
    assert bash(r"printf 'caf\351\n'") == r"caf\xe9"
    assert bash(r"printf 'caf\351\n'", output_encoding="latin-1") == "café"
    assert bash("#" * 200_000 + "\necho long") == "long"


def test_bash_holds_little_of_a_flood():
    flood = "head -c 100000000 /dev/zero"
    with open("/dev/null", "w") as nowhere, redirect_stdout(nowhere):
        tracemalloc.start()
        try:
            assert bash(f"{flood}; echo; echo done") == "done"
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        with pytest.raises(AirflowException, match="100,000,000 characters, is too large"):
            bash(flood)
    assert peak < 25_000_000


def test_bash_runs_in_a_folder_that_is_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert bash("touch left; pwd").startswith(str(tmp_path))
    assert not list(tmp_path.iterdir())


def test_bash_says_how_the_command_ended():
    with pytest.raises(AirflowException, match=r"exited with code 3\. Its last line: no rows"):
        bash("echo no rows; exit 3")
    with pytest.raises(AirflowException, match="killed by signal 9"):
        bash("kill -9 $$")
    with pytest.raises(AirflowSkipException):
        bash("exit 4", skip_on_exit_code=[4, 5])
    with pytest.raises(AirflowException, match="code 99"):
        bash("exit 99", skip_on_exit_code=None)


def test_a_function_gets_only_what_it_names():
    def named(first, /, ds, *, run_id=None, absent=1): ...

    offered = {"ds": 1, "run_id": 2, "other": 3}
    assert determine_kwargs(named, [0], offered) == {"ds": 1, "run_id": 2}
    assert determine_kwargs(functools.partial(named, 0), [], offered) == {"ds": 1, "run_id": 2}
    assert determine_kwargs(lambda **context: None, [], offered) == offered
    assert determine_kwargs(max, [1, 2], offered) == {}


def failing_sensor(error, **options):
    def poke():
        raise error

    return PythonSensor(task_id="s", python_callable=poke, poke_interval=0, timeout=0, **options)


@pytest.mark.parametrize(
    ("error", "options", "outcome"),
    [
        (ValueError, {}, ValueError),
        (ValueError, {"soft_fail": True}, ValueError),
        (ValueError, {"never_fail": True}, AirflowSkipException),
        (ValueError, {"silent_fail": True}, AirflowSensorTimeout),
        (ValueError, {"silent_fail": True, "soft_fail": True}, AirflowSkipException),
        (AirflowFailException, {"silent_fail": True}, AirflowFailException),
        (AirflowFailException, {"soft_fail": True}, AirflowSkipException),
    ],
)
def test_what_a_failed_poke_means(error, options, outcome):
    with pytest.raises(outcome):
        failing_sensor(error, **options).execute({})


def test_backoff_grows_up_to_max_wait(monkeypatch):
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    PythonSensor(
        task_id="s",
        python_callable=lambda: len(slept) == 7,
        poke_interval=10,
        exponential_backoff=True,
        max_wait=100,
    ).execute({})
    assert 5 <= slept[0] < 10 <= slept[1] < 20 <= slept[2] < 40
    assert [round(each) for each in slept[-2:]] == [100, 100]


def test_a_folder_counts_only_when_it_holds_a_file(tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    assert not any_file(f"{tmp_path}/in", recursive=False)
    (tmp_path / "in/deep/a.csv").touch()
    assert any_file(f"{tmp_path}/in", recursive=False)
    assert not any_file(f"{tmp_path}/**/*.csv", recursive=False)
    assert any_file(f"{tmp_path}/**/*.csv", recursive=True)


@pytest.mark.parametrize(
    ("lower", "upper", "moment", "choice"),
    [
        (time(10), time(11), "2024-01-01T10:00+01:00", "yes"),
        (time(10), time(11), "2024-01-01T11:01+01:00", "no"),
        (time(22), time(2), "2024-01-01T23:30+01:00", "yes"),
        (time(22), time(2), "2024-01-02T00:30+01:00", "yes"),
        (None, datetime(2024, 1, 1), "2023-12-31T23:30Z", "no"),
        (datetime(2024, 1, 1, tzinfo=UTC), None, "2024-01-01T00:00Z", "yes"),
    ],
)
def test_branching_on_a_range(lower, upper, moment, choice):
    with DAG("ranges", start_date=pendulum.datetime(2020, 1, 1, tz="Europe/Paris")):
        branch = BranchDateTimeOperator(
            task_id="b",
            target_lower=lower,
            target_upper=upper,
            use_task_logical_date=True,
            **FOLLOW,
        )
    assert branch.choose_branch({"logical_date": pendulum.parse(moment)}) == choice


def test_days_of_the_week():
    monday = {"logical_date": datetime(2024, 1, 1, tzinfo=UTC)}
    dated = {"task_id": "t", "use_task_logical_date": True}
    assert (
        BranchDayOfWeekOperator(week_day="monday", **dated, **FOLLOW).choose_branch(monday) == "yes"
    )
    assert not DayOfWeekSensor(week_day={WeekDay.SATURDAY, "Sunday"}, **dated).poke(monday)


@poke_mode_only
class Stateful(BaseSensorOperator):
    pass


@pytest.mark.parametrize(
    ("operator", "arguments", "words"),
    [
        (PythonOperator, {"python_callable": "load"}, "without calling it"),
        (PythonVirtualenvOperator, {"python_callable": lambda: 1}, "written with `def`"),
        (BaseSensorOperator, {"mode": "wait"}, "'poke' or 'reschedule'"),
        (BaseSensorOperator, {"poke_interval": -1}, "0 or more"),
        (Stateful, {"mode": "reschedule"}, "only in poke mode"),
        (DayOfWeekSensor, {"week_day": "Mondy"}, "Did you mean 'Monday'"),
        (ExternalTaskSensor, {"external_dag_id": "d", "failed_states": ["skipped"]}, "run's state"),
        (ExternalTaskSensor, {"external_dag_id": "d", "failed_states": ["success"]}, "only one of"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(operator, arguments, words):
    with pytest.raises((AirflowException, ValueError), match=words):
        operator(task_id="t", **arguments)
