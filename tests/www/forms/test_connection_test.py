"""The connection form's Test, against a server on loopback."""

import threading
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from flowctl.actions import Actor
from flowctl.actions.resources import connection_hooks, connections
from flowctl.models.queries.audit import ENTRIES
from flowctl.spec.records import ConnectionInfo
from tests.support.reading import unlimited
from tests.support.site import environment
from tests.www.whole_form import Form

EDIT = "/connections/edit?name=c"


@pytest.fixture
def server():
    """It notes each login, quotes a wrong one in its refusal, and never answers the user `slow`."""
    ended = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            login = b64decode(self.headers["Authorization"].split()[1]).decode()
            made.logins.append(login)
            if login.startswith("slow"):
                ended.wait()
                return
            self.send_response(200 if login == "ada:hunter22" else 401, login)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.logins = []
        threading.Thread(target=made.serve_forever, daemon=True).start()
        yield made
        ended.set()
        made.shutdown()


@pytest.fixture
def stored(store, server):
    info = ConnectionInfo(
        "c", "http", host="127.0.0.1", port=server.server_port, login="ada", password="hunter22"
    )
    connections.save(store, Actor("ada", "cli"), [info])
    return info


def test_the_values_in_the_form_are_tried_and_not_stored(store, admin, server, stored):
    form = Form.at(admin, EDIT)
    assert "The connection works" in form.send(preview="test").text
    assert "The test failed: 401:ada:***" in form.send(preview="test", password="wrong-one").text
    assert server.logins == ["ada:hunter22", "ada:wrong-one"]
    assert connections.get(unlimited(store), "c") == stored
    assert len(ENTRIES.rows(unlimited(store), {"event": "test_connection"})) == 2


def test_a_stored_secret_is_not_sent_anywhere_else(store, admin, server, stored):
    form = Form.at(admin, EDIT)
    for edit in {"host": "localhost"}, {"schema": "http"}, {"extra": '{"a": "b"}'}:
        assert "the stored password is not sent" in form.send(edit, preview="test").text
    connections.update(store, Actor("ada", "cli"), "c", {"extra": '{"X-Key": "hunter33"}'})
    refused = Form.at(admin, EDIT).send(host="localhost", password="typed", preview="test")
    assert "the stored extra is not sent" in refused.text
    assert server.logins == []


def test_a_test_has_a_time_limit(admin, stored, monkeypatch):
    monkeypatch.setattr(connection_hooks, "TEST_SECONDS", 1)
    form = Form.at(admin, EDIT).send(preview="test", login="slow", password="typed")
    assert "it took more than 1 s" in form.text


def test_it_can_be_switched_off(admin, server, stored):
    with environment({"FLOWCTL__CORE__TEST_CONNECTION": "Disabled"}):
        assert "switched off" in Form.at(admin, EDIT).send(preview="test").text
    assert server.logins == []
