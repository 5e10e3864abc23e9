"""Variables, connections and pools, their files, and the key that protects them."""

import json

import pytest
from cryptography.fernet import Fernet

from flowctl.actions.resources import connections, variables
from flowctl.actions.resources.variables import Variable
from flowctl.models.queries.audit import ENTRIES
from flowctl.models.secrets import sealing
from flowctl.spec.records import ConnectionInfo
from tests.cli.support import ADA
from tests.support.reading import unlimited
from tests.support.site import environment

SAVED_AS = {
    "clean": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
}
VARIABLE_FILES = {
    "v.json": '{\n"city": "Zürich",\n"pin": "0123",\n"size": 3\n}\n',
    "v.YAML": "# ours\ncity: Zürich\npin: 0123\nsize: 3\n",
    ".env": '# ours\ncity="Zürich"  # head office\n\nexport pin=0123\nsize = 3 \n',
}


@pytest.mark.parametrize("save", SAVED_AS)
@pytest.mark.parametrize("file", VARIABLE_FILES)
def test_a_file_reads_the_same_however_it_was_saved(flowctl, tmp_path, file, save):
    (tmp_path / file).write_bytes(SAVED_AS[save](VARIABLE_FILES[file]))
    flowctl("variables import", tmp_path / file)
    found = {row["key"]: row["val"] for row in flowctl("variables list --show-values -o json").data}
    assert found == {"city": "Zürich", "pin": "0123", "size": "3"}


@pytest.mark.parametrize("file", ["out.json", "out.yaml"])
def test_variables_come_back_from_an_export_unchanged(flowctl, db, tmp_path, file):
    texts = ["plain", '"quoted"', "1.10", "007", "null", "NaN", "true", "", " x ", "no", "1e3", "3"]
    texts += ['{"a": [1, "é"]}', '{"value": 1}', '{"value": 1, "description": "x"}', '{"v": 1.10}']
    before = [Variable(f"k{n}", text, "why" if n == 0 else None) for n, text in enumerate(texts)]
    variables.save(db, ADA, before)
    flowctl("variables export", tmp_path / file)
    assert (tmp_path / file).stat().st_mode & 0o077 == 0
    for each in before:
        variables.delete(db, ADA, each.key)
    flowctl("variables import", tmp_path / file)
    assert [variables.get(unlimited(db), each.key) for each in before] == before


@pytest.mark.parametrize(
    ("group", "file", "text", "message"),
    [
        ("variables", "f.json", '{"a": "hunter22", "": "x"}', "1 to 250 printable"),
        ("variables", "f.json", '{"a": "hunter22", "a": "x"}', "given twice"),
        ("variables", "f.json", '{"a": "hunter22",\n"b" 1}', "line 2"),
        ("variables", "f.json", '["hunter22"]', "must map names to values"),
        ("variables", "f.json", "[" * 100_000, "nested too deeply"),
        ("variables", "f.yaml", "a: b\nc: [hunter22\n", "not valid YAML"),
        ("variables", "f.yaml", "a: hunter22\na: x\n", "given twice"),
        ("variables", "f.yaml", "a: &a [*a]\n", "more than 1,000,000 values"),
        ("variables", "f.env", "a=1\r\nhunter22\r\n", "line 2 is not NAME=VALUE"),
        ("variables", "f.env", "a=hunter22 # or not", "put the value in quotes"),
        ("variables", "f.env", "\n", "is empty"),
        ("connections", "f.json", '{"a": "x://h", "b": {"pasword": "hunter22"}}', "'password'?"),
        ("connections", "f.env", "a=x://h\nb=x://u:hunter22@h:port\n", "bad host or port"),
        (
            "connections",
            "f.yaml",
            "a: x://h\nb: {conn_type: x, extra: '{hunter22'}",
            "not valid JSON",
        ),
        ("pools", "f.json", '{"a": {"slots": 1}, "b": {"slots": 1.5}}', "whole number"),
        ("pools", "f.json", '{"a": {"slots": 1}, "b": {"slot": 1}}', "Did you mean 'slots'?"),
    ],
    ids=lambda value: value[:20],
)
def test_an_import_is_all_or_nothing(flowctl, tmp_path, group, file, text, message):
    before = flowctl(f"{group} list").stdout
    (tmp_path / file).write_text(text)
    error = flowctl(f"{group} import", tmp_path / file, status=1).stderr
    assert message in error
    assert "hunter22" not in error
    assert flowctl(f"{group} list").stdout == before


