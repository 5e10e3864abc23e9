"""Assets: what updates each one, and what depends on it."""

from __future__ import annotations

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue as Reply

from flowctl.actions.concealing import Concealer
from flowctl.models.queries import asset_lists
from flowctl.spec.errors import NotFound
from flowctl.www import access
from flowctl.www.pages import forms

blueprint = Blueprint("assets", __name__, url_prefix="/assets")


@blueprint.get("")
def index() -> Reply:
    with access.db().read() as conn:
        where = {"is_reference": False, "search": forms.text("q")}
        page = forms.listed(conn, asset_lists.ASSETS, where, ["name"])
        pks = [asset.id for asset in page.rows]
        uses, updates = asset_lists.uses(conn, pks), asset_lists.last_events(conn, pks)
    return render_template("lists/assets.html", page=page, uses=uses, updates=updates)


@blueprint.get("/<int(max=2147483647):pk>")
def show(pk: int) -> Reply:
    with access.db().read() as conn:
        asset = asset_lists.ASSETS.first(conn, {"id": pk, "is_reference": False})
        if asset is None:
            raise NotFound(f"There is no asset {pk}.")
        mine = {"alias_pk" if asset.is_alias else "asset_pk": pk}
        page = forms.listed(conn, asset_lists.EVENTS, mine, ["-id"])
        return render_template(
            "lists/asset.html",
            asset=asset,
            uses=asset_lists.uses(conn, [pk]),
            page=page,
            deliveries=asset_lists.deliveries(conn, [event.id for event in page.rows]),
            concealed=Concealer(conn).json,
        )
