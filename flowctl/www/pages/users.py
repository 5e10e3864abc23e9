"""Managing users."""

from __future__ import annotations

from flask import Blueprint, render_template, request, url_for
from flask.typing import ResponseReturnValue as Reply

from flowctl.actions import users
from flowctl.actions.users import Role
from flowctl.models.queries.accounts import ACCOUNTS
from flowctl.spec.errors import Invalid
from flowctl.www import access
from flowctl.www.pages import forms

blueprint = access.requires(Role.ADMIN)(Blueprint("users", __name__, url_prefix="/users"))


@blueprint.get("")
def index() -> Reply:
    page = forms.listed(access.reader(), ACCOUNTS)
    return render_template("admin/users.html", page=page)


def _refuse_own(username: str, change: str) -> None:
    """So that the last admin cannot lock everyone out."""
    if users.login_of(username) == users.login_of(access.user().username):
        raise Invalid(f"You cannot {change} yourself. Ask another admin.")


@blueprint.route("/edit", methods=["GET", "POST"])
def edit() -> Reply:
    name = request.args.get("name")
    old = users.get(access.reader(), name) if name else None

    def submit() -> Reply:
        db, actor = access.db(), access.actor()
        role, password = Role.named(forms.required("role")), request.form.get("password", "")
        username = old.username if old else forms.required("username")
        if old is None:
            users.create(db, actor, username, password, role, email=forms.text("email"))
        else:
            if role != old.role:
                _refuse_own(username, "demote")
            if password:
                users.set_password(db, actor, username, password)
            if role != old.role:
                users.set_role(db, actor, username, role)
        return forms.done(f"Saved {username}.", url_for(".index"))

    return forms.sheet("user", submit, old=old)


@blueprint.route("/delete", methods=["GET", "POST"])
def delete() -> Reply:
    name = request.args.get("name", "")

    def submit() -> Reply:
        _refuse_own(name, "delete")
        users.delete(access.db(), access.actor(), name)
        return forms.done(f"Deleted {name}.", url_for(".index"))

    warning = "Their sessions and API tokens end at once."
    return forms.confirm(f"Delete {name}?", warning, "Delete user", submit)
