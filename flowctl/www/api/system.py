"""Tokens, the version, health, import errors and the audit log."""

from __future__ import annotations

import json
from datetime import datetime

import msgspec

from flowctl.actions import health
from flowctl.actions.credentials import Kind
from flowctl.models import audit, searchable
from flowctl.models.database import Row
from flowctl.models.search import NoneOf
from flowctl.spec.errors import NotFound
from flowctl.spec.version import AIRFLOW_VERSION, __version__
from flowctl.www import access
from flowctl.www.api import fields, listing
from flowctl.www.api.dag_shapes import file_token
from flowctl.www.api.listing import Catalogue, Filter, among, bound, named, patterns
from flowctl.www.api.routing import Args, Routes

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


class FileError(msgspec.Struct):
    import_error_id: int
    timestamp: datetime
    filename: str
    stack_trace: str
    file_token: str
    bundle_name: str = searchable.BUNDLE
    source_reference: None = None


class EventLog(msgspec.Struct):
    event_log_id: int
    when: datetime
    event: str
    owner: str
    owner_display_name: str
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    extra: str
    map_index: None = None
    try_number: None = None
    logical_date: None = None


def _file_error(row: Row) -> FileError:
    token = file_token(row.path)
    trace = "\n\n".join(filter(None, (row.error, row.traceback)))
    # A file has no number of its own. This one lasts, and is exact in JavaScript.
    return FileError(int(token[:12], 16), row.parsed_at, row.path, trace, token)


def _entry(row: Row) -> EventLog:
    return EventLog(
        event_log_id=row.id,
        when=row.created_at,
        event=row.event,
        owner=row.actor,
        owner_display_name=row.actor,
        dag_id=row.dag_id,
        run_id=row.run_id,
        task_id=row.task_id,
        extra=json.dumps(json.loads(row.detail or "{}") | {"via": row.via}),
    )


FILE_ERRORS = Catalogue(
    "import_errors",
    FileError,
    searchable.FILES,
    listing.each(_file_error),
    dict.fromkeys(("filename", "id", "import_error_id"), "path")
    | named("bundle_name", timestamp="parsed_at", stacktrace="error"),
    {
        **patterns(filename="path"),
        "filename": Filter("path", fields.text()),
        "bundle_name": Filter("bundle_name", fields.name()),
    },
)
_NAMES = named("dag_id", "run_id", "task_id", "event", owner="actor", owner_display_name="actor")
EVENT_LOGS = Catalogue(
    "event_logs",
    EventLog,
    audit.ENTRIES,
    listing.each(_entry),
    named("id", event_log_id="id", when="created_at", dttm="created_at", extra="detail") | _NAMES,
    {
        **patterns(**_NAMES),
        **{name: Filter(field, fields.name()) for name, field in _NAMES.items()},
        "included_events": among("event"),
        "excluded_events": among("event")._replace(wanted=NoneOf),
        "before": bound("created_at", "lt"),
        "after": bound("created_at", "gt"),
    },
    {"map_index": fields.unsupported(), "try_number": fields.unsupported()},
    cursors=True,
)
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


@routes.get("/importErrors", FILE_ERRORS.shape, query=FILE_ERRORS.query)
def get_import_errors(query: Args) -> object:
    """List the DAG files that cannot be loaded."""
    return FILE_ERRORS.page(query, ("failed", True))


@routes.get("/importErrors/<import_error_id>", FileError)
def get_import_error(import_error_id: int) -> FileError:
    """Get a file's import error."""
    with access.db().read() as conn:
        for found in map(_file_error, searchable.FILES.rows(conn, {"failed": True})):
            if found.import_error_id == import_error_id:
                return found
    raise NotFound(f"There is no import error {import_error_id}.")


@routes.get("/eventLogs", EVENT_LOGS.shape, query=EVENT_LOGS.query)
def get_event_logs(query: Args) -> object:
    """List the audit log."""
    return EVENT_LOGS.page(query)


@routes.get("/eventLogs/<event_log_id>", EventLog)
def get_event_log(event_log_id: int) -> object:
    """Get an entry of the audit log."""
    return EVENT_LOGS.one(f"audit entry {event_log_id}", id=event_log_id)
