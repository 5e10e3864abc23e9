"""Whether a DAG that has loaded is fit for an attempt, or may come of a half-written file."""

from __future__ import annotations

from flowctl.authoring.definition.dag import DAG
from flowctl.rules import file_waits
from flowctl.spec.footprint import stamp
from flowctl.spec.jobs import AttemptJob


def doubt(job: AttemptJob, dag: DAG) -> str | None:
    """Why the attempt should wait. A branch cannot skip a task that its DAG lacks."""
    children = dag.task_dict[job.ti.task_id].downstream_task_ids
    is_smaller = len(dag.task_dict) < job.task_count or len(children) < job.child_count
    if is_smaller and file_waits.has_just_changed(stamp(dag.fileloc)):
        return f"{job.file.path} has just lost a task or a dependency, and may be half-written"
    return job.doubt
