import json
from contextlib import closing

import pytest

from tests.system.integrations import servers


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return servers.self_signed(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def web():
    with closing(servers.Web()) as server:
        yield server


@pytest.fixture(scope="module")
def mailbox():
    with closing(servers.Mailbox()) as server:
        yield server


@pytest.fixture
def connect(monkeypatch):
    """Defines a connection, from a URI or from its fields, and returns its id."""

    def define(uri=None, conn_id="mine", **fields):
        monkeypatch.setenv(f"FLOWCTL_CONN_{conn_id.upper()}", uri or json.dumps(fields))
        return conn_id

    return define
