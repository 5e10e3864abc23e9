"""What needs no token: getting one, the version and health."""

from __future__ import annotations

import msgspec

from flowctl.actions import health
from flowctl.actions.credentials import Kind
from flowctl.spec.version import AIRFLOW_VERSION, __version__
from flowctl.www import access
from flowctl.www.api.protocol import fields
from flowctl.www.api.protocol.routing import Args, Routes

login = Routes("login", prefix="/auth")
routes = Routes("system")


class Token(msgspec.Struct):
    access_token: str
    token_type: str = "bearer"


class Version(msgspec.Struct):
    version: str = AIRFLOW_VERSION  # clients choose their calls by it
    flowctl_version: str = __version__
    git_version: None = None


class Health(msgspec.Struct):
    metadatabase: dict[str, str]
    scheduler: dict[str, str | None]
    triggerer: dict[str, str | None]
    dag_processor: dict[str, str | None]


CREDENTIALS = fields.schema(
    "Credentials", username=fields.name(required=True), password=fields.name(4096, required=True)
)


@login.post("/token", Token, body=CREDENTIALS, status=201, public=True)
def create_token(body: Args) -> Token:
    """Exchange a username and a password for a bearer token."""
    return Token(access.log_in(body["username"], body["password"], Kind.LOGIN).secret)


@routes.get("/version", Version, public=True)
def get_version() -> Version:
    """Get the version of Airflow that flowctl answers to, and its own."""
    return Version()


@routes.get("/monitor/health", Health, public=True)
def get_health() -> Health:
    """Say whether the database answers and the scheduler makes progress."""
    return msgspec.convert(health.report(access.db()), Health)
