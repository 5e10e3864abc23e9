"""`flowctl dags set-airflow-version`: switches the Airflow that a DAG's file follows."""

from __future__ import annotations

import click

from flowctl.actions import airflow_versions
from flowctl.actions.airflow_versions import Outlook
from flowctl.cli import output as out
from flowctl.cli import session
from flowctl.config import stated_version
from flowctl.rules import timetables, wording


def _describe(outlook: Outlook) -> None:
    catchup = "on" if outlook.schedule.catchup else "off"
    out.say(
        f"  As Airflow {outlook.version}: {timetables.in_words(outlook.schedule)}, catchup "
        f"{catchup}, {wording.count(outlook.due, 'run')} due now."
    )
    for tick in outlook.coming:
        covers = f", covering the time to {out.date(tick.end)}" if tick.end > tick.start else ""
        out.say(f"    {out.date(tick.start)}{covers}, starts at {out.date(tick.run_after)}")


@click.command()
@session.dag_argument
@click.argument("version")
@click.option("-n", "--dry-run", is_flag=True, help="Only show the effect.")
@out.yes_option
def set_airflow_version(dag_id: str, version: str, dry_run: bool, yes: bool) -> None:
    """Have the DAGs of a file follow another Airflow: 1.10, 2, 2.5, 3 and so on.

    It first shows how each one's coming runs would change.
    """
    wanted = stated_version.parse(version, "VERSION")
    row, db = session.dag(dag_id), session.database()
    for effect in airflow_versions.preview(db, session.actor(), dag_id, wanted):
        out.say(f"DAG {effect.dag.dag_id}{' (paused)' if effect.dag.is_paused else ''}")
        _describe(effect.before)
        if effect.after:
            _describe(effect.after)
        else:
            out.say(
                f"  {row.path} does not define it now. It follows Airflow {wanted} once it is back."
            )
    out.say("Templates, the context and XComs change too. Runs under way end as they began.")
    if dry_run:
        return
    out.confirm(f"Have {row.path} follow Airflow {wanted}?", yes)
    airflow_versions.switch(db, session.actor(), dag_id, wanted)
    session.folder().refresh()
    out.say(f"{row.path} now follows Airflow {wanted}.")
