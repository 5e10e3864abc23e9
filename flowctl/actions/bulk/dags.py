"""Plans to pause, unpause or delete many DAGs."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, tzinfo
from functools import partial

from flowctl.actions import dags
from flowctl.actions.bulk.plans import Plan, Step
from flowctl.models.database import Database
from flowctl.models.queries.dags import DagRecord
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.runs import RUNS
from flowctl.models.transitions.audit import Actor
from flowctl.rules import wording


def pause(actor: Actor, rows: Sequence[DagRecord]) -> Plan:
    return Plan("bulk_pause_dags", [_switch(actor, row, paused=True) for row in rows])


def unpause(db: Database, actor: Actor, rows: Sequence[DagRecord], zone: tzinfo = UTC) -> Plan:
    """Each step says how many runs it creates, and the note how many they all do."""
    owed = {row.id: dags.owed(db, actor, row.dag_id) for row in rows if row.is_paused}
    said = {pk: each.sentence(zone) for pk, each in owed.items() if each.runs}
    steps = [_switch(actor, row, paused=False, detail=said.get(row.id, "")) for row in rows]
    total = wording.count(sum(each.runs for each in owed.values()), "run")
    precision = max((each.precision for each in owed.values()), default="")  # "at least" wins
    note = f"Unpausing creates {f'{precision} {total}'.strip()} in all."
    return Plan("bulk_unpause_dags", steps, [note if said else dags.Owed(0).sentence()])


def _switch(actor: Actor, row: DagRecord, *, paused: bool, detail: str = "") -> Step:
    act = partial(dags.set_paused, actor=actor, dag_id=row.dag_id, paused=paused)
    refusal = f"It is {'paused' if paused else 'active'} already."
    return Step([row], act, detail, refusal if row.is_paused == paused else None)


def delete(db: Database, actor: Actor, rows: Sequence[DagRecord]) -> Plan:
    reader = Reader(db, actor.scope)
    counts = RUNS.tally(reader, {"dag_pk": [row.id for row in rows]}, "dag_pk")

    def step(row: DagRecord) -> Step:
        detail = f"With its {wording.count(counts.get((row.id,), 0), 'run')}."
        made = Step([row], partial(dags.delete, actor=actor, dag_id=row.dag_id), detail)
        return made.unless_refused(partial(dags.check_deletable, reader, row.dag_id))

    return Plan("bulk_delete_dags", [step(row) for row in rows])