def test_an_import_can_keep_or_refuse_what_exists(flowctl):
    flowctl("variables set a old")
    text = '{"a": "new", "b": "new"}'
    flowctl("variables import - -a fail", input=text, status=1)
    assert flowctl("variables get b -d none").stdout == "none\n"
    assert "Kept the existing a" in flowctl("variables import - -a skip", input=text).stderr
    assert [flowctl("variables get", key).stdout for key in "ab"] == ["old\n", "new\n"]
    with environment({"AIRFLOW_VAR_A": "outside"}):
        assert flowctl("variables get a").stdout == "outside\n"


@pytest.mark.parametrize(
    ("file", "flags"),
    [("c.json", ""), ("c.yml", ""), ("c.env", ""), ("c.env", "--serialization-format json")],
)
def test_connections_come_back_from_an_export(flowctl, db, tmp_path, file, flags):
    flowctl(
        "connections add pg --conn-type postgres --conn-host db --conn-port 5432 --conn-login ada",
        *("--conn-password", "0p@ss/ #word", "--conn-schema", "s", "--conn-extra", '{"n": 1}'),
    )
    before = connections.get(unlimited(db), "pg")
    flowctl(f"connections export {flags}", tmp_path / file)
    flowctl("connections delete pg")
    flowctl("connections import", tmp_path / file)
    assert connections.get(unlimited(db), "pg") == before


def test_a_comment_after_a_uri_is_no_part_of_it(flowctl, db, tmp_path):
    (tmp_path / "c.env").write_text("pg=postgres://db/sales  # the replica\n")
    flowctl("connections import", tmp_path / "c.env")
    assert connections.get(unlimited(db), "pg").schema == "sales"


def test_secrets_are_shown_only_when_asked_for(flowctl, stored):
    flowctl("connections add c --conn-uri postgresql://ada:hunter22@db:5432/s?key=hunter22")
    flowctl("variables set api_key hunter22")
    flowctl("variables set settings", '{"host": "h", "password": "hunter22"}')
    flowctl("variables set short", '{"token": "abc"}')
    for line in "connections list", "variables list":
        shown = flowctl(line).stdout + flowctl(f"{line} --show-values --hide-sensitive").stdout
        assert "hunter22" not in shown
        assert "abc" not in shown
    assert "hunter22" not in str(stored.rows(ENTRIES))
    [got] = flowctl("connections get c -o json").data
    assert (got["conn_type"], got["password"], got["port"]) == ("postgres", "hunter22", "5432")
    assert "already a connection" in flowctl("connections add c --conn-type x", status=1).stderr


def test_a_masked_secret_that_is_sent_back_is_kept(db):
    info = ConnectionInfo("c", "http", password="hunter22", extra='{"key": "k", "n": 1}')
    connections.save(db, ADA, [info])
    shown = connections.masked(info)
    edited = json.dumps(json.loads(shown.extra) | {"n": 2})
    connections.update(db, ADA, "c", {"host": "h", "password": shown.password, "extra": edited})
    after = connections.get(unlimited(db), "c")
    assert (after.host, after.password, after.extra) == ("h", "hunter22", '{"key": "k", "n": 2}')


def test_pools(flowctl, anywhere):
    flowctl("pools set db 4 shared --include-deferred")
    exported = flowctl("pools export -").stdout
    assert json.loads(exported)["db"] == {
        "slots": 4,
        "description": "shared",
        "include_deferred": True,
    }
    flowctl("pools delete db")
    flowctl("pools import -", input=exported)
    flowctl("pools set db -1")
    [row] = flowctl("pools get db -o json").data
    assert (row["slots"], row["description"], row["occupied_slots"]) == ("-1", "shared", "0")


def test_rotation_makes_a_key_that_alone_opens_everything(flowctl, anywhere):
    flowctl("variables set k secret")
    flowctl("connections add c --conn-uri x://a:secret@h?k=v")
    old = sealing.keys()
    assert "Encrypted 3 values with a new key" in flowctl("rotate-fernet-key").stdout
    assert sealing.key_file().stat().st_mode & 0o077 == 0
    with environment({"FLOWCTL__CORE__FERNET_KEY": old}):
        assert "another key" in flowctl("variables get k", status=1).stderr
    given = Fernet.generate_key().decode()
    with environment({"FLOWCTL__CORE__FERNET_KEY": f"{given},{sealing.keys().split(',')[0]}"}):
        flowctl("rotate-fernet-key")
    with environment({"FLOWCTL__CORE__FERNET_KEY": given}):
        assert flowctl("variables get k").stdout == "secret\n"
        assert connections.get(unlimited(anywhere.db), "c").password == "secret"
