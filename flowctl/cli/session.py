"""What a command works with: the database, the person, and the DAGs and runs that they name."""

from __future__ import annotations

import getpass
import os
import re
from collections.abc import Iterable
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from flowctl.actions import Actor, wording
from flowctl.cli import dates
from flowctl.config import discovery, settings
from flowctl.models import audit, dags, listings, runs, schema
from flowctl.models.database import Database, Row
from flowctl.models.paging import Between, Like
from flowctl.spec.dag import DagSpec
from flowctl.spec.errors import FlowctlError, Invalid, NotFound, suggestion
from flowctl.spec.jobs import Parsed


def database() -> Database:
    """Opened once, and closed when the command ends."""
    root = click.get_current_context().find_root()
    if "database" not in root.meta:
        root.meta["database"] = opened = schema.open_database()
        root.call_on_close(opened.close)
    db: Database = root.meta["database"]
    return db


def actor() -> Actor:
    try:
        return Actor(getpass.getuser(), "cli")
    except (KeyError, OSError):  # a container's user often has no name
        return Actor(f"uid {os.getuid()}", "cli")


def record(event: str) -> None:
    """For what changes nothing, yet belongs in the audit log."""
    database().transact(lambda conn: audit.record(conn, actor(), event))


def from_environment(kind: str, name: str) -> str | None:
    """A variable ("VAR") or connection ("CONN"), which tasks find before the stored one."""
    names = (f"{prefix}_{kind}_{name.upper()}" for prefix in ("FLOWCTL", "AIRFLOW"))
    return next((os.environ[each] for each in names if each in os.environ), None)


def refresh(dag_id: str | None = None) -> None:
    """Read the DAG files that changed, so that no command needs a scheduler."""
    from flowctl.runner import oneshot

    oneshot.refresh(database(), dag_id)


def read_elsewhere(subdir: Path) -> dict[Path, Parsed]:
    """Read files that are not the installation's, storing nothing."""
    from flowctl.runner import oneshot

    paths = discovery.dag_files(subdir) if subdir.is_dir() else [subdir]
    return oneshot.parse_files(paths, db=database())


def dag(dag_id: str, *, fresh: bool = True) -> Row:
    """A command that only reads history has no need for a `fresh` reading of the file."""
    with database().read() as conn:
        if not fresh and (row := dags.find(conn, dag_id)):
            return row
    refresh(dag_id)
    with database().read() as conn:
        try:
            return dags.get(conn, dag_id)
        except NotFound as error:
            raise NotFound(f"{error} {broken_files()}".strip()) from None


def dag_or_fault(dag_id: str) -> Row | str:
    """A DAG that has never been read may be in a broken file, which a sentence then names."""
    try:
        return dag(dag_id)
    except NotFound:
        with database().read() as conn:
            broken = listings.FILES.rows(conn, {"failed": True})
        quoted = re.compile(f"[\"' ]{re.escape(dag_id)}[\"'(]".encode(errors="replace"))
        for file in broken:
            path = discovery.real_path(file.path)
            if path.stem == dag_id or (
                os.access(path, os.R_OK) and quoted.search(path.read_bytes())
            ):
                return f"DAG {dag_id} cannot be read: {file.error}"
        raise


def locate(dag_id: str, subdir: Path | None = None) -> tuple[str | None, DagSpec]:
    """What the DAG's file defines now, and that file if it is outside the dags folder."""
    if subdir and not inside_dags_folder(subdir):
        read = read_elsewhere(subdir)
        found = {each.dag_id: (str(path), each) for path in read for each in read[path].dags}
        if dag_id not in found:
            errors = "".join(f"\n{parsed.error}" for parsed in read.values() if parsed.error)
            raise NotFound(f"{subdir} has no DAG {dag_id!r}.{suggestion(dag_id, found)}{errors}")
        return found[dag_id]
    row = dag_or_fault(dag_id)
    if isinstance(row, str):
        raise NotFound(row)
    with database().read() as conn:
        if row.is_stale:
            file = listings.FILES.first(conn, {"path": row.path})
            cause = file.error if file and file.error else f"{row.path} no longer defines it."
            raise NotFound(f"DAG {dag_id} cannot be read: {cause}")
        return None, dags.spec(conn, row.version_pk)


