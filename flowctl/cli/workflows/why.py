"""`flowctl why`."""

from __future__ import annotations

from urllib.parse import quote

import click

from flowctl.actions import dag_lookup
from flowctl.actions.code_history import notices, regressions
from flowctl.actions.data import causes
from flowctl.actions.data.catalog import Catalog
from flowctl.actions.data.causes import Cause
from flowctl.actions.history import failures
from flowctl.actions.history.failures import Group
from flowctl.actions.relatives import must_have
from flowctl.actions.why import Why
from flowctl.cli import output as out
from flowctl.cli import session
from flowctl.cli.workflows import assets
from flowctl.config import discovery, settings
from flowctl.models.queries import attempts, dags, runs, tasks
from flowctl.models.queries.assets import ASSETS, AssetRecord
from flowctl.models.queries.dags import DAGS, DagRecord
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.runs import RUNS, RunRecord
from flowctl.models.queries.tasks import TASKS
from flowctl.rules import wording
from flowctl.spec.states import ACTIVE_RUN_STATES, RunState

_FAILURES_NAMED = 3


@click.command()
@session.optional_dag_argument
@click.argument("task_id", required=False)
@click.argument("run_argument", metavar="[RUN_ID_OR_DATE]", required=False)
@click.option("-r", "--run-id", metavar="RUN_ID_OR_DATE", help="The run. By default the latest.")
@session.map_index_option
@session.iteration_option
@click.option("--asset", metavar="NAME_OR_URI", help="An asset, even if a DAG has its name.")
@click.option(
    "--partition", "--partition-key", metavar="KEY", help="One partition, of a DAG or an asset."
)
@out.option
def why(
    dag_id: str | None,
    task_id: str | None,
    run_argument: str | None,
    run_id: str | None,
    map_index: int,
    iteration: int | None,
    asset: str | None,
    partition: str | None,
    output: str,
) -> None:
    """Say why a DAG has no run, or why a run or a task is waiting or failed.

    Given an asset in place of a DAG, follow it upstream to the first cause of its being out of
    date. With neither, list what failed in the last 24 hours, grouped by cause.
    """
    if partition and dag_id and not (asset or run_id or run_argument or assets.find(dag_id)):
        run_id, partition = partition, None
    is_of_work = bool(task_id or run_id or map_index >= 0 or iteration is not None)
    if asset is not None or partition is not None:
        if is_of_work or (asset is None) == (dag_id is None):
            raise click.UsageError("--asset and --partition go with one asset, and no DAG or task.")
        _show_chain(_chain(assets.named(asset or dag_id, None, None), partition), output)
        return
    may_be_asset = dag_id and not is_of_work and not dags.exists(session.reader(), dag_id)
    if may_be_asset and (found := assets.find(dag_id or "")):
        _show_chain(_chain(found), output)
        return
    if dag_id is None:
        if run_id is not None or map_index >= 0:
            raise click.UsageError("--run-id and --map-index need a DAG_ID.")
        _recent_failures(output)
        return
    dag, named = _dag_or_sentence(dag_id), run_id or run_argument
    if isinstance(dag, str):
        sentences, run = [dag], None
    else:
        reader = session.reader()
        run = session.run(dag_id, named) if named else runs.latest(reader, dag_id)
        if run and task_id:
            sentences = [_about_task(reader, run, task_id, map_index, iteration)]
        elif run and named:
            sentences = [Why(reader).run(run)]
        else:
            if task_id:
                known = [task.task_id for task in session.spec(dag_id).tasks]
                must_have(dag_id, "task", task_id, known)
            sentences = _about_dag(reader, dag, run)
        sentences += _about_code(reader, dag, run, task_id, map_index)
        if not is_of_work:
            sentences += _about_own_asset(reader, dag)
    if output in ("json", "yaml"):
        about = {"dag_id": dag_id, "run_id": run and run.run_id, "task_id": task_id}
        out.show([about | {"reason": " ".join(sentences)}], output)
    else:
        out.say("\n".join(sentences))


def _chain(asset: AssetRecord, key: str | None = None) -> list[Cause]:
    catalog = Catalog(session.reader(), causes.HORIZON)
    return causes.chain(catalog, catalog.asset(asset.id), key)


def _show_chain(chain: list[Cause], output: str) -> None:
    if output not in ("json", "yaml"):
        out.say("\n".join(cause.sentence for cause in chain))
        return
    records = (
        {"kind": cause.node.kind, "name": cause.node.name, "partition_key": cause.key}
        | {"state": cause.state, "run_id": cause.run and cause.run.run_id, "reason": cause.sentence}
        for cause in chain
    )
    out.show(records, output)


