"""Telling a file that was cut short from one that was edited."""

from hypothesis import given
from hypothesis import strategies as st

from flowctl.rules.half_written import ending, ends_with


@given(st.lists(st.sampled_from(["step(retries=1, dag=dag)\n", ")\n", "\n"])).map("".join))
def test_only_the_whole_file_has_its_ending(source):
    end = ending(source)
    assert ends_with(f"# edited\n{source}\n", end)
    assert not any(ends_with(source[:cut], end) for cut in range(len(source.rstrip())))