def spec(dag_id: str, subdir: Path | None = None) -> DagSpec:
    return locate(dag_id, subdir)[1]


def broken_files() -> str:
    with database().read() as conn:
        paths = [row.path for row in listings.FILES.rows(conn, {"failed": True})]
    if not paths:
        return ""
    return f"{wording.some(paths)} could not be read: see `flowctl dags list-import-errors`."


def dag_ids(text: str, is_regex: bool) -> list[str]:
    if not is_regex:
        return [dag(text).dag_id]
    refresh()
    with database().read() as conn:
        known = [row.dag_id for row in listings.DAGS.rows(conn, {"is_stale": False})]
    return matching(text, known, "DAG")


def regex(pattern: str) -> re.Pattern[str]:
    """Regular expressions stay in the terminal, where a person can stop one that runs away."""
    try:
        return re.compile(pattern)
    except re.error as error:
        raise Invalid(f"{pattern!r} is not a regular expression: {error}.") from None


def matching(pattern: str, names: Iterable[str], kind: str) -> list[str]:
    """The names that hold a match."""
    wanted = regex(pattern)
    names = list(names)
    if found := [name for name in names if wanted.search(name)]:
        return found
    raise NotFound(f"No {kind} matches {pattern!r}.{suggestion(pattern, names)}")


def run(dag_id: str, name: str | None) -> Row:
    """By its id or its logical date. No name is the latest."""
    row = dag(dag_id, fresh=False)
    mine = {"dag_pk": row.id}
    with database().read() as conn:
        if name is None:
            if latest := listings.RUNS.first(conn, mine, ["-sort_date"]):
                return latest
            raise NotFound(f"DAG {dag_id!r} has no run yet.")
        try:
            return runs.get(conn, row.id, name)
        except NotFound:
            if not dates.looks_like_one(name):
                raise
        start, end = dates.parse(name)
        found = listings.RUNS.rows(conn, mine | {"sort_date": Between(start, end)}, ["sort_date"])
    if not found:
        raise NotFound(f"DAG {dag_id!r} has no run for {name}.")
    if len(found) > 1 and found[0].logical_date != start:
        choices = wording.some([each.run_id for each in found])
        raise Invalid(f"DAG {dag_id!r} has several runs for {name}: {choices}. Name one.")
    return found[0]


def _complete_dag_id(ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    try:
        with ctx, database().read() as conn:
            where = {"dag_id": Like(typed, prefix=True), "is_stale": False}
            return [CompletionItem(row.dag_id) for row in listings.DAGS.rows(conn, where)]
    except FlowctlError:
        return []


def inside_dags_folder(path: Path | None) -> bool:
    folder = settings.current().dags_folder.resolve()
    return path is None or path.resolve().is_relative_to(folder)


def _subdir(ctx: click.Context, param: click.Parameter, text: str | None) -> Path | None:
    if text is None or ctx.resilient_parsing:
        return None
    path = Path(text.replace("DAGS_FOLDER", str(settings.current().dags_folder))).expanduser()
    if not path.exists():
        path = discovery.real_path(str(path))
    if not path.exists():
        raise click.BadParameter(f"{text} does not exist.")
    if not (param.expose_value or inside_dags_folder(path)):
        raise click.BadParameter(
            f"this command works on the DAGs in {settings.current().dags_folder}. To use another "
            "folder, set FLOWCTL__CORE__DAGS_FOLDER."
        )
    return path.absolute()


dag_argument = click.argument("dag_id", shell_complete=_complete_dag_id)
map_index_option = click.option(
    "--map-index",
    type=click.IntRange(-1, 2**31 - 1),
    default=-1,
    help="An instance of a mapped task.",
)
subdir_option = click.option(
    "-S", "--subdir", metavar="PATH", callback=_subdir, help="Look only in this file or folder."
)
# Airflow needs this hint to find a DAG. Here it is only checked.
subdir_hint = click.option("-S", "--subdir", callback=_subdir, hidden=True, expose_value=False)
