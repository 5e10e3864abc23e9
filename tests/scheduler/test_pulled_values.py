"""An instance is sent only the XComs that it uses, however large or many the others are."""

import copy
import json
import math
from datetime import date

import pytest

from flowctl import DAG, task
from flowctl.authoring.runtime import xcom_values
from flowctl.models.store import answers, elements
from flowctl.models.transitions import xcoms
from flowctl.rules.masking import Masker
from flowctl.spec.dag import Length, TaskSpec
from flowctl.spec.records import XCom
from flowctl.spec.requests import PullElement
from flowctl.spec.store import Ask
from tests.support.real_tasks import RealTasks
from tests.support.wide_runs import statements

SIZE = 5000


@pytest.fixture
def sent(monkeypatch):
    """The characters in each reply to a pull, which may hold two of this file's values."""
    for module in xcoms, xcom_values:
        monkeypatch.setattr(module, "MOST_PULLED", 2 * SIZE + 100)
    sizes, pull = [], xcoms.pull

    def counted(*args):
        rows = pull(*args)
        sizes.append(sum(len(row.value) for row in rows))
        return rows

    monkeypatch.setattr(xcoms, "pull", counted)
    return sizes


def reduce_with(bench, function):
    with DAG("d") as dag:
        make = task(lambda n: None if n == 5 else str(n) * SIZE, task_id="make")
        task(function, task_id="reduce")(make.expand(n=range(7)))
    real = RealTasks(bench, dag)
    real.play(*(f"make[{n}]" for n in range(7)))
    return real


def test_large_values_come_a_few_at_a_time_and_are_still_a_list(bench, sent):
    got = []

    def reduce(parts, ti=None):
        got.extend([parts, ti.xcom_pull("make", map_indexes=[6, 0, 1, 2, 0])])

    assert reduce_with(bench, reduce).finish().state == "success"
    assert got[0] == [str(n) * SIZE for n in (0, 1, 2, 3, 4, 6)] and type(got[0]) is list
    assert {value[0] for value in got[1]} == set("0126")
    assert max(sent) == 2 * (SIZE + 2)


def test_values_too_large_for_a_list_are_read_when_they_are_used(bench, sent, monkeypatch):
    monkeypatch.setattr(xcom_values, "MOST_IN_A_LIST", 3 * SIZE)
    every = [str(n) * SIZE for n in (0, 1, 2, 3, 4, 6)]

    def reduce(parts):
        assert (len(parts), parts[-1], sum(sent)) == (6, every[-1], SIZE + 2)
        assert parts == every == copy.deepcopy(parts) == parts[:2] + list(parts)[2:]

    assert reduce_with(bench, reduce).finish().state == "success", bench.tasks()["reduce"].reason


def test_a_value_that_is_cleared_before_it_is_read_is_waited_for(bench, sent, monkeypatch):
    monkeypatch.setattr(xcom_values, "MOST_IN_A_LIST", 0)
    waits = []

    def reduce(parts):
        real.clear("make[1]")
        return parts[1]

    def rerun(reason):
        waits.append(reason)
        bench.end("make[1]", xcoms=[XCom("return_value", '"again"')])

    real = reduce_with(bench, reduce)
    real.on_wait = rerun
    run = real.finish()
    assert waits == ["waiting for upstream task `make[1]`, which is being run again"]
    with bench.db.read() as conn:
        assert xcoms.value(conn, xcoms.Source(run.id, "reduce", "return_value")) == '"again"'


@pytest.mark.parametrize(
    "value",
    [
        {"a": [1, {"b": date(2024, 1, 2)}], "é\ud800": math.inf},
        {"z": 10**30, 'quo"te': None, "a": "é"},
        {"__type__": "tuple", "__data__": [1]},
        (1, [2], "three"),
    ],
    ids=["odd", "plain", "tagged", "tuple"],
)
def test_an_instance_gets_its_pair_or_element_without_the_rest(bench, sent, value):
    got = []
    with DAG("d") as dag:
        source = task(lambda: value, task_id="make")()
        task(lambda x: got.append(x), task_id="use").expand(x=source)
    assert RealTasks(bench, dag).finish().state == "success"
    assert got == list(value.items() if isinstance(value, dict) else value)
    assert not sent


def test_each_of_many_lists_is_read_once_and_an_element_brings_only_its_secret(bench):
    secrets = [f"secret-{n:04}" for n in range(2100)]  # more than a query may have columns
    text, keys = json.dumps([*secrets[:3], secrets]), [f"k{n}" for n in range(12)]
    spans = Masker.of(secrets).spans(text)
    bench.define("a", TaskSpec("m", expand=Length("xcom", task_id="a", key="k0")), edges="a>m")
    bench.trigger()
    bench.end("a", xcoms=[XCom(key, text, 4, spans if key == "k0" else None) for key in keys])
    job = next(iter(bench.running.values()))
    elements._recent.clear()
    with statements(bench) as seen, bench.db.read() as conn:
        for n in range(3):
            replies = [answers.answer(conn, Ask(PullElement("a", key, n), job)) for key in keys]
            assert {reply.value for reply in replies} == {f'"{secrets[n]}"'}
            assert replies[0].secrets == [secrets[n]]
    assert sum(" xcom.value," in text for text, _ in seen) == len(keys)
