"""Properties of the pure rules, against plain slow versions of them."""

import itertools
import json
from collections import Counter
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowctl.rules import limits, retries
from flowctl.rules.graph import Graph
from flowctl.rules.masking import Masker, secrets_in
from flowctl.rules.run_graph import Instance, RunGraph
from flowctl.rules.trigger_rules import Tally, Verdict, judge
from flowctl.spec.dag import DagSpec, RetryPolicy, TaskSpec
from flowctl.spec.records import TaskInfo
from flowctl.spec.states import TaskState, TriggerRule

OUTCOMES = [TaskState.SUCCESS, TaskState.SKIPPED, TaskState.FAILED, TaskState.UPSTREAM_FAILED]


def tally(outcomes):
    made = Tally()
    for outcome in outcomes:
        made.add(outcome)
    return made


@pytest.mark.parametrize("rule", TriggerRule)
def test_every_rule_decides_once_all_is_done_and_never_takes_a_start_back(rule):
    for outcomes in itertools.product(OUTCOMES, repeat=3):
        final = judge(rule, tally(outcomes))
        assert final is not Verdict.WAIT
        for known in range(3):
            early = judge(rule, tally([*outcomes[:known], *[None] * (3 - known)]))
            if early is not Verdict.WAIT:
                assert (early is Verdict.READY) == (final is Verdict.READY)


@st.composite
def specs(draw):
    names = [f"t{n}" for n in range(draw(st.integers(1, 9)))]
    tasks = [
        TaskSpec(
            name,
            trigger_rule=draw(st.sampled_from(TriggerRule)),
            priority_weight=draw(st.integers(-9, 1000)),
            weight_rule=draw(st.sampled_from(["downstream", "upstream", "absolute"])),
            is_setup=(role := draw(st.integers(0, 5))) == 0,
            is_teardown=role == 1,
        )
        for name in names
    ]
    below = {a: [b for b in names[n + 1 :] if draw(st.booleans())] for n, a in enumerate(names)}
    return DagSpec("d", tasks=tasks, downstream=below)


def reach(edges, name):
    return {found for other in edges[name] for found in (other, *reach(edges, other))}


@given(specs())
def test_priority_is_the_sum_of_the_weights_in_reach(spec):
    graph = Graph(spec)
    for task in spec.tasks:
        edges = {"downstream": graph.downstream, "upstream": graph.upstream}.get(task.weight_rule)
        counted = {task.task_id} | (reach(edges, task.task_id) if edges else set())
        assert graph.priorities[task.task_id] == sum(
            graph.tasks[n].priority_weight for n in counted
        )


@given(specs(), st.randoms(use_true_random=False))
def test_judging_only_the_affected_tasks_misses_nothing(spec, random):
    graph = Graph(spec)
    run = RunGraph(graph, [Instance(n, task.task_id) for n, task in enumerate(spec.tasks)])
    agenda, running = list(run.nodes.values()), []
    while agenda or running:
        if agenda:
            node = agenda.pop()
            instance, (verdict, _) = node.instances[-1], run.verdict(node, -1)
            if instance.state or verdict is Verdict.WAIT:
                continue
            instance.state = verdict.value
            running += [instance] * (verdict is Verdict.READY)
        else:
            copies = [Instance(i.pk, i.task_id, state=i.state) for i in run.by_pk.values()]
            fresh = RunGraph(graph, copies)
            idle = [fresh.node_of(each) for each in copies if not each.state]
            assert all(fresh.verdict(node, -1)[0] is Verdict.WAIT for node in idle)
            instance = running.pop(random.randrange(len(running)))
            instance.state = random.choice(OUTCOMES[:3])
        agenda += [node for node, _ in run.settle(instance)]
    assert run.unfinished == 0


WORK = st.tuples(
    st.integers(0, 5), st.sampled_from("abc"), st.integers(1, 4), st.sampled_from("xy")
)


@given(st.lists(WORK, max_size=40), st.integers(1, 8), st.randoms(use_true_random=False))
def test_no_limit_is_passed_and_no_work_that_fits_is_left_waiting(work, parallelism, random):
    room = {
        "all": parallelism,
        ("pool", "a"): 3,
        ("pool", "b"): 1,
        ("pool", "c"): 5,
        "x": 2,
        "y": 4,
    }
    slots, needs = limits.Slots(limits.overall(parallelism)), {}
    for n, (priority, pool, size, dag) in enumerate(work):
        needs[n] = Counter({"all": 1, ("pool", pool): size, dag: 1})
        own = [limits.of_pool(pool, room["pool", pool], size), limits.counted(dag, dag, room[dag])]
        slots.offer(n, (priority,), own)
    waiting, running, told = set(needs), [], {}

    def fits(extra):
        used = sum((needs[n] for n in running), extra)
        return all(used[key] <= most for key, most in room.items())

    while True:
        for n, blocker in slots.admit(lambda _: True):
            told[n] = blocker
            if blocker is None:
                ahead = [m for m in waiting if work[m][0] < work[n][0] and fits(needs[m])]
                assert all(told[m] and "reserved" in told[m] for m in ahead)
                slots.hold(n, list(needs[n].items()))
                waiting.remove(n)
                running.append(n)
        assert fits(Counter())
        large = [work[n] for n in waiting if 1 < work[n][2] <= room["pool", work[n][1]]]
        reserved = {pool for _, pool, _, _ in large}
        assert not any(fits(needs[n]) for n in waiting if work[n][1] not in reserved)
        if not running:
            break
        slots.release(running.pop(random.randrange(len(running))))
    assert all(work[n][2] > room["pool", work[n][1]] for n in waiting)


@given(st.floats(0, 1e4), st.integers(1, 5000), st.floats(1, 1e5))
def test_a_backoff_grows_and_stays_under_its_cap(delay, try_number, cap):
    policy = RetryPolicy(delay=delay, backoff=2, max_delay=cap)
    ti = TaskInfo("d", "r", "t", try_number=try_number)
    least = delay * 2 ** min(try_number - 1, 1000)
    assert min(least, cap, 86400) <= retries.delay(policy, ti, 86400) <= min(cap, 86400)
    assert retries.delay(RetryPolicy(delay=delay), ti, 1) == delay


@given(st.lists(st.text("abc", min_size=4, max_size=7), min_size=1, max_size=3), st.data())
def test_a_stream_is_masked_as_its_whole_text_is_however_it_is_cut(secrets, data):
    parts = data.draw(st.lists(st.sampled_from([*secrets, "a", "b", "c", " "]), max_size=12))
    text = "".join(parts).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=8)))
    masker = Masker()
    masker.add(secrets)
    pieces = [text[a:b] for a, b in itertools.pairwise([0, *cuts, len(text)])]
    stored = b"".join(map(masker.feed, pieces)) + masker.flush()
    assert stored.decode() == masker.text(text.decode())
    assert not any(secret.encode() in stored for secret in secrets)


def test_a_secret_is_masked_in_its_usual_spellings():
    secret, masker = 'p@ss "wörd"\n\\', Masker()
    masker.add([secret])
    for shown in secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], quote_plus(secret):
        assert masker.text(f"<{shown}>") == "<***>"
    assert json.loads(masker.json(json.dumps({"a": [secret], "api_key": "k"}))) == {
        "a": ["***"],
        "api_key": "***",
    }


def test_secrets_are_found_by_name_inside_json_text():
    assert secrets_in('{"user": "ann", "db": {"Password": "hunter22"}}', "config") == ["hunter22"]
    assert secrets_in("visible", "region") == []
