"""Import and export on the pages of variables, connections and pools."""

import io
import json

import pytest

from flowctl.actions import Actor
from flowctl.actions.resources import connections, pools, variables
from flowctl.actions.resources.variables import Variable
from flowctl.models.queries.audit import ENTRIES
from flowctl.spec.records import ConnectionInfo
from tests.support.reading import unlimited
from tests.www.visiting import visitor
from tests.www.whole_form import Form

ADA = Actor("ada", "cli")
SHOP = ConnectionInfo("shop", "http", host="h", password="hunter22", extra='{"a": "hunter33"}')
SECRETS = [Variable("config", '{"n": 1, "token": "hunter44"}'), Variable("password", "hunter55")]


def previewed(client, kind, data, name="given.json"):
    return Form.at(client, f"/{kind}/import").send(file=(io.BytesIO(data), name))


def values(store):
    return {each.key: each.value for each in variables.every(unlimited(store))}


def test_an_import_does_what_its_preview_said_or_shows_another(store, admin):
    variables.save(store, ADA, [Variable("a", "1"), Variable("b", "1")])
    form = previewed(admin, "variables", "a: 1\nb: 2\n<i>: 007\n".encode("utf-16"), "v.yaml")
    assert "1 new, 1 changed, 1 the same. <i> new b changed a the same" in form.text
    assert "1 new, 2 kept" in form.send(existing="skip", preview="").text
    variables.save(store, ADA, [Variable("b", "newer")])
    form = form.send()
    assert "Nothing was done" in form.text
    assert values(store) == {"a": "1", "b": "newer"}
    assert "Imported 3 variables" in form.send().text
    assert values(store) == {"a": "1", "b": "2", "<i>": "007"}


@pytest.mark.parametrize(
    ("kind", "name", "data", "cause"),
    [
        ("variables", "v.json", b" " * 2_000_000 + b"{}", "limit of 2 MB"),
        (
            "variables",
            "v.json",
            json.dumps(dict.fromkeys(range(5001), 1)).encode(),
            "5,001 entries",
        ),
        (
            "variables",
            "v.yaml",
            b"a: &a " + b"x" * 9999 + b"\nb: [" + b"*a," * 999 + b"]",
            "aliases",
        ),
        ("variables", "v.json", b'{"token": "***"}', "in place of a secret"),
        ("connections", "c.env", b"c=http://u:***@h", "nothing is stored there"),
        ("pools", "p.json", b'{"p": {"slots": -2}}', "-1 for no limit"),
        ("pools", "p.json", b"\xff\xff\xff", "not UTF-8"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_faulty_file_is_refused_in_the_preview(admin, kind, name, data, cause):
    form = previewed(admin, kind, data, name)
    assert cause in form.text
    assert "contents" not in form.fields


@pytest.mark.parametrize("file_format", ["json", "yaml", "env"])
@pytest.mark.parametrize(("role", "more"), [("op", {}), ("admin", {"secrets": "on"})])
def test_an_export_imports_the_same_and_only_an_admins_holds_secrets(
    app, store, file_format, role, more
):
    connections.save(store, ADA, [SHOP])
    variables.save(store, ADA, SECRETS)
    client, before = visitor(app, role), pools.every(unlimited(store))
    for kind in "variables", "connections", "pools":
        reply = Form.at(client, f"/{kind}/export").post(more, format=file_format)
        assert reply.mimetype == "text/plain"
        assert (
            reply.headers["Content-Disposition"] == f'attachment; filename="{kind}.{file_format}"'
        )
        assert ("hunter" in reply.text) == (role == "admin" and kind != "pools")
        form = previewed(client, kind, reply.data, f"f.{file_format}").send(
            existing="overwrite", preview=""
        )
        assert "Imported" in form.send().text
    assert connections.get(unlimited(store), "shop") == SHOP
    assert values(store) == {each.key: each.value for each in SECRETS}
    assert pools.every(unlimited(store)) == before
    entry = ENTRIES.first(unlimited(store), {"event": "export_connections"})
    assert (entry.actor, json.loads(entry.detail)) == (role, {"count": 1, "secrets": bool(more)})


def test_an_op_can_neither_export_a_secret_nor_check_a_guess_at_it(app, store):
    variables.save(store, ADA, SECRETS)
    op = visitor(app, "op")
    assert Form.at(op, "/variables/export").post(secrets="on").status_code == 403
    assert "1 changed" in previewed(op, "variables", b'{"password": "hunter55"}').text
    assert visitor(app, "viewer").get("/pools/export").status_code == 403
