"""The parts of a log join up exactly, in the API and on the page."""

import html
import re
from datetime import UTC
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from flowctl.www.api import logs
from flowctl.www.drawing import log_text

RECORD = "[2024-01-01T00:00:00.000+00:00] INFO - "


class Log:
    def __init__(self, data):
        self.data, self.size = data, len(data)

    def read(self, offset, limit):
        return self.data[offset : offset + limit] if offset >= 0 else b""


@given(
    st.lists(st.sampled_from(["a", "é", "€", "😀", "\n", "\r\n", f"x{RECORD}"])).map("".join),
    st.integers(4, 9),
    st.integers(1, 30),
)
def test_the_apis_parts_join_up_while_the_log_grows(text, size, step):
    data, offset, joined = f"{text}\n".encode(), 0, ""
    with mock.patch.object(logs, "FULL_BYTES", 2 * size):
        for length in [*range(0, len(data), step), len(data)]:
            log = Log(data[:length])
            end = logs._end_of_whole_lines(log, offset)
            while offset < end:
                lines, offset = logs._part(log, offset, end, size)
                joined += "".join(line.event + ("" if line.partial else "\n") for line in lines)
    assert joined == f"{text}\n"


def test_a_line_longer_than_a_part_comes_whole():
    line = "x" + "€" * logs.PART_BYTES
    log = Log(f"{line}\nnext\n".encode())
    lines, offset = logs._part(log, 0, log.size, logs.PART_BYTES)
    assert lines == [logs.LogLine(line)]
    assert logs._part(log, offset, log.size, logs.PART_BYTES)[0] == [logs.LogLine("next")]


@given(st.integers(0, 12))
def test_the_pages_blocks_join_up_in_a_long_line(shift):
    log = Log(("x" * shift + "€\x1b[31m<\x1b[0m" * 6000 + "\r\nend\n").encode())
    numbers = range(log_text.block_of(log.size - 1) + 1)
    shown = "".join(log_text.block(log, number, None, False, UTC) for number in numbers)
    assert html.unescape(re.sub("<.*?>", "", shown)) == "x" * shift + "€<" * 6000 + "\nend\n"
