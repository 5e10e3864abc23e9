"""Variables, connections and pools. A name may hold slashes, so it travels as `?name=`."""

from __future__ import annotations

from collections.abc import Callable

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue as Reply

from flowctl.actions import Actor, Database
from flowctl.actions.resources import connections, pools, variables
from flowctl.actions.users import Role
from flowctl.models.queries import pools as pool_queries
from flowctl.models.queries.pools import POOLS
from flowctl.models.queries.secrets import CONNECTIONS, VARIABLES
from flowctl.rules.connections import from_fields
from flowctl.rules.masking import MASK
from flowctl.spec.errors import Invalid
from flowctl.www import access
from flowctl.www.pages import forms
from flowctl.www.pages.lists import containing

blueprint = access.operating(Blueprint("resources", __name__))

_CONNECTION_FIELDS = ("conn_type", "description", "host", "login", "schema", "port", "extra")
_DELETIONS: dict[str, tuple[Callable[[Database, Actor, str], None], str]] = {
    "variables": (variables.delete, "Tasks that read it will fail, unless they give a default."),
    "connections": (connections.delete, "Tasks that use it will fail."),
    "pools": (pools.delete, "Tasks that name it will wait until it exists again."),
}


def _saved(kind: str, name: str) -> Reply:
    return forms.done(f"Saved {name}.", url_for(f".{kind}"))


@blueprint.get("/variables", endpoint="variables")
def list_variables() -> Reply:
    reader = access.reader()
    page = forms.listed(reader, VARIABLES, {"key": containing("q")})
    shown = [each.masked() for each in variables.opened(reader, page.rows)]
    return render_template("admin/variables.html", page=page, variables=shown)


@blueprint.route("/variables/edit", methods=["GET", "POST"])
def edit_variable() -> Reply:
    name = request.args.get("name")
    old = variables.stored(access.reader(), name) if name else None
    is_secret = old is not None and old.masked() != old

    def submit() -> Reply:
        value = request.form.get("value", "")
        # A browser sends every line break as CRLF, so an untouched value is kept as it was.
        untouched = old and value.splitlines() == ([] if is_secret else old.value.splitlines())
        new = variables.Variable(
            name or forms.required("key"),
            old.readable().value if old and untouched else value.replace("\r\n", "\n"),
            forms.text("description") or "",
        )
        variables.save(access.db(), access.actor(), [new], "overwrite" if old else "fail")
        return _saved("variables", new.key)

    return forms.sheet("variable", submit, old=old and old.masked(), is_secret=is_secret)


@blueprint.get("/connections", endpoint="connections")
def list_connections() -> Reply:
    page = forms.listed(access.reader(), CONNECTIONS, {"conn_id": containing("q")})
    return render_template("admin/connections.html", page=page)


@blueprint.route("/connections/edit", methods=["GET", "POST"])
def edit_connection() -> Reply:
    name = request.args.get("name")

    def submit() -> Reply:
        fields = {field: forms.text(field) for field in _CONNECTION_FIELDS}
        keeps = name and "forget_password" not in request.form
        fields["password"] = request.form.get("password") or (MASK if keeps else None)
        if name:
            connections.update(access.db(), access.actor(), name, fields)
        else:
            new = from_fields(forms.required("conn_id"), fields)
            connections.save(access.db(), access.actor(), [new], "fail")
        return _saved("connections", name or forms.required("conn_id"))

    old, unreadable = connections.stored(access.reader(), name) if name else (None, [])
    return forms.sheet(
        "connection", submit, old=old and connections.masked(old), unreadable=unreadable
    )


@blueprint.get("/pools", endpoint="pools")
@access.requires(Role.VIEWER)
def list_pools() -> Reply:
    reader = access.reader()
    page = forms.listed(reader, POOLS, {"name": containing("q")})
    return render_template("admin/pools.html", page=page, usage=pool_queries.usage(reader))


@blueprint.route("/pools/edit", methods=["GET", "POST"])
def edit_pool() -> Reply:
    name = request.args.get("name")
    old = pool_queries.get(access.reader(), name) if name else None

    def submit() -> Reply:
        if (slots := forms.number("slots", None, least=-1)) is None:
            raise Invalid("A pool needs a number of slots.", "slots")
        deferred = "include_deferred" in request.form
        new = pools.Pool(name or forms.required("name"), slots, forms.text("description"), deferred)
        pools.save(access.db(), access.actor(), [new], "overwrite" if old else "fail")
        return _saved("pools", new.name)

    return forms.sheet("pool", submit, old=old)


@blueprint.route("/<any(variables, connections, pools):kind>/delete", methods=["GET", "POST"])
def delete(kind: str) -> Reply:
    name, (action, warning) = request.args.get("name", ""), _DELETIONS[kind]

    def submit() -> Reply:
        action(access.db(), access.actor(), name)
        return forms.done(f"Deleted {name}.", url_for(f".{kind}"))

    return forms.confirm(f"Delete {name}?", warning, f"Delete {kind[:-1]}", submit)
