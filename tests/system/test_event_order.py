"""Callbacks and mail arrive in the order of their run's events, and at least once."""

from contextlib import closing

from flowctl.models.schema.tables import outbox
from tests.support.servers import free_port
from tests.system.cluster.rig import Cluster
from tests.system.integrations.servers import HOST, Mailbox

TELLING = """
    import os, time
    from datetime import timedelta
    from pathlib import Path
    from airflow.sdk import DAG, task

    BOARD = Path(os.environ["TEST_BOARD"])

    def tell(word):
        with open(BOARD / "marks", "a") as file:
            print(word, file=file)

    def slow(context):
        while not (BOARD / "r.gate").exists():
            time.sleep(0.05)
        tell("retry")

    with DAG("ordered", on_success_callback=lambda _: tell("run")):
        @task(retries=1, retry_delay=timedelta(0), on_retry_callback=slow,
              on_success_callback=lambda _: tell("success"))
        def flaky(ti):
            if ti.try_number == 1:
                os.kill(os.getpid(), 9)

        flaky()

    def dies(context):
        run_id = context["run_id"]
        tell(run_id)
        if run_id == "exits":
            os._exit(3)
        if run_id == "always" or (BOARD / "marks").read_text().count("once") == 1:
            os.kill(os.getpid(), 9)

    with DAG("dying", on_success_callback=dies):
        task(lambda: None, task_id="t")()

    with DAG("mailing", on_failure_callback=lambda _: tell("run")):
        task(lambda: 1 / 0, task_id="t", retries=2, retry_delay=timedelta(0), email="a@y.invalid")()
"""
FILLED = """
    import time
    from datetime import datetime
    from airflow.sdk import DAG, Variable, task
    from airflow.models import DagRun

    def after_the_run(context):
        while DagRun.find(dag_id="filled")[0].state != "success":
            time.sleep(0.05)
        Variable.set("told", "task")

    with DAG("filled", schedule="@daily", start_date=datetime(2024, 1, 1),
             on_success_callback=lambda _: Variable.set("told", Variable.get("told") + ", run")):
        task(lambda: None, task_id="t", on_success_callback=after_the_run)()
"""


def started(tmp_path, **options):
    site = Cluster(tmp_path, files=(), **options)
    site.write_dag("telling", TELLING)
    site.start_scheduler()
    return site


def told(site):
    return (site.board / "marks").read_text().split()


def test_a_slow_callback_is_not_overtaken_by_the_next_try_s_or_the_run_s(tmp_path):
    with started(tmp_path) as site:
        site.trigger("ordered", "r")
        site.finished("ordered")
        assert told(site) == []
        site.open_gate("r")
        site.wait_for(lambda: not site.rows(outbox.select()))
        assert told(site) == ["retry", "success", "run"]


def test_a_callback_that_is_killed_is_repeated_but_not_for_ever(tmp_path):
    with started(tmp_path) as site:
        for run_id in [site.trigger("dying", each) for each in ("once", "always", "exits")]:
            site.finished("dying", run_id)
        site.wait_for(lambda: not site.rows(outbox.select()))
        assert sorted(told(site)) == ["always"] * 3 + ["exits"] + ["once"] * 2
        assert "The success callback of DAG dying failed: killed by SIGKILL" in site.output()


def test_mail_keeps_its_order_through_an_outage_that_delays_no_callback(tmp_path):
    port = free_port()
    smtp = {"smtp__smtp_host": HOST, "smtp__smtp_port": port, "smtp__smtp_starttls": False}
    with started(tmp_path, **smtp) as site:
        site.trigger("mailing")
        site.wait_for(lambda: told(site) == ["run"])
        site.says("will be tried again")
        with closing(Mailbox(port=port)) as mailbox:
            site.wait_for(lambda: not site.rows(outbox.select()))
        tries = [mail.html.partition("Try:</b> ")[2][:6] for mail in mailbox.mails]
        assert tries == ["1 of 3", "2 of 3", "3 of 3"]


def test_a_backfill_with_no_scheduler_delivers_what_waits_behind_a_task_s_callback(site):
    site.write_dag("filled", FILLED)
    dates = "--from-date", "2024-01-01", "--to-date", "2024-01-01"
    site.cli("backfill", "create", "--dag-id", "filled", *dates)
    site.wait_for(lambda: not site.rows(outbox.select()))
    assert site.cli("variables", "get", "told").stdout == "task, run\n"
