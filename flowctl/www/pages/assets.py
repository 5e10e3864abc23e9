"""Assets: what updates each one, and what depends on it."""

from __future__ import annotations

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue as Reply

from flowctl.actions.concealing import Concealer
from flowctl.models import asset_links
from flowctl.spec.errors import NotFound
from flowctl.www import access
from flowctl.www.pages import forms

blueprint = Blueprint("assets", __name__, url_prefix="/assets")


@blueprint.get("")
def index() -> Reply:
    with access.db().read() as conn:
        page = forms.listed(conn, asset_links.ASSETS, {"search": forms.text("q")})
        uses = asset_links.uses(conn, page.rows)
    return render_template("lists/assets.html", page=page, uses=uses)


@blueprint.get("/<int(max=2147483647):pk>")
def show(pk: int) -> Reply:
    with access.db().read() as conn:
        asset = asset_links.ASSETS.first(conn, {"id": pk})
        if asset is None:
            raise NotFound(f"There is no asset {pk}.")
        mine = {"alias_pk" if asset.is_alias else "asset_pk": pk}
        page = forms.listed(conn, asset_links.EVENTS, mine)
        return render_template(
            "lists/asset.html",
            asset=asset,
            uses=asset_links.uses(conn, [asset])[pk],
            page=page,
            deliveries=asset_links.deliveries(conn, [event.id for event in page.rows]),
            concealed=Concealer(conn).json,
        )
