"""Assets, their events, and the delivery of events to the DAGs that are scheduled on them."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from flowctl.models import bulk
from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.schema.asset_tables import (
    asset,
    asset_alias_event,
    asset_delivery,
    asset_event,
    asset_partition,
    asset_use,
    partition_wait,
)
from flowctl.models.schema.tables import dag
from flowctl.models.secrets import kept_secrets, known
from flowctl.models.transitions import audit, inbox, observed
from flowctl.models.transitions.teams import reach
from flowctl.rules.asset_conditions import holds, leaves, met
from flowctl.rules.listening import is_heard
from flowctl.spec.dag import AssetAccess, AssetCondition, AssetRef, DagSpec, Schedule
from flowctl.spec.import_pauses import UNTIL_IMPORTED
from flowctl.spec.jobs import AttemptJob, Facts
from flowctl.spec.partitions import REFUSED, WaitState
from flowctl.spec.records import AssetEventInfo, AssetUpdate, RunInfo, TaskInfo

_EVENTS = sa.select(
    asset_event, *asset.c["name", "uri", "group"], asset.c.extra.label("asset_extra")
).join(asset, asset.c.id == asset_event.c.asset_pk)
_delivery = asset_delivery.c
_SEVERAL = 0  # as a delivery's alias
_WAITING = (_delivery.dag_pk == sa.bindparam("dag")) & _delivery.run_pk.is_(None)
# In the order of the index, which PostgreSQL follows only if it is named whole.
_PENDING = (
    _EVENTS.join(asset_delivery)
    .where(_WAITING, _delivery.partition_key == sa.bindparam("key"))
    .order_by(_delivery.run_pk, _delivery.event_pk)
)
_FIRST_PENDING = _PENDING.limit(sa.bindparam("most"))
_ANY_WAITING = sa.select(_delivery.event_pk).where(_WAITING).limit(1)
_ANY_OF_ASSET = _ANY_WAITING.where(_delivery.asset_pk == sa.bindparam("pk"))
_ANY_OF_ALIAS = _ANY_WAITING.where(_delivery.alias_pk == sa.bindparam("pk"))
_ANY_OF_ALIASES = _ANY_WAITING.where(
    _delivery.alias_pk == _SEVERAL,
    sa.exists().where(
        asset_alias_event.c.event_pk == _delivery.event_pk,
        asset_alias_event.c.asset_pk == sa.bindparam("pk"),
    ),
)
_FIRST_OF_ASSET = _ANY_WAITING.where(_delivery.asset_pk == asset.c.id).order_by(
    _delivery.run_pk, _delivery.event_pk
)
_ANY_OF_EACH = sa.select(asset.c.identity, _FIRST_OF_ASSET.scalar_subquery()).where(
    asset.c.identity.in_(sa.bindparam("identities", expanding=True))
)
_BY_IDENTITY = sa.select(asset.c.id).where(asset.c.identity == sa.bindparam("identity"))


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def ensure(conn: Conn, ref: AssetRef, new: list[AssetRef] | None = None) -> int:
    """The asset's key, adding it, to `new` too, if it is new.

    A bare reference has a row of its own.
    """
    identity = _digest(ref.name, ref.uri, ref.alias)
    row = conn.execute(sa.select(asset).where(asset.c.identity == identity)).first()
    if row is None:
        values = {
            "name": ref.name,
            "uri": ref.uri,
            "identity": identity,
            "name_digest": _digest(ref.name),
            "uri_digest": _digest(ref.uri),
            "is_alias": ref.alias,
            "group": ref.group,
            "extra": ref.extra,
            "created_at": now(),
        }
        if new is not None and (ref.alias or (ref.name and ref.uri)):
            new.append(ref)
        return int(conn.execute(asset.insert(), values).inserted_primary_key[0])  # type: ignore[index]
    if ref.extra not in ("{}", row.extra):
        conn.execute(asset.update().where(asset.c.id == row.id).values(extra=ref.extra))
    return int(row.id)


def drop_uses(conn: Conn, dag_pks: list[int]) -> None:
    conn.execute(asset_use.delete().where(asset_use.c.dag_pk.in_(dag_pks)))


def store_uses(conn: Conn, dag_pk: int, spec: DagSpec) -> None:
    uses = [(ref, "schedule", "") for ref in leaves(spec.schedule.assets)]
    for task in spec.tasks:
        uses += [(ref, "inlet", task.task_id) for ref in task.inlets]
        uses += [(ref, "outlet", task.task_id) for ref in task.outlets]
    new: list[AssetRef] = []
    pks = {ref: ensure(conn, ref, new) for ref in dict.fromkeys(ref for ref, _, _ in uses)}
    if new:
        observed.other(conn, spec.listeners, "new_assets", Facts(assets=new))
    access = {
        (pks.get(each.asset), "outlet" if each.task_id else "schedule", each.task_id): each
        for each in spec.asset_access
    }
    texts = {use: msgspec.json.encode(each).decode() for use, each in access.items()}
    rows = [
        {"dag_pk": dag_pk, "asset_pk": pk, "role": role, "task_id": task_id}
        | {"access": texts.get((pk, role, task_id))}
        for pk, role, task_id in {(pks[ref], role, task_id) for ref, role, task_id in uses}
    ]
    if rows:
        conn.execute(asset_use.insert(), rows)


def _named(ref: AssetRef) -> sa.ColumnElement[bool]:
    """The full assets that a reference, which may lack its name or its URI, stands for."""
    tests = [~asset.c.is_alias, asset.c.name != "", asset.c.uri != ""]
    tests += [asset.c.name_digest == _digest(ref.name)] if ref.name else []
    tests += [asset.c.uri_digest == _digest(ref.uri)] if ref.uri else []
    return sa.and_(*tests)


def is_spelling(named: sa.FromClause) -> sa.ColumnElement[bool]:
    """Whether a row of `named`, an alias of `asset`, is that asset or a reference to it."""
    by_name = (named.c.name_digest == asset.c.name_digest) & (named.c.uri == "")
    by_uri = (named.c.uri_digest == asset.c.uri_digest) & (named.c.name == "")
    return (named.c.id == asset.c.id) | ((by_name | by_uri) & ~named.c.is_alias & ~asset.c.is_alias)


def find(conn: Conn, ref: AssetRef) -> AssetRef | None:
    row = conn.execute(sa.select(asset).where(_named(ref)).order_by(asset.c.id.desc())).first()
    return AssetRef(name=row.name, uri=row.uri, group=row.group, extra=row.extra) if row else None


def _resolved(conn: Conn, ref: AssetRef) -> AssetRef:
    if ref.name and ref.uri:
        return ref
    return find(conn, ref) or AssetRef(name=ref.name or ref.uri, uri=ref.uri or ref.name)


class Watched(NamedTuple):
    """Whose a watcher's event is, and whom it is for."""

    sender: str | None  # the id of the DAG whose team it belongs to
    outlet: AssetAccess | None
    awaited_by: Sequence[int]  # the DAGs that the watcher was running for


