"""`flowctl tokens`."""

from __future__ import annotations

from datetime import timedelta

import click

from flowctl.actions import credentials
from flowctl.cli import output as out
from flowctl.cli import session


@click.group()
def tokens() -> None:
    pass


@tokens.command()
@click.argument("name")
@click.option("-u", "--username", required=True, help="The user whose role the token has.")
@click.option("--days", type=click.IntRange(1, 36_500), help="Without it, it lasts until revoked.")
def create(name: str, username: str, days: int | None) -> None:
    """Make a token for a machine, and print it. It cannot be shown again."""
    lifetime = timedelta(days=days) if days else None
    issued = credentials.issue_token(session.database(), session.actor(), username, name, lifetime)
    out.say(issued.secret)
    out.note(f"Keep it safe. To end it, run `flowctl tokens revoke {issued.id}`.")


@tokens.command("list")
@click.option("-u", "--username", help="Only this user's.")
@click.option("--all", "logins", is_flag=True, help="Also those from POST /auth/token.")
@out.option
def list_tokens(username: str | None, logins: bool, output: str) -> None:
    """List the tokens that are in force."""
    names = ("id", "name", "username", "role", "created_at", "expires_at")
    rows = credentials.tokens(session.reader(), username, logins=logins)
    out.show([out.fields(row, *names) for row in rows], output)


@tokens.command()
@click.argument("token_id", metavar="ID", type=int)
def revoke(token_id: int) -> None:
    """End a token at once."""
    credentials.revoke_token(session.database(), session.actor(), token_id)
    out.say(f"Token {token_id} is revoked.")
