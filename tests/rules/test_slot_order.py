"""Who gets a slot that has freed."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from flowctl.rules import limits

POOLS, DAGS = {"a": 3, "b": 4}, {"x": 2, "y": 9}


class Queue:
    def __init__(self, parallelism=0):
        self.slots = limits.Slots(limits.overall(parallelism))
        self.room = {
            "all": parallelism or 999,
            **DAGS,
            **{("pool", p): n for p, n in POOLS.items()},
        }
        self.needs, self.order, self.told = [], [], {}
        self.waiting, self.running = set(), []

    def offer(self, priority=0, pool="a", size=1, dag="y", resumed=False):
        n = len(self.needs)
        self.needs.append(Counter({"all": 1, ("pool", pool): size, dag: 1}))
        self.order.append((-priority, n))
        own = [limits.of_pool(pool, POOLS[pool], size), limits.counted(dag, dag, DAGS[dag])]
        self.slots.offer(n, (-priority,), own, resumed=resumed)
        self.waiting.add(n)
        return n

    def lacks(self, n):
        used = sum((self.needs[each] for each in self.running), self.needs[n])
        return {key for key in +self.needs[n] if used[key] > self.room[key]}

    def reservers(self, n):
        """Those ahead of it that lack only slots of its pool, and could have them."""
        pool = next(key for key in self.needs[n] if key[0] == "pool")
        ahead = (each for each in self.waiting if self.order[each] < self.order[n])
        return [
            each
            for each in ahead
            if self.needs[n][pool]
            and self.lacks(each) == {pool}
            and self.needs[each][pool] <= self.room[pool]
        ]

    def admit(self, check=lambda n: None):
        started = []
        for n, reason in self.slots.admit(self.waiting.__contains__):
            self.told[n] = reason
            if reason is None:
                assert not self.lacks(n)
                check(n)
                self.slots.hold(n, list(self.needs[n].items()))
                self.waiting.remove(n)
                self.running.append(n)
                started.append(n)
        return started

    def end(self, n):
        self.running.remove(n)
        self.slots.release(n)


OFFER = st.tuples(
    st.integers(0, 3), st.sampled_from("ab"), st.integers(0, 4), st.sampled_from("xy")
)
EVENT = st.lists(OFFER, min_size=1, max_size=6) | st.sampled_from(["end", "end", "withdraw"])


@given(st.lists(EVENT, max_size=40), st.integers(0, 6), st.randoms(use_true_random=False))
def test_work_waits_exactly_when_it_lacks_room_or_larger_work_ahead_needs_it(
    events, parallelism, random
):
    queue = Queue(parallelism)

    def overtakes_nobody(n):
        assert not queue.reservers(n)

    for event in events:
        if event == "end" and queue.running:
            queue.end(random.choice(queue.running))
        elif event == "withdraw" and queue.waiting:
            queue.waiting.remove(random.choice(sorted(queue.waiting)))
        elif isinstance(event, list):
            for work in event:
                queue.offer(*work)
        queue.admit(overtakes_nobody)
        for n in queue.waiting:
            assert queue.told[n]
            assert queue.lacks(n) or (queue.reservers(n) and "reserved" in queue.told[n])


@given(st.lists(OFFER, min_size=1, max_size=12), st.lists(OFFER, max_size=12), st.integers(1, 4))
def test_sensors_that_never_end_starve_neither_tasks_nor_each_other(sensors, tasks, parallelism):
    queue, pokes = Queue(parallelism), Counter()
    sensors, tasks = ([(p, pool, min(n, 3), "y") for p, pool, n, _ in w] for w in (sensors, tasks))
    poking = {queue.offer(*sensor): place for place, sensor in enumerate(sensors)}
    others = {queue.offer(*task) for task in tasks}
    for _ in range(300):
        queue.admit()
        queue.end(ended := queue.running[0])
        others.discard(ended)
        if ended in poking:
            pokes[place := poking.pop(ended)] += 1
            poking[queue.offer(*sensors[place], resumed=True)] = place
    assert not others
    assert min(pokes[place] for place in range(len(sensors))) > 1


def test_a_resumed_task_does_not_wait_behind_a_whole_backlog():
    queue = Queue(1)
    first, *_ = (queue.offer() for _ in range(50))
    assert queue.admit() == [first]
    resumed = queue.offer(resumed=True)
    queue.end(first)
    assert queue.admit() == [resumed]
