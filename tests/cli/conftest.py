import pytest

from tests.cli.support import Stored, run_command


@pytest.fixture
def flowctl(db):
    """Runs a command in this process, on a scratch home."""
    return run_command


@pytest.fixture
def stored(db):
    return Stored(db)


@pytest.fixture
def anywhere(any_db):
    """As `stored`, on each kind of database."""
    return Stored(any_db)
