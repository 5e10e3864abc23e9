"""When a reading of a DAG file is taken for the truth. Waiting only moves a clock of the test's."""

import asyncio
import math
import time
from types import SimpleNamespace

import pytest

from flowctl.code import settling
from flowctl.code.parser import ParsedFile
from flowctl.code.settling import AFTER_A_LOSS, LONGEST_WAIT, MOMENT, patience
from flowctl.config import discovery
from flowctl.spec import footprint
from flowctl.spec.dag import DagSpec, TaskSpec
from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import Parsed


def dag(tasks, edges=None, dag_id="d", **fields):
    return DagSpec(dag_id, tasks=[*map(TaskSpec, tasks)], downstream=edges or {}, **fields)


WHOLE = dag("abc", {"a": ["b"]})
SOURCE = "a = Step()\nb = Step()\nc = Step()\nchain(first_step, second_step)\n"


@pytest.mark.parametrize(
    ("parsed", "seconds"),
    [
        (Parsed([WHOLE]), 0),
        (Parsed([dag("abcd", {"a": ["b", "d"]})]), MOMENT),
        (Parsed([dag("abc", {"a": ["b"]}, description="new")]), MOMENT),
        (Parsed([WHOLE, dag("a", dag_id="e")]), MOMENT),
        (Parsed(error="d.py:3: SyntaxError"), MOMENT),
        (Parsed([dag("ab", {"a": ["b"]})]), AFTER_A_LOSS),
        (Parsed([dag("ab", {"a": ["b"]})], error="d.py:9: NameError"), AFTER_A_LOSS),
        (Parsed([dag("abc")]), AFTER_A_LOSS),
        (Parsed([]), AFTER_A_LOSS),
    ],
)
def test_only_a_loss_takes_long(parsed, seconds):
    assert patience([WHOLE], parsed) == seconds


@pytest.fixture
def settle(monkeypatch):
    """Takes what the file holds and when it last changed, each as a function of the time."""
    now = start = time.time()

    async def sleep(seconds):
        nonlocal now
        now += max(seconds, 0.001)

    def run(holds, changed, source=""):
        def stamp(path):
            return int((start + changed(now - start)) * 1e9), 0, 0

        async def read():
            files = {str(discovery.real_path("d.py")): stamp("")}
            return ParsedFile(
                "d.py", Parsed([holds(now - start)], source=source), Footprint(files), 0
            )

        async def stored(parsed):
            return Parsed([WHOLE], source=SOURCE)

        async def main():
            return await settling.settled(await read(), read, stored)

        for module in settling, footprint:
            monkeypatch.setattr(module, "stamp", stamp)
        return asyncio.run(main()).parsed.dags[0], pytest.approx(now - start, abs=2.5 * MOMENT)

    monkeypatch.setattr(settling, "sleep", sleep)
    monkeypatch.setattr(settling, "time", SimpleNamespace(time=lambda: now, monotonic=lambda: now))
    return run


def test_a_file_that_is_half_written_for_a_while_is_taken_whole(settle):
    longer = dag("abcd", {"a": ["b"]})
    taken = settle(lambda t: dag("a") if t < 4 else longer, lambda t: 0 if t < 4 else 4)
    assert taken == (longer, 4 + MOMENT)


def test_a_file_that_arrives_in_slow_pieces_is_taken_whole(settle):
    pieces = [dag("a"), dag("ab"), dag("abc"), WHOLE]
    taken = settle(lambda t: pieces[min(3, int(t // 4))], lambda t: min(3, t // 4) * 4)
    assert taken == (WHOLE, 12)


@pytest.mark.parametrize(
    ("age", "wait"), [(0, AFTER_A_LOSS), (4, AFTER_A_LOSS - 4), (60, 0), (-900, AFTER_A_LOSS)]
)
def test_a_real_removal_waits_only_for_what_is_left(settle, age, wait):
    assert settle(lambda t: dag("a"), lambda t: -age) == (dag("a"), wait)


@pytest.mark.parametrize(
    ("source", "wait"),
    [
        (SOURCE.replace("c = Step()\n", ""), MOMENT),
        (SOURCE.replace("c =", "renamed ="), MOMENT),
        (SOURCE.partition("c =")[0], AFTER_A_LOSS),
        (SOURCE, AFTER_A_LOSS),  # something that it reads has shrunk
    ],
)
def test_a_removal_from_the_middle_of_a_file_is_taken_at_once(settle, source, wait):
    assert settle(lambda t: dag("ab"), lambda t: 0, source) == (dag("ab"), wait)


def test_an_input_that_is_never_still_does_not_hold_back_a_steady_result(settle):
    assert settle(lambda t: dag("a"), lambda t: t) == (dag("a"), AFTER_A_LOSS)


def test_a_result_that_is_never_steady_is_taken_in_the_end(settle):
    assert settle(lambda t: dag([str(t)]), lambda t: t)[1] == LONGEST_WAIT


def test_a_missing_file_counts_as_just_changed_only_in_the_dags_folder(home):
    assert settling.still_for([str(home / "dags" / "tables.yaml")]) < math.inf
    assert settling.still_for([str(home / ".airflow-version")]) == math.inf
