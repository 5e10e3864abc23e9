"""Editing a JSON variable whose list holds several secrets that all show as ***."""

import json

import pytest

from flowctl.actions import Actor
from flowctl.actions.resources import variables
from tests.support.reading import unlimited
from tests.www.whole_form import Form

MASKED, FIRST, SECOND = ({"password": text} for text in ("***", "first one", "second one"))
NEW = {"password": "new one"}


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        ([NEW, MASKED], [NEW, SECOND]),
        ([MASKED, MASKED | {"host": "b"}], [FIRST, SECOND | {"host": "b"}]),
        ([NEW, MASKED, MASKED], [NEW, FIRST, SECOND]),
        ([MASKED], None),
        ([NEW, MASKED, NEW], None),
    ],
)
def test_an_item_keeps_its_own_secret_or_the_edit_is_refused(admin, store, sent, stored):
    variable = variables.Variable("hosts", json.dumps([FIRST, SECOND]))
    variables.save(store, Actor("root", "cli"), [variable])
    reply = Form.at(admin, "/variables/edit?name=hosts").send(value=json.dumps(sent))
    assert ("Give the secret again" in reply.text) == (stored is None)
    value = variables.get(unlimited(store), "hosts").value
    assert json.loads(value) == (stored or [FIRST, SECOND])
