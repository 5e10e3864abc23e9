"""One key for a database, whichever machine writes, and rows that no key opens."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.fernet import Fernet

from flowctl.actions import upkeep
from flowctl.actions.concealing import Concealer
from flowctl.models.schema.tables import connection, variable
from flowctl.models.schema.tables import key_check as check_table
from flowctl.models.secrets import kept_secrets, key_check, sealing, variables
from flowctl.models.transitions import attempts
from flowctl.spec.jobs import Resume
from flowctl.www.app import create_app
from tests.cli.support import Stored, day
from tests.cli.support import run_command as flowctl
from tests.support.reading import unlimited
from tests.support.site import environment
from tests.www.visiting import add_users, visitor

OTHER = Fernet.generate_key().decode()
FOREIGN = Fernet(OTHER).encrypt(b"foreign").decode()


def elsewhere(db, tmp_path, key=""):
    names = ("FLOWCTL_HOME", "FLOWCTL__DATABASE__SQL_ALCHEMY_CONN", "FLOWCTL__CORE__FERNET_KEY")
    values = str(tmp_path / "elsewhere"), db.url.render_as_string(hide_password=False), key
    return environment(dict(zip(names, values, strict=True)))


def execute(db, *statements):
    with db.write() as conn:
        for statement in statements:
            conn.execute(statement)


def shown(db, value):
    with db.read() as conn:
        return json.loads(Concealer(unlimited(conn)).json(json.dumps(value)))


@pytest.mark.parametrize("has_check", [True, False])
@pytest.mark.parametrize("key", ["", OTHER], ids=["none", "another"])
def test_a_machine_without_the_key_changes_nothing(any_db, tmp_path, key, has_check):
    flowctl("variables set token hunter22")
    if not has_check:
        execute(any_db, check_table.delete())
    with elsewhere(any_db, tmp_path, key):
        for line in (
            "variables set token x",
            "connections add c --conn-uri x://h",
            "rotate-fernet-key",
        ):
            assert "Set [core] fernet_key" in flowctl(line, status=1).stderr
        with pytest.raises(key_check.WrongKey), any_db.write() as conn:
            attempts.seal_resume(conn, Resume(kind="defer"))
        flowctl("variables get token", status=1)
        if has_check or not key:
            flowctl("variables export -", status=1)
            flowctl("variables delete token", status=1)
            assert shown(any_db, {"a": "hunter22", "n": None}) == {"a": "***", "n": None}
        assert not sealing.key_file().exists()
    flowctl("variables set other y")
    assert flowctl("variables get token").stdout == "hunter22\n"


def test_first_uses_that_race_agree_on_one_key(any_db):
    def put(n):
        any_db.transact(lambda conn: variables.put(conn, f"v{n}", str(n)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, range(4)))
    assert json.loads(flowctl("variables export -").stdout) == {f"v{n}": n for n in range(4)}


def test_a_scheduler_s_key_is_the_database_s_before_anything_is_stored(db, tmp_path):
    upkeep.establish_key(db)
    with elsewhere(db, tmp_path):
        assert "this machine has no key" in flowctl("variables set a b", status=1).stderr
    with elsewhere(db, tmp_path, OTHER):  # the scheduler is given a key, and started again
        upkeep.establish_key(db)
        flowctl("variables set a b")
    upkeep.establish_key(db)
    flowctl("variables set a c", status=1)


def test_a_new_key_is_used_only_once_it_is_rotated_in(db, tmp_path):
    flowctl("variables set a 1")
    with elsewhere(db, tmp_path, f"{OTHER},{sealing.keys()}"):
        flowctl("variables set b 2")
    assert flowctl("variables get b").stdout == "2\n"
    with elsewhere(db, tmp_path, f"{OTHER},{sealing.keys()}"):
        flowctl("rotate-fernet-key")
    flowctl("variables set b 3", status=1)
    with elsewhere(db, tmp_path, OTHER):
        assert json.loads(flowctl("variables export -").stdout) == {"a": 1, "b": 2}


def test_with_rows_under_two_keys_the_scheduler_s_wins(db, tmp_path):
    flowctl("variables set mine 1")
    theirs = [{"key": key, "value": FOREIGN} for key in "ab"]
    execute(db, check_table.delete(), variable.insert().values(theirs))
    upkeep.establish_key(db)
    flowctl("variables set a 2")
    with elsewhere(db, tmp_path, OTHER):
        flowctl("variables set mine 3", status=1)
    with elsewhere(db, tmp_path, f"{sealing.keys()},{OTHER}"):
        flowctl("rotate-fernet-key")
    assert flowctl("variables get b").stdout == "foreign\n"


def test_a_lost_key_can_be_given_up(db):
    flowctl("variables set a 1")
    sealing.key_file().unlink()
    assert "--old-key-lost" in flowctl("variables set a 2", status=1).stderr
    assert "No key here opens Variable 'a'" in flowctl("rotate-fernet-key --old-key-lost -y").stdout
    flowctl("variables set a 2")
    assert flowctl("variables get a").stdout == "2\n"


def test_an_unreadable_row_costs_only_that_row(db):
    flowctl("variables set token hunter22")
    flowctl("connections add good --conn-uri x://u:swordfish@h")
    execute(
        db,
        variable.insert().values([{"key": "bad", "value": FOREIGN}, {"key": "torn", "value": "é"}]),
        connection.insert().values(conn_id="bad", conn_type="x", password=FOREIGN, extra=FOREIGN),
    )
    assert shown(db, ["hunter22", "swordfish", "plain"]) == ["***", "***", "plain"]
    exported = flowctl("variables export -")
    assert json.loads(exported.stdout) == {"token": "hunter22"} and "'bad'" in exported.stderr
    assert list(json.loads(flowctl("connections export -").stdout)) == ["good"]
    assert "connection 'bad'" in flowctl("rotate-fernet-key").stdout

    add_users(db)
    app = create_app(db)
    admin = visitor(app, "admin")
    for page in "/variables", "/variables/edit?name=bad", "/connections/edit?name=bad":
        assert "ncrypted with another key" in admin.get(page).text
    token = flowctl("tokens create t -u admin").stdout.strip()

    def api(method, path, body=None, status=200):
        headers = {"Authorization": f"Bearer {token}"}
        reply = app.test_client().open(f"/api/v2{path}", method=method, json=body, headers=headers)
        assert reply.status_code == status, reply.text
        return reply.json if reply.data else None

    assert [each["value"] for each in api("GET", "/variables")["variables"]] == [None, "***", None]
    bad, _ = api("GET", "/connections")["connections"]
    api("PATCH", "/connections/bad", bad, 400)
    api("PATCH", "/connections/bad", bad | {"password": "fresh", "extra": None})
    api("PATCH", "/variables/bad", {"key": "bad", "value": "***"}, 400)
    api("PATCH", "/variables/bad", {"key": "bad", "value": "fresh"})
    api("DELETE", "/variables/torn", status=204)
    assert flowctl("variables get bad").stdout == "fresh\n"
    assert flowctl("connections get bad -o json").data[0]["password"] == "fresh"


def test_a_former_secret_is_kept_for_as_long_as_history_holds_it(any_db, monkeypatch):
    monkeypatch.setattr(kept_secrets, "_ROWS_AT_ONCE", 1)
    stored = Stored(any_db)
    stored.dag("d")
    stored.run("d", day(1))
    stored.change_run(stored.run("d", day(2)), conf=json.dumps({"a": "is sécret-1"}))
    for value in "sécret-1", "sécret-2", "sécret-1", "sécret-3":
        flowctl("variables set token", value)
    flowctl("rotate-fernet-key")
    kept_secrets.forget_unused(any_db, after=1)
    assert shown(any_db, ["sécret-1", "sécret-2", "sécret-3"]) == ["***", "sécret-2", "***"]


def test_a_scheduler_keeps_the_settings_secrets_that_older_history_holds(db):
    stored = Stored(db)
    stored.dag("d")
    stored.change_run(stored.run("d", day(1)), conf=json.dumps({"a": "old-secret"}))
    flowctl("variables set a 1")  # a command was the first to use the key
    with environment({"AIRFLOW_VAR_MY_TOKEN": "old-secret"}):
        upkeep.establish_key(db)
    assert shown(db, ["old-secret", "plain"]) == ["***", "plain"]