def add_event(
    conn: Conn,
    update: AssetUpdate,
    source: TaskInfo | None = None,
    *,
    hooks: Iterable[str] = (),
    run_pk: int | None = None,
    watched: Watched | None = None,
) -> int:
    """Record an event and queue it for each DAG that waits on it and is not paused.

    Listeners that have `hooks` hear of it, in order with the events of the run `run_pk`.
    """
    keys = [update.partition_key]
    return _add_events(conn, update, keys, source, hooks, run_pk, None, watched)[0]


def add_outlet_events(conn: Conn, job: AttemptJob, updates: Sequence[AssetUpdate]) -> None:
    """Those that differ only in their keys are stored together."""
    alike = itertools.groupby(updates, lambda u: msgspec.structs.replace(u, partition_key=None))
    for update, group in alike:
        keys = [each.partition_key or job.run.partition_key for each in group]
        _add_events(conn, update, keys, job.ti, job.listeners, job.run.pk, job.run)


def _add_events(
    conn: Conn,
    update: AssetUpdate,
    keys: Sequence[str | None],
    source: TaskInfo | None,
    hooks: Iterable[str],
    run_pk: int | None,
    run: RunInfo | None,
    watched: Watched | None = None,
) -> list[int]:
    ref, hooks = _resolved(conn, update.asset), list(hooks)
    new: list[AssetRef] = []
    kept_secrets.keep_standing_in(conn, update.extra)
    values: dict[str, Any] = {
        "asset_pk": ensure(conn, ref, new),
        "extra": update.extra,
        "secret_spans": update.secret_spans if source else known.spans_in(conn, update.extra),
        "aliases": json.dumps(update.aliases),
        "created_at": now(),
        "source_dag_id": watched.sender if watched else None,
    }
    if source:
        names = ("dag_id", "run_id", "task_id", "map_index")
        values |= {f"source_{name}": getattr(source, name) for name in names}
    dates = {run.partition_key: run.partition_date} if run else {}
    insert, pks = asset_event.insert(), list[int]()
    for key in keys:
        row = values | {"partition_key": key, "partition_date": dates.get(key)}
        pks.append(conn.execute(insert, row).inserted_primary_key[0])  # type: ignore[index]
    aliases = [ensure(conn, AssetRef(name=name, alias=True)) for name in set(update.aliases)]
    if through := [{"asset_pk": alias, "event_pk": pk} for alias in aliases for pk in pks]:
        conn.execute(asset_alias_event.insert(), through)
    keyed = {key: pk for key, pk in zip(keys, pks, strict=True) if key is not None}
    note_partitions(conn, values["asset_pk"], keyed, values["created_at"])
    if new:
        observed.other(conn, hooks, "new_assets", Facts(assets=new), run_pk=run_pk)
    for pk in pks if is_heard("asset_event", hooks) else ():
        [event] = _newest(conn, _EVENTS.where(asset_event.c.id == pk), 1)
        observed.other(conn, hooks, "asset_event", Facts(asset_event=event), run_pk=run_pk)
    sender, outlet = values["source_dag_id"], watched.outlet if watched else None
    waiting = _listening(conn, ref, update.aliases, sender, source, outlet)
    if watched and not waiting:  # it was taken from its source just as the last DAG was paused
        waiting = _listening(conn, ref, (), sender, source, outlet, watched.awaited_by)
    partitioned = with_partitions(conn, waiting) if keyed and waiting else []
    # As in Airflow, an event with a key starts no DAG that has no partitions.
    routes = [
        (to, pk)
        for key, pk in zip(keys, pks, strict=True)
        for to in (waiting if key is None else partitioned)
    ]
    if routes:
        deliver(conn, routes, values["asset_pk"], aliases)
        inbox.post(conn, "dag", {to for to, _ in routes})
    return pks


