"""`flowctl scheduler`, and the check that one is alive."""

from __future__ import annotations

import os
import socket

import click

from flowctl.cli import output as out
from flowctl.cli.services.daemon import service
from flowctl.config import settings
from flowctl.executors.runner_process import RunnerProcess
from flowctl.spec.errors import FlowctlError


@click.command()
@click.option("-n", "--num-runs", type=int, default=-1, hidden=True)
@click.option("-r", "--run-duration", type=float, default=-1, help="Stop after so many seconds.")
@click.option("-S", "--subdir", type=click.Path(exists=True, file_okay=False), hidden=True)
@service("scheduler")
def scheduler(num_runs: int, run_duration: float, subdir: str | None) -> None:
    """Read the DAG files, make their runs and start their tasks, until Ctrl-C or SIGTERM."""
    if subdir:
        os.environ["FLOWCTL__CORE__DAGS_FOLDER"] = os.path.abspath(subdir)
        settings.current.cache_clear()
    rounds, seconds = max(num_runs, 0), max(run_duration, 0)  # Airflow's -1 is no limit
    runner = RunnerProcess()
    from flowctl.app.scheduler import serve

    raise SystemExit(serve(runner, num_runs=rounds or None, run_duration=seconds or None))


@click.command()
@click.option("--hostname", help="It must run on this machine.")
@click.option("--local", is_flag=True, help="It must run on this very machine.")
@click.option("--allow-standby", is_flag=True, help="One that stands by will do.")
@click.option(
    "--job-type",
    type=click.Choice(["SchedulerJob", "TriggererJob", "DagProcessorJob"]),
    expose_value=False,
    help="The scheduler does all three jobs.",
)
def check_jobs(hostname: str | None, local: bool, allow_standby: bool) -> None:
    """Exit with 0 if a scheduler leads and is making progress, and with 1 if none does."""
    from flowctl.actions import health
    from flowctl.cli import session
    from flowctl.models.queries import services

    reader = session.reader()
    lease, stuck = services.lease(reader), health.stuck_runners(reader)
    hostname = socket.gethostname() if local else hostname
    leads = lease.scheduler_is_alive and hostname in (None, lease.hostname)
    if allow_standby and not leads:
        for row in services.runners(reader):
            if row.concurrency == 0 and row.is_responsive and hostname in (None, row.hostname):
                out.say(f"A scheduler stands by on {row.hostname} (process {row.pid}).")
                return
    if not lease.scheduler_is_alive:
        raise FlowctlError("No scheduler is alive.")
    if hostname not in (None, lease.hostname):
        raise FlowctlError(f"The leading scheduler is on {lease.hostname}, not on {hostname}.")
    for row in stuck:
        if not row.queues and row.hostname == lease.hostname:  # a restart here mends no other
            raise FlowctlError(
                f"The scheduler's runner (process {row.pid}) is stuck: "
                f"it has stored nothing for {row.silence:.0f} s."
            )
    out.say(f"A scheduler is alive on {lease.hostname} (process {lease.pid}).")
