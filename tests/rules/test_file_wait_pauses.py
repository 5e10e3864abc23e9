from hypothesis import given
from hypothesis import strategies as st

from flowctl.rules.file_waits import next_pause


@given(st.integers(0, 3600))
def test_a_file_is_tried_a_few_times_and_last_at_the_limit(limit):
    tries = [0]
    while (pause := next_pause(tries[-1], limit)) is not None:
        tries.append(tries[-1] + pause)
    assert tries[-1] == limit
    assert len(tries) <= 6 + limit / 15
