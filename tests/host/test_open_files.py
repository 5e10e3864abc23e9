"""What a task leaves unwritten is found, without a search of all objects after every task."""

from unittest import mock

from flowctl.host.tasks import open_files


def test_streams_are_sought_again_only_when_descriptors_change(tmp_path):
    streams = open_files.Streams()
    with (tmp_path / "a").open("w") as first:
        assert first in streams.current()
        with mock.patch.object(open_files, "find", side_effect=AssertionError):
            assert first in streams.current()
        with (tmp_path / "b").open("w") as second:
            assert {first, second} <= {*streams.current()}
        with (tmp_path / "b").open("w") as same_descriptor:
            assert same_descriptor in streams.current()
