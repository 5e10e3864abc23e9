"""What a task leaves unwritten is found, without a search of all objects after every task."""

import subprocess
import sys

CHECK = """
import os
from unittest import mock
from flowctl.host.tasks import open_files

streams = open_files.Streams()
with open("a", "w") as first:
    assert first in streams.current()
    with mock.patch.object(open_files, "find", side_effect=AssertionError):
        assert first in streams.current()
    with open("b", "w") as second:
        assert {first, second} <= {*streams.current()}
    with open("b", "w") as same_descriptor:
        assert same_descriptor in streams.current()
    descriptor = os.open("b", os.O_RDONLY)
    streams.current()
    os.close(descriptor)
    with mock.patch.object(open_files, "find", side_effect=AssertionError):
        assert first in streams.current()
"""


def test_streams_are_sought_again_only_for_a_new_descriptor_or_a_closed_stream(tmp_path):
    # In a process of its own, where no other test's threads or garbage open or close a file.
    done = subprocess.run([sys.executable, "-c", CHECK], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
