"""What it costs to take the lead or to lose a step, and what holds meanwhile."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from flowctl.models.columns import now
from flowctl.models.schema.tables import dag_run
from flowctl.models.transitions import changes, dag_files, dags, inbox, runs, scheduling
from flowctl.rules.new_runs import ManualRun
from flowctl.scheduler import decider
from flowctl.scheduler.runs.planner import Planner
from flowctl.scheduler.state import agenda
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.tasks.judging import Judging
from flowctl.spec.dag import DagSpec, Schedule, TaskSpec, TimetableSpec
from flowctl.spec.errors import DatabaseFault
from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import Parsed, Resume
from flowctl.spec.progress import ForgetTrigger, WatchTrigger
from tests.support.statements import statements

DAILY = Schedule(
    timetable=TimetableSpec(kind="cron", summary="@daily", crons=["0 0 * * *"]),
    start_date=datetime(2024, 6, 3, tzinfo=UTC),
)


def fill(bench, dag_count, runs_each, task=None, **fields):
    """DAGs d0, d1, ... of `a >> b`, each with its runs."""
    both = [task or TaskSpec("a"), TaskSpec("b")]
    fields = {"max_active_runs": runs_each, "paused_at_creation": False} | fields

    def store(conn):
        for n in range(dag_count):
            spec = DagSpec(f"d{n}", tasks=both, downstream={"a": ["b"]}, **fields)
            dag_files.store(conn, f"d{n}.py", Parsed([spec]), Footprint(), 0)
            for day in range(1, runs_each + 1):
                run = ManualRun(run_id=f"r{day}", logical_date=now() - timedelta(days=day))
                runs.trigger(conn, dags.get(conn, f"d{n}"), run)

    bench.do(store)


@pytest.fixture
def one_run_a_step(monkeypatch):
    monkeypatch.setattr(decider, "_BUDGET", 0)
    monkeypatch.setattr(agenda, "_BATCH", 1)


@pytest.fixture
def loaded(monkeypatch):
    """The DAG of each run whose tasks are read in."""
    seen, read = [], scheduling.instance_rows

    def spy(conn, pks):
        seen.extend(row.dag_id for row in scheduling.some_runs(conn, pks).values())
        return read(conn, pks)

    monkeypatch.setattr(scheduling, "instance_rows", spy)
    return seen


@pytest.mark.parametrize(("dag_count", "runs_each"), [(120, 1), (3, 40)])
def test_a_new_leader_loads_its_runs_in_a_few_queries(bench, dag_count, runs_each):
    fill(bench, dag_count, runs_each)
    dags._specs.clear()
    bench.restart()
    with statements(bench.db) as seen:
        bench.settle()
    assert len(seen) < 20
    ended = len(bench.running)
    bench.end("a")
    assert len(bench.running) == ended


def test_a_new_leader_does_not_explain_queued_runs_again(bench):
    fill(bench, 30, 2, max_active_runs=1)
    bench.restart()
    with statements(bench.db) as seen:
        bench.settle()
    assert not [each for each in seen if each.startswith("UPDATE dag_run")]
    reasons = Counter(run.reason for run in bench.rows(runs.RUNS))
    assert reasons == {None: 30, "max_active_runs is 1, taken by other runs": 30}


def test_work_starts_and_limits_hold_while_runs_are_unloaded(bench, one_run_a_step, loaded):
    bench.set_pool("p", 0)
    fill(bench, 4, 3, TaskSpec("a", pool="p"), max_active_runs=2)
    bench.set_pool("p", 2)
    before = set(bench.running)
    bench.restart()
    with bench.db.write() as conn:
        conn.execute(sa.text("UPDATE pool SET slots = 3 WHERE name = 'p'"))
    loaded.clear()
    while len(bench.running) == 2:
        assert bench.engine.step()
    assert len(loaded) < 8
    bench.settle()
    assert len(loaded) == 8
    assert len(bench.running) == 3 and before < set(bench.running)
    assert Counter(run.state for run in bench.rows(runs.RUNS)) == {"running": 8, "queued": 4}


def test_a_deferred_task_fills_its_pool_before_its_run_is_loaded(bench, one_run_a_step):
    bench.set_pool("p", 1, include_deferred=True)
    bench.define("gate", TaskSpec("waits", pool="p"), edges="gate>waits", dag_id="early")
    bench.define(TaskSpec("defers", pool="p"), dag_id="late")
    early = bench.trigger("early")
    bench.trigger("late")
    bench.end("defers", "deferred", resume=Resume("defer"))
    bench.end("gate")
    bench.restart()
    bench.settle()
    assert bench.names == []
    assert bench.tasks(early)["waits"].reason == "pool `p` is full (1 of 1)"


def test_a_conflict_reloads_only_the_dags_that_the_step_touched(bench, loaded):
    fill(bench, 5, 2)
    run = bench.runs("d3")[0]
    with bench.db.write() as conn:  # a change that the scheduler has yet to hear of
        conn.execute(dag_run.update().where(dag_run.c.id == run.id).values(revision=1))
    loaded.clear()
    key = "d3", run.run_id, "a"
    bench.running = {key: bench.running[key]} | bench.running
    bench.end("a")
    assert loaded == ["d3", "d3"]
    assert bench.states(run) == {"a": "success", "b": "running"}


def test_a_change_to_a_pool_reads_no_run_and_holds_at_once(bench, loaded):
    bench.set_pool("p", 2)
    fill(bench, 40, 1, TaskSpec("a", pool="p"))
    loaded.clear()
    with statements(bench.db) as seen:
        bench.set_pool("p", 1)
    assert not loaded and len(seen) < 15
    bench.end("a")
    assert bench.names == ["a", "b"]
    assert bench.tasks(bench.runs("d39")[0])["a"].reason == "pool `p` is full (1 of 1)"


def test_a_trigger_that_is_no_longer_wanted_is_forgotten_once_all_is_loaded(bench, one_run_a_step):
    fill(bench, 3, 1)
    jobs = [bench.end("a", "deferred", resume=Resume("defer")) for _ in range(3)]
    with bench.db.write() as conn:
        changes.delete_runs(conn, [jobs[1].run.pk])
    bench.orders.clear()
    bench.engine.forget()
    bench.settle()
    assert [each for each in bench.orders if isinstance(each, ForgetTrigger)] == [
        ForgetTrigger(jobs[1].attempt_id)
    ]
    assert len([each for each in bench.orders if isinstance(each, WatchTrigger)]) == 2


def test_a_dag_is_set_aside_only_after_several_faults_of_the_database(bench, monkeypatch):
    faults, write = [], scheduling.write_run

    def fail(conn, term, pk, *more):
        if runs.by_pk(conn, pk).dag_id == "d0":
            faults.append(pk)
            raise DatabaseFault("timed out")
        write(conn, term, pk, *more)

    fill(bench, 2, 0, max_active_runs=1)
    with monkeypatch.context() as patch:
        patch.setattr(scheduling, "write_run", fail)
        bench.trigger("d0")
        bench.trigger("d1")
    assert len(faults) == 4 + (bench.db.kind == "postgresql")  # there the first has no culprit
    assert bench.dag("d0").error == "Scheduling it failed with DatabaseFault: timed out"
    assert [key[0] for key in bench.running] == ["d1"]
    bench.advance(seconds=60)
    assert bench.dag("d0").error is None
    assert len(bench.running) == 2


def test_a_dag_that_always_raises_is_tried_once_a_minute_and_when_it_changes(bench, monkeypatch):
    tries = []

    def judge(judging, run, *_):
        tries.append(now())
        if len(tries) > 9:
            pytest.fail("the scheduler spins")
        raise ValueError("odd")

    monkeypatch.setattr(Judging, "judge", judge)
    bench.define("a")
    bench.trigger()
    bench.advance(seconds=59)
    assert len(tries) == 1
    bench.advance(seconds=1)
    assert len(tries) == 2
    bench.do(inbox.post, "dag", [bench.dag().id])
    assert len(tries) == 3
    assert bench.dag().error == "Scheduling it failed with ValueError: odd"


@pytest.mark.parametrize("seed", range(4))
def test_steps_that_fail_at_random_lose_nothing_and_pass_no_limit(bench, monkeypatch, seed):
    dice, finish = random.Random(seed), Journal._write_reasons

    def fail_at_the_end(journal):
        finish(journal)
        if dice.random() < 0.2:
            raise scheduling.Stale

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "_write_reasons", fail_at_the_end)
        patch.setattr(agenda, "_BATCH", 7)
        patch.setattr(decider, "_BUDGET", 0 if seed % 2 else 60)
        bench.restart(parallelism=4)
        bench.set_pool("p", 3)
        fill(bench, 3, 4, TaskSpec("a", pool="p"), max_active_runs=2)
        while bench.running:
            assert len(bench.running) <= 4 and bench.names.count("a") <= 3
            active = Counter(run.dag_id for run in bench.rows(runs.RUNS) if run.state == "running")
            assert max(active.values()) <= 2
            waiting = [task for task in bench.rows(runs.TASKS) if task.state == "scheduled"]
            assert all(task.reason for task in waiting)
            if dice.random() < 0.3:
                bench.do(inbox.post, "run", [run.id for run in bench.rows(runs.RUNS)])
            bench.end(dice.choice(bench.names))
    assert Counter(run.state for run in bench.rows(runs.RUNS)) == {"success": 12}
    assert Counter(bench.started) == {"a": 12, "b": 12}
    assert {task.try_number for task in bench.rows(runs.TASKS)} == {1}


def test_a_new_leader_starts_what_it_can_before_it_loads_runs_that_only_wait(
    bench, one_run_a_step, loaded
):
    fill(bench, 30, 1)
    for _ in range(30):
        bench.end("a", "deferred", resume=Resume("defer"))
    bench.define("only", dag_id="prompt", schedule=DAILY)
    bench.restart()
    with bench.db.write() as conn:
        runs.trigger(conn, dags.get(conn, "prompt"), ManualRun())
    loaded.clear()
    bench.orders.clear()
    while not bench.running:
        assert bench.engine.step()
    assert len(loaded) < 5
    bench.settle()
    assert len([each for each in bench.orders if isinstance(each, WatchTrigger)]) == 30


def test_a_run_that_is_loaded_last_keeps_its_place_in_the_queue_for_slots(bench):
    bench.set_pool("p", 1)
    bench.define(TaskSpec("a", pool="p"), max_active_runs=3)
    oldest = bench.trigger(run_id="oldest")
    bench.end("a", "deferred", resume=Resume("defer"), wake_at=now() + timedelta(seconds=5))
    bench.trigger(run_id="holder")
    bench.trigger(run_id="newest")
    bench.restart()
    bench.advance(seconds=5)
    bench.end("a")
    assert list(bench.running) == [("d", oldest.run_id, "a")]


def test_a_new_leader_makes_a_due_run_before_it_plans_those_that_are_not(bench, monkeypatch):
    later = replace(DAILY, start_date=DAILY.start_date + timedelta(days=9))
    fill(bench, 20, 0, schedule=later, max_active_runs=1)
    bench.define("a", dag_id="due", schedule=DAILY)
    reviewed, review = [], Planner.review
    monkeypatch.setattr(
        Planner, "review", lambda self, dag: reviewed.append(dag.row.dag_id) or review(self, dag)
    )
    bench.restart()
    bench.advance(days=2)
    assert reviewed[0] == "due" and len(set(reviewed)) == 21
    assert bench.names == ["a"]
