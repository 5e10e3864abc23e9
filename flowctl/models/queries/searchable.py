"""The listings again, with the further fields that the REST API filters and sorts them by."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement

from flowctl.models.columns import MYSQL, batches
from flowctl.models.database import Conn, Row
from flowctl.models.queries import listings
from flowctl.models.queries.paging import Column, Condition, Listing, Where, condition
from flowctl.models.schema.tables import (
    asset,
    asset_delivery,
    asset_event,
    asset_use,
    attempt,
    dag,
    dag_file,
    dag_run,
    dag_tag,
    dag_version,
    task_instance,
    xcom,
)
from flowctl.models.transitions import backfills

Filter = Callable[[Any, Where], Condition]


class _Seconds(FunctionElement[float]):
    """From one moment to another."""

    type = sa.Double()
    inherit_cache = True


_SECONDS = {
    "sqlite": "round((julianday({1}) - julianday({0})) * 86400.0, 3)",
    "postgresql": "date_part('epoch', {1} - {0})",
    **dict.fromkeys(MYSQL, "(timestampdiff(microsecond, {0}, {1}) / 1e6)"),
}


@compiles(_Seconds)
def _seconds(element: _Seconds, compiler: Any, **options: Any) -> str:
    moments = (compiler.process(clause, **options) for clause in element.clauses)
    return _SECONDS[compiler.dialect.name].format(*moments)


def related(key: Column, keys: sa.Select[Any], column: Column) -> Filter:
    """A filter on a column of other rows: `key` must be among the `keys` that pass it."""
    return lambda wanted, _: key.in_(keys.where(condition(column, wanted)).correlate(None))


def flag(holds: Condition) -> Column:
    return sa.case((holds, True), else_=False)


def _widened(listing: Listing, *shown: Column, **more: Column | Filter) -> Listing:
    derived = {name: each for name, each in more.items() if isinstance(each, sa.ColumnElement)}
    filters = {name: each for name, each in more.items() if callable(each)}
    return replace(
        listing,
        select=listing.select.add_columns(*shown),
        derived={**listing.derived, **derived},
        filters={**listing.filters, **filters},
    )


_ti = task_instance.c
DISPLAY_NAME = sa.func.coalesce(dag.c.display_name, dag.c.dag_id).label("dag_display_name")
_BUNDLE = sa.literal(listings.BUNDLE)
_ON_ASSETS = sa.select(asset_use.c.dag_pk).where(asset_use.c.role == "schedule")
_ASSET_NAMES = asset.c.name + "\n" + asset.c.uri
_CONSUMED = sa.select(asset_delivery.c.run_pk).select_from(
    asset_delivery.join(asset_event).join(asset)
)
_HAS_ASSETS = dag.c.id.in_(_ON_ASSETS)
_OF_VERSION = related(dag_run.c.version_pk, sa.select(dag_version.c.id), dag_version.c.number)
_LAST_RUN = sa.select(dag_run.c.end_date).where(dag_run.c.dag_pk == dag.c.id)

DAGS = _widened(
    listings.DAGS,
    DISPLAY_NAME,
    dag_version.c.digest,
    bundle_name=_BUNDLE,
    has_import_errors=flag(dag_file.c.error.is_not(None)),
    has_asset_schedule=flag(_HAS_ASSETS),
    # The stored schedule leaves out its defaults, and the default kind is "never".
    is_scheduled=flag(dag.c.schedule.contains('"kind":') | _HAS_ASSETS),
    asset_dependency=related(dag.c.id, _ON_ASSETS.join(asset), _ASSET_NAMES),
    last_run_end_date=_LAST_RUN.order_by(dag_run.c.sort_date.desc()).limit(1).scalar_subquery(),
)

VERSIONS = _widened(listings.VERSIONS, DISPLAY_NAME, dag_version.c.digest, bundle_name=_BUNDLE)
FILES = _widened(listings.FILES, bundle_name=_BUNDLE)
BACKFILLS = _widened(backfills.BACKFILLS, DISPLAY_NAME)
TAGS = Listing(sa.select(dag_tag), order=["name"])

RUNS = _widened(
    listings.RUNS,
    duration=_Seconds(dag_run.c.start_date, dag_run.c.end_date),
    version_number=_OF_VERSION,
    tags=related(dag_run.c.dag_pk, sa.select(dag_tag.c.dag_pk), dag_tag.c.name),
    consumed_asset=related(dag_run.c.id, _CONSUMED, _ASSET_NAMES),
)

TASKS = _widened(
    listings.TASKS,
    duration=_Seconds(_ti.start_date, _ti.end_date),
    version_number=_OF_VERSION,
    data_interval_start=dag_run.c.data_interval_start,
    data_interval_end=dag_run.c.data_interval_end,
    run_id=related(_ti.run_pk, sa.select(dag_run.c.id), dag_run.c.run_id),
    run_dag_pk=dag_run.c.dag_pk,
)

# Without their values, which may be large.
XCOMS = Listing(
    sa.select(*xcom.c["ti_pk", "key", "created_at"], *_ti["task_id", "map_index"], dag.c.dag_id)
    .add_columns(*dag_run.c["run_id", "logical_date", "run_after", "version_pk"], DISPLAY_NAME)
    .select_from(xcom.join(task_instance).join(dag_run).join(dag)),
    order=["ti_pk", "key"],
    derived={"dag_pk": _ti.dag_pk, "run_pk": _ti.run_pk},
)
XCOM_VALUES = _widened(XCOMS, xcom.c.value, xcom.c.secret_spans, dag_run.c.conf)


def last_attempts(conn: Conn, ti_pks: Iterable[int]) -> dict[int, Row]:
    newest = sa.select(sa.func.max(attempt.c.id)).group_by(attempt.c.ti_pk)
    found: dict[int, Row] = {}
    for batch in batches(ti_pks):
        ids = conn.scalars(newest.where(attempt.c.ti_pk.in_(batch))).all()
        found |= {row.ti_pk: row for row in listings.ATTEMPTS.rows(conn, {"id": ids})}
    return found
