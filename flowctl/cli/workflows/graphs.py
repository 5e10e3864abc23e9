"""A DAG's tasks as a list, a tree or a drawing."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from flowctl.cli import output as out
from flowctl.cli import session
from flowctl.models.queries import assets
from flowctl.models.queries.assets import ASSETS
from flowctl.spec.dag import DagSpec
from flowctl.spec.errors import Invalid

if TYPE_CHECKING:
    from pygraphviz import AGraph

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "gif", "dot", "gv", "json")
_DRAWING = (
    click.option(
        "-s",
        "--save",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Write a .png, .svg or .pdf file.",
    ),
    click.option("--imgcat", is_flag=True, help="Show the image in a terminal that can."),
)


@click.command()
@session.dag_argument
@click.option("-t", "--tree", is_flag=True, help="Show each task above those that follow it.")
@session.subdir_option
@out.option
def list_tasks(dag_id: str, tree: bool, subdir: Path | None, output: str) -> None:
    spec = session.spec(dag_id, subdir)
    tasks = sorted(spec.tasks, key=lambda task: task.task_id)
    if output in ("json", "yaml"):
        records = (
            {
                "task_id": task.task_id,
                "operator": task.operator,
                "downstream_task_ids": spec.downstream.get(task.task_id, []),
            }
            for task in tasks
        )
        out.show(records, output)
    else:
        out.say("\n".join(_tree(spec) if tree else (task.task_id for task in tasks)))


def _tree(spec: DagSpec) -> Iterator[str]:
    """What follows a task is spelt out once: a few diamonds in a row have millions of paths."""
    operators = {task.task_id: task.operator for task in spec.tasks}
    followers = {task_id for below in spec.downstream.values() for task_id in below}
    pending = [(task_id, 0) for task_id in sorted(operators.keys() - followers, reverse=True)]
    seen = set()
    while pending:
        task_id, depth = pending.pop()
        below = spec.downstream.get(task_id, [])
        repeated = " (continued above)" if below and task_id in seen else ""
        yield f"{'    ' * depth}<Task({operators[task_id]}): {task_id}>{repeated}"
        if task_id not in seen:
            seen.add(task_id)
            pending += [(other, depth + 1) for other in reversed(below)]


def _new_graph(name: str) -> AGraph:
    from pygraphviz import AGraph

    graph = AGraph(name=name, directed=True, strict=False, rankdir="LR", label=name, labelloc="t")
    graph.node_attr.update(shape="box", style="rounded,filled", fillcolor="white")
    return graph


def _label(text: str) -> str:
    """Graphviz reads backslashes as escapes, and text in angle brackets as HTML."""
    escaped = text.replace("\\", "\\\\")
    return f"{escaped} " if text.endswith(">") else escaped


def draw_dag(spec: DagSpec, save: Path | None, imgcat: bool) -> None:
    graph = _new_graph(spec.dag_id)
    parents: dict[str | None, Any] = {None: graph}
    for group in spec.groups:
        parents[group.group_id] = parents[group.parent_id].add_subgraph(
            name=f"cluster_{group.group_id}", label=_label(group.label or group.group_id)
        )
    for task in spec.tasks:
        parents[task.group_id].add_node(task.task_id, tooltip=_label(task.operator))
    labels = {(above, below): _label(text) for above, below, text in spec.edge_labels}
    for above, following in spec.downstream.items():
        for below in following:
            text = labels.get((above, below))
            graph.add_edge(above, below, **{"label": text} if text else {})
    _put_out(graph, save, imgcat)


def _put_out(graph: AGraph, save: Path | None, imgcat: bool) -> None:
    if save:
        kind = save.suffix.lower().removeprefix(".")
        if kind not in _FORMATS:
            raise Invalid(f"The name of the file must end in one of .{', .'.join(_FORMATS)}.")
        try:
            drawing = graph.draw(format=kind, prog="dot")
        except (ValueError, OSError):
            raise Invalid(f"This Graphviz cannot write .{kind} files. Try .svg.") from None
        save.write_bytes(drawing)
        out.say(f"File {save} saved")
    if imgcat:  # iTerm2's protocol for inline images
        image = base64.b64encode(graph.draw(format="png", prog="dot")).decode()
        click.echo(f"\033]1337;File=inline=1:{image}\a", color=True)
    if not (save or imgcat):
        out.say(graph.string().rstrip())


@click.command()
@session.dag_argument
@out.with_options(_DRAWING)
@session.subdir_option
def show(dag_id: str, save: Path | None, imgcat: bool, subdir: Path | None) -> None:
    """Print a DAG's graph in Graphviz's DOT language, or save it as an image."""
    draw_dag(session.spec(dag_id, subdir), save, imgcat)


@click.command()
@out.with_options(_DRAWING)
@session.subdir_hint
def show_dependencies(save: Path | None, imgcat: bool) -> None:
    """Draw each asset between the DAGs that update it and those that are scheduled on it."""
    graph = _new_graph("DAG dependencies")
    reader = session.definitions()
    for asset in ASSETS.rows(reader, {"is_whole": True, "is_active": True}):
        node = f"asset {asset.id}"
        graph.add_node(node, label=_label(asset.name), shape="ellipse")
        for dag_id, role in sorted({(u.dag_id, u.role) for u in assets.uses(reader, [asset.id])}):
            if role != "inlet":
                graph.add_edge(*(dag_id, node) if role == "outlet" else (node, dag_id))
    _put_out(graph, save, imgcat)