def _listening(
    conn: Conn,
    ref: AssetRef,
    aliases: Sequence[str],
    sender: str | None,
    source: TaskInfo | None,
    outlet: AssetAccess | None,
    even_if_paused: Sequence[int] = (),
) -> Sequence[int]:
    spellings = [(ref.name, ref.uri, False), (ref.name, "", False), ("", ref.uri, False)]
    spellings += [(name, "", True) for name in aliases]
    # Airflow does not see this event, so a DAG that is on its way from there must not miss it.
    is_on = ~dag.c.is_paused | dag.c.pause_reason.in_(UNTIL_IMPORTED)
    if even_if_paused:
        is_on |= dag.c.id.in_(even_if_paused)
    wanted = (asset_use.c.role == "schedule") & is_on
    if source:
        own = (dag.c.dag_id == source.dag_id) & (asset_use.c.task_id == source.task_id)
        wanted |= own & asset_use.c.access.is_not(None)
    uses = conn.execute(
        sa.select(*asset_use.c["dag_pk", "role", "access"])
        .select_from(asset.join(asset_use).join(dag))
        .where(asset.c.identity.in_([_digest(*each) for each in spellings]), wanted)
    )
    schedules = dict[int, AssetAccess | None]()
    for dag_pk, role, text in uses.all():
        access = msgspec.json.decode(text, type=AssetAccess) if text else None
        if role == "outlet":
            outlet = access
        else:
            schedules[dag_pk] = access or schedules.get(dag_pk)
    return reach.hearing_with(conn, sender, outlet, schedules)