def _about_own_asset(reader: Reader, dag: DagRecord) -> list[str]:
    """`@asset` gives a DAG and its asset one name. This adds the causes that lie further up."""
    own = ASSETS.first(reader, {"name": dag.dag_id, "is_whole": True, "dag_id": dag.dag_id})
    chain = _chain(own) if own else []
    if all(cause.node.name == dag.dag_id for cause in chain):
        return []
    return [c.sentence for c in chain if (c.node.kind, c.node.name) != ("dag", dag.dag_id)]


def _recent_failures(output: str) -> None:
    groups = failures.recent(session.reader())
    broken = DAGS.rows(session.reader(), {"is_broken": True})
    for sentence in dict.fromkeys(filter(None, map(notices.broken, broken))):
        (out.note if output in ("json", "yaml") else out.say)(f"{sentence}\n")
    if output in ("json", "yaml"):
        out.show(map(_as_data, groups), output)
    else:
        out.say("\n\n".join(map(_as_text, groups)) or "Nothing failed in the last 24 hours.")


def _as_data(group: Group) -> dict[str, object]:
    names = "dag_id", "run_id", "task_id", "map_index", "ended_at", "reason"
    return {
        "cause": group.latest.reason,
        "count": len(group.failures),
        "dag_ids": group.dag_ids,
        "failures": [out.fields(failure, *names) for failure in group.failures],
    }


def _as_text(group: Group) -> str:
    lines = [group.latest.reason, f"  {group.extent} of {wording.some(group.dag_ids)}"]
    for failure in group.failures[:_FAILURES_NAMED]:
        lines.append(f"  {wording.moment(failure.ended_at)}  {failure.name}  {failure.run_id}")
    if rest := group.failures[_FAILURES_NAMED:]:
        lines.append(f"  and {len(rest):,} more, which `-o json` lists")
    return "\n".join(lines)


def _dag_or_sentence(dag_id: str) -> DagRecord | str:
    """The DAG as the scheduler has it, since that decides what runs."""
    db = session.folder().definitions(dag_id)
    found = dag_lookup.get_or_fault(session.reader(db), dag_id)
    if db is session.database():
        return found
    if stored := dags.find(session.reader(), dag_id):
        return stored
    if isinstance(found, str):
        return found
    file = discovery.real_path(found.path)
    return f"DAG {dag_id} is in {file}, which the scheduler has not read."


def _about_task(
    reader: Reader, run: RunRecord, task_id: str, map_index: int, iteration: int | None
) -> str:
    if map_index >= 0:
        return Why(reader).task(tasks.get(reader, run, task_id, map_index, iteration))
    return Why(reader).mapped(run, task_id, iteration)


def _about_code(
    reader: Reader, dag: DagRecord, run: RunRecord | None, task_id: str | None, map_index: int
) -> list[str]:
    said, found = [], None
    if run and task_id:
        index = map_index if map_index >= 0 else None
        where = {"run_pk": run.id, "task_id": task_id, "map_index": index}
        failed = TASKS.first(reader, where | {"state": regressions.FAILED}, ["map_index"])
        found = failed and regressions.of_try(reader, failed, attempts.last(reader, failed.id))
    elif run:
        found = regressions.of_run(reader, run)
    if found:
        base = settings.current().get("webserver", "base_url").rstrip("/")
        page = f"{base}/dags/{quote(dag.dag_id)}/code?version={found.after}&from={found.before}"
        said.append(f"{found.sentence} See what changed: {page}")
    if run and run.state != RunState.SUCCESS and (unpinned := notices.unpinned(reader, run)):
        said.append(unpinned)
    return said + notices.of_dag(reader, dag)


def _about_dag(reader: Reader, dag: DagRecord, latest: RunRecord | None) -> list[str]:
    """The latest run, and then whatever decides what happens next."""
    explain = Why(reader)
    if latest is None:
        return [explain.dag(dag)]
    if latest.state not in ACTIVE_RUN_STATES:
        return [explain.run(latest), explain.dag(dag)]
    oldest = RUNS.first(reader, {"dag_pk": dag.id, "state": RunState.RUNNING}, ["id"])
    held_by_it = oldest and oldest.id != latest.id and not explain.standstill(latest)
    return [explain.run(latest), *([explain.run(oldest)] if oldest and held_by_it else [])]
