"""Random DAGs under random clears, marks, stops and restarts, checked against a simple model.

Each value names where it came from, as in "t2.1#17": element 1 of task t2, and the 17th value.
"""

import itertools
import random

import pytest

from flowctl import DAG, task, task_group
from flowctl.authoring.exceptions import AirflowSkipException
from flowctl.models.transitions import changes
from flowctl.spec.records import task_name
from flowctl.spec.states import FAILED_STATES, FINISHED_STATES, RunState
from tests.support.real_tasks import RealTasks

# For each way to expand over two outputs: how it is written, and the items that it has.
EXPANSIONS = {
    "one": (lambda f, a, b: f.expand(x=a), lambda a, b: zip(a)),
    "concat": (lambda f, a, b: f.expand(x=a.concat(b)), lambda a, b: zip(a + b)),
    "zip": (lambda f, a, b: f.expand(x=a.zip(b)), lambda a, b: zip(a, b, strict=False)),
    "product": (lambda f, a, b: f.expand(x=a, y=b), itertools.product),
}
REFUSED = {
    "all_success": {"skipped", *FAILED_STATES},
    "none_failed": FAILED_STATES,
    "all_done": set(),
}


def origin(values):
    return tuple(value.partition("#")[0] for value in values)


class Model:
    def __init__(self, bench, dice):
        self.bench, self.dice, self.serials = bench, dice, itertools.count()
        self.troubled = True  # whether tasks fail, skip and return None
        self.faults = []
        self.rules, self.mapped, self.together = {}, {}, {}
        self.values = {}  # by task and index: what it returned, until it is cleared
        self.states = {}  # by instance: how its code ended, or how it was marked
        self.made = {}  # by expansion: the origin of each index's item
        self.standing = set()  # what has been set up and not torn down
        self.stopped_as = None
        self.real = RealTasks(bench, self.build())

    # The DAG

    def build(self):
        with DAG("d", max_active_tasks=4) as dag:
            ups = [self.setup(name) for name in ("outer", "inner")]
            outputs = [self.work("t0")(), self.work("t1")()]
            for n in range(2, 7):
                outputs.append(self.follower(f"t{n}", *self.dice.sample(outputs, 2)))
            downs = [self.teardown(up) for up in ups]
            ups[0] >> ups[1] >> outputs[:2]
            outputs >> downs[1] >> downs[0]
        return dag

    def follower(self, name, a, b):
        kind = self.dice.choice(["gather", "gather", "group", *EXPANSIONS])
        sources = a.operator.task_id, b.operator.task_id
        if kind == "gather":
            return self.work(name, sources)(a, b)
        if kind == "product" and set(sources) - {"t0", "t1"}:  # it would grow too wide
            kind = "zip"
        if kind != "group":
            self.mapped[name], self.together[name] = (kind, sources), (name,)
            return EXPANSIONS[kind][0](self.work(name), a, b)

        @task_group(group_id=f"{name}g", prefix_group_id=False)
        def lanes(x):
            return self.work(f"{name}a")(x) >> self.work(name)(x)

        for each in f"{name}a", name:
            self.mapped[each], self.together[each] = ("one", sources), (f"{name}a", name)
        return lanes.expand(x=a)

    def work(self, name, gathers=()):
        def body(x=None, y=None, ti=None):
            if gathers:
                self.check_gathered(name, gathers, (x, y))
            elif name in self.mapped:
                self.check_item(name, ti.map_index, x if isinstance(x, tuple) else (x, y))
            return self.outcome(name, ti.map_index)

        self.rules[name] = self.dice.choice(["all_success", *REFUSED])
        return task(task_id=name, trigger_rule=self.rules[name], retries=1, retry_delay=20)(body)

    def setup(self, name):
        def body():
            self.standing.add(name)
            self.states[name] = "success"

        return task(task_id=name)(body)().as_setup()

    def teardown(self, up):
        name = up.operator.task_id

        def body():
            self.standing.discard(name)
            self.states[f"un{name}"] = "success"

        return task(task_id=f"un{name}")(body)().as_teardown(setups=up)

    def outcome(self, name, index):
        luck, instance = self.dice.random() if self.troubled else 1, task_name(name, index)
        if luck < 0.1:
            self.states[instance] = "failed" if luck < 0.05 else "skipped"
            raise ValueError if luck < 0.05 else AirflowSkipException
        self.states[instance] = "success"
        if index < 0:
            elements = range(self.dice.randint(1, 3))
            self.values[name, index] = [f"{name}.{n}#{next(self.serials)}" for n in elements]
        elif luck > 0.25:
            self.values[name, index] = f"{name}.{index}#{next(self.serials)}"
        return self.values.get((name, index))

    # What must hold

    def expect(self, holds, *about):
        """A task would swallow an assertion."""
        if not holds:
            self.faults.append(about)

    def output(self, name):
        found = [value for (other, _), value in sorted(self.values.items()) if other == name]
        return found if name in self.mapped else found[0] if found else []

    def states_of(self, *names):
        return [row.state for row in self.bench.tasks().values() if row.task_id in names]

    def check_gathered(self, name, sources, got):
        for source, value in zip(sources, got, strict=True):
            self.expect((value or []) == self.output(source), name, "got", value, "from", source)
            self.expect(set(self.states_of(source)) <= FINISHED_STATES, name, "outran", source)

    def check_item(self, name, index, got):
        got = [value for value in got if value]
        current = [value for source in self.mapped[name][1] for value in self.output(source)]
        self.expect(got and set(got) <= set(current), name, index, "got the stale", got)
        made = self.made[self.together[name]]
        self.expect(made.setdefault(index, origin(got)) == origin(got), name, index, got, made)
        self.expect(len(set(made.values())) == len(made), name, "used an item twice", made)

    def check_launches(self, before):
        """Also notes what each expansion that has just begun was made for."""
        rows = self.bench.tasks()
        for name in self.bench.started[before:]:
            task_id = rows[name].task_id
            if task_id.startswith("un"):
                others = [n for n in self.bench.names if n != name and n != "unouter"]
                self.expect(set(others) <= {"outer"}, name, "overlaps", others)
            elif task_id in self.rules:
                self.expect(not self.stopped_as, name, "started in a stopped run")
                above = [rows[n].state for n in self.upstream(rows, rows[name])]
                allowed = FINISHED_STATES - REFUSED[self.rules[task_id]]
                self.expect(set(above) <= allowed, name, "started after", above)
        for name, (kind, sources) in self.mapped.items():
            if {"scheduled", "running"}.intersection(self.states_of(name)):
                items = EXPANSIONS[kind][1](*map(self.output, sources))
                self.made.setdefault(self.together[name], dict(enumerate(map(origin, items))))

    def upstream(self, rows, row):
        above = self.real.dag.task_dict[row.task_id].upstream_task_ids
        lane = self.together.get(row.task_id, ())
        return [
            name
            for name, other in rows.items()
            if other.task_id in above
            if other.task_id not in lane or other.map_index in (-1, row.map_index)
        ]

    def check_end(self, run):
        rows = self.bench.tasks()
        for name, row in rows.items():
            if self.states.get(name) in ("success", "skipped"):
                assert row.state == self.states[name], name
            else:
                assert row.state in FINISHED_STATES - {"success"}, name
        assert not self.standing
        last = [row.state for row in rows.values() if self.is_last_work(row.task_id)]
        judged = "failed" if FAILED_STATES.intersection(last) else "success"
        assert run.state == (self.stopped_as or judged)

    def is_last_work(self, name):
        return name in self.rules and self.real.dag.task_dict[name].downstream_task_ids == {
            "uninner"
        }

    # What happens

    def clear(self, *names):
        rows = self.bench.tasks()
        names = names or list(rows)
        for name in names:
            self.values.pop((rows[name].task_id, rows[name].map_index), None)
            self.states.pop(name, None)
            self.states.pop(f"un{name}", None)
        for together in {self.together.get(rows[name].task_id) for name in names} - {None}:
            left = (row for name, row in rows.items() if name not in names)
            relying = self.expanded_from(together)
            if all(row.state in (None, "removed") for row in left if row.task_id in relying):
                self.made.pop(together, None)
        self.stopped_as = None
        self.real.clear(*names)

    def expanded_from(self, names):
        found = set(names)
        for name, (kind, sources) in self.mapped.items():
            if found.intersection(sources[:1] if kind == "one" else sources):
                found.add(name)
        return found

    def mark(self, name, state):
        if self.bench.states()[name] != state:
            self.states[name], self.stopped_as = state, None
            self.real.mark(state, name)

    def stop(self, state):
        self.stopped_as = state
        for name, was in self.bench.states().items():
            if state == "success" and was != "removed" and not name.startswith("un"):
                self.states[name] = state
        self.bench.do(changes.mark_run, self.real.run.id, RunState(state), "stopped")

    def step(self):
        luck, before = self.dice.random(), len(self.bench.started)
        work = [n for n, row in self.bench.tasks().items() if row.task_id in self.rules]
        ended = [n for n, state in self.bench.states().items() if n in work and state]
        if not self.troubled or luck > 0.25 or not ended:
            if self.bench.running:
                self.real.play(self.dice.choice(self.bench.names))
            else:
                self.bench.advance(seconds=31)
        elif luck < 0.13:
            self.clear(*self.dice.sample(ended, min(len(ended), self.dice.randint(1, 2))))
        elif luck < 0.15:
            self.clear()
        elif luck < 0.19:
            self.mark(self.dice.choice(ended), self.dice.choice(["success", "failed", "skipped"]))
        elif luck < 0.2:
            self.stop(self.dice.choice(["success", "failed"]))
        else:
            self.bench.restart()
            self.bench.settle()
        self.check_launches(before)
        assert not self.faults

    def see_through(self):
        self.troubled = False
        for _ in range(400):
            if not self.bench.running and (run := self.bench.runs()[0]).end_date:
                return self.check_end(run)
            self.step()
        raise AssertionError(f"the run hangs: {self.bench.states()}")


@pytest.mark.parametrize("seed", range(4))
def test_every_input_and_final_state_is_the_models(bench, seed):
    model = Model(bench, random.Random(seed))
    for _ in range(60):
        model.step()
    model.see_through()
    model.clear()
    model.see_through()
    assert set(bench.states().values()) <= {"success", "removed"}