def with_partitions(conn: Conn, dag_pks: Iterable[int]) -> list[int]:
    query = sa.select(dag.c.id, dag.c.schedule)
    return [
        pk
        for batch in batches(dag_pks)
        for pk, text in conn.execute(query.where(dag.c.id.in_(batch)))
        if msgspec.json.decode(text, type=Schedule).timetable.keys_from == "assets"
    ]


def drop_keyed(conn: Conn, dag_pks: Iterable[int]) -> None:
    """Call it before these DAGs get a schedule that takes no events with keys."""
    for dag_pk in with_partitions(conn, dag_pks):
        keyed = _EVENTS.join(asset_delivery).where(_WAITING, asset_event.c.partition_key > "")
        pks = set(conn.scalars(keyed.with_only_columns(asset_event.c.id), {"dag": dag_pk}))
        unqueue(conn, dag_pk, pks)
        conn.execute(partition_wait.delete().where(partition_wait.c.dag_pk == dag_pk))
        if pks:
            dag_id = conn.scalar(sa.select(dag.c.dag_id).where(dag.c.id == dag_pk))
            reason = "the schedule no longer takes partition keys from assets"
            audit.record(conn, audit.SCHEDULER, REFUSED, dag_id, count=len(pks), reason=reason)


def note_partitions(conn: Conn, asset_pk: int, events: Mapping[str, int], at: datetime) -> None:
    """`events` are the latest of these keys."""
    rows = [
        {"asset_pk": asset_pk, "key": key, "updated_at": at, "event_pk": pk}
        for key, pk in sorted(events.items())  # so that two writers lock them in one order
    ]
    if rows:
        bulk.put(conn, asset_partition, rows)


def deliver(
    conn: Conn, routes: Iterable[tuple[int, int]], asset_pk: int, alias_pks: Sequence[int]
) -> None:
    """Queue events of one asset. Each route is a DAG and an event."""
    alias_pk = _SEVERAL if len(alias_pks) > 1 else next(iter(alias_pks), None)
    shared = {"asset_pk": asset_pk, "alias_pk": alias_pk, "partition_key": ""}
    rows = [shared | {"dag_pk": to, "event_pk": pk} for to, pk in routes]
    conn.execute(asset_delivery.insert(), rows)


def _info(row: Row) -> AssetEventInfo:
    return AssetEventInfo(
        id=row.id,
        asset=AssetRef(name=row.name, uri=row.uri, group=row.group, extra=row.asset_extra),
        asset_pk=row.asset_pk,
        timestamp=row.created_at,
        extra=row.extra,
        aliases=json.loads(row.aliases),
        source_dag_id=row.source_dag_id,
        source_run_id=row.source_run_id,
        source_task_id=row.source_task_id,
        source_map_index=row.source_map_index,
        secret_spans=row.secret_spans,
        partition_key=row.partition_key,
        partition_date=row.partition_date,
    )


def _newest(conn: Conn, query: sa.Select[Any], limit: int | None) -> list[AssetEventInfo]:
    rows = conn.execute(query.order_by(asset_event.c.id.desc()).limit(limit)).all()
    return [_info(row) for row in reversed(rows)]


def events_of(
    conn: Conn, ref: AssetRef, limit: int | None = None, *where: sa.ColumnElement[bool]
) -> list[AssetEventInfo]:
    if not ref.alias:
        return _newest(conn, _EVENTS.where(_named(ref), *where), limit)
    alias = asset.alias()
    through = (
        sa.select(asset_alias_event.c.event_pk)
        .join(alias, alias.c.id == asset_alias_event.c.asset_pk)
        .where(alias.c.identity == _digest(ref.name, "", True))
    )
    return _newest(conn, _EVENTS.where(asset_event.c.id.in_(through), *where), limit)


