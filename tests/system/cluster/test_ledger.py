"""The rule that tells a lost message from one that is still in its queue."""

from collections import deque

from hypothesis import given
from hypothesis import strategies as st

from flowctl.executors.remote import SentAttempts

EVENTS = st.lists(st.sampled_from(["send", "fail", "claim", "drop", "empty", "remind"]))


@given(EVENTS)
def test_all_that_is_lost_is_sent_again_and_nothing_else(events):
    ledger, queue, waiting = SentAttempts(), deque(), set()

    def send(pk):
        queue.append(pk)
        ledger.sent(pk)

    for pk, event in enumerate([*events, "remind"]):
        if event == "send":
            waiting.add(pk)
            send(pk)
        elif event == "fail":
            waiting.add(pk)
            ledger.not_sent([pk])
        elif event == "claim" and queue:
            waiting.remove(queue.popleft())
        elif event == "drop" and queue:
            queue.popleft()
        elif event == "empty":
            queue.clear()
        elif event == "remind":
            for lost in ledger.lost(list(waiting), len(queue), pk, patience=0):
                send(lost)
            assert sorted(queue) == sorted(waiting)


def test_a_claim_has_its_time():
    ledger = SentAttempts()
    ledger.sent(1)
    assert [ledger.lost([1], 0, moment, patience=2) for moment in (50, 51, 52)] == [[], [], [1]]


def test_a_new_leader_waits_for_the_queue_that_it_found():
    ledger = SentAttempts()
    assert ledger.lost([1, 2, 3], 2, 0, patience=0) == []
    assert ledger.lost([3], 0, 1, patience=0) == [3]