def consumed_by(conn: Conn, run_pk: int, limit: int | None = None) -> list[AssetEventInfo]:
    query = _EVENTS.join(asset_delivery).where(asset_delivery.c.run_pk == run_pk)
    return _newest(conn, query, limit)


def pending(
    conn: Conn, dag_pk: int, most: int | None = None, key: str = ""
) -> list[AssetEventInfo]:
    """Oldest first: those for a run with this key, or with none, those that are not mapped."""
    query = _PENDING if most is None else _FIRST_PENDING
    return [_info(row) for row in conn.execute(query, {"dag": dag_pk, "key": key, "most": most})]


def one_pending(
    conn: Conn, dag_pk: int, condition: AssetCondition
) -> Callable[[AssetRef], int | None]:
    """Gives any waiting event of a schedule's leaf. It costs the same however many wait."""
    full = (leaf for leaf in leaves(condition) if leaf.name and leaf.uri and not leaf.alias)
    identities = {leaf: _digest(leaf.name, leaf.uri, False) for leaf in full}
    found = {
        identity: event_pk
        for batch in batches(identities.values())
        for identity, event_pk in conn.execute(_ANY_OF_EACH, {"dag": dag_pk, "identities": batch})
    }
    return lambda leaf: (
        found.get(identities[leaf]) if leaf in identities else _one_through(conn, dag_pk, leaf)
    )


def _one_through(conn: Conn, dag_pk: int, leaf: AssetRef) -> int | None:
    """For an alias, or a reference that lacks a name or a URI."""
    if leaf.alias:
        pks = conn.scalars(_BY_IDENTITY, {"identity": _digest(leaf.name, leaf.uri, leaf.alias)})
    else:
        pks = conn.scalars(sa.select(asset.c.id).where(_named(leaf)))
    queries = (_ANY_OF_ALIAS, _ANY_OF_ALIASES) if leaf.alias else (_ANY_OF_ASSET,)
    found = (conn.scalar(q, {"dag": dag_pk, "pk": pk}) for pk in pks.all() for q in queries)
    return next(filter(None, found), None)


def satisfying(
    conn: Conn, dag_pk: int, condition: AssetCondition, *, batch: bool
) -> list[AssetEventInfo]:
    """The events for the next run of a DAG without partitions, or none if it must still wait."""
    oldest = pending(conn, dag_pk, 1)
    if not oldest:
        return []
    if not met(condition, oldest):
        event_of = one_pending(conn, dag_pk, condition)
        if not holds(condition, lambda leaf: bool(event_of(leaf))):
            return []
    return pending(conn, dag_pk) if batch else oldest


def consume(conn: Conn, dag_pk: int, event_pks: Iterable[int], run_pk: int, key: str = "") -> int:
    """Returns how many of the events no other run had taken."""
    # With IS NULL, PostgreSQL may walk an index of all that wait, and not the primary key.
    free = (_delivery.dag_pk == dag_pk) & (sa.func.coalesce(_delivery.run_pk, 0) == 0)
    free &= _delivery.partition_key == key
    taking = asset_delivery.update().where(free).values(run_pk=run_pk)
    return sum(
        conn.execute(taking.where(asset_delivery.c.event_pk.in_(batch))).rowcount
        for batch in batches(event_pks)
    )


def unqueue(conn: Conn, dag_pk: int, event_pks: Iterable[int]) -> None:
    """Those of the events that still wait for a run of the DAG will start none."""
    free = (asset_delivery.c.dag_pk == dag_pk) & asset_delivery.c.run_pk.is_(None)
    for batch in batches(event_pks):
        conn.execute(asset_delivery.delete().where(free, asset_delivery.c.event_pk.in_(batch)))
    waits = partition_wait.update().where(partition_wait.c.dag_pk == dag_pk)
    conn.execute(waits.values(state=WaitState.VOID))
    inbox.post(conn, "dag", [dag_pk])
