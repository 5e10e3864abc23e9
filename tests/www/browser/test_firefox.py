"""The main jobs, in Firefox against `flowctl standalone`."""

from tests.www.browser.firefox import firefox
from tests.www.visiting import PASSWORD

ENTER = "\ue007"
DAG = """
    import os, time
    from pathlib import Path
    from airflow.sdk import DAG, task, task_group

    with DAG("foxy"):
        @task
        def load(ti):
            print(f"this is try {ti.try_number}")
            while not Path(os.environ["FLOWCTL_HOME"], "foxy").exists():
                time.sleep(0.02)
            if ti.try_number == 1:
                raise ValueError("the shelf is empty")
        @task_group
        def reports():
            for name in "daily", "weekly":
                task(task_id=name)(lambda: None)()
        load() >> reports()
"""


def test_log_in_trigger_fold_a_group_read_the_failure_and_clear_it(running, tmp_path_factory):
    running.write_dag("foxy", DAG)
    running.dag("foxy")
    with firefox(tmp_path_factory.mktemp("profile")) as page:
        page.open(f"{running.address}/dags/foxy/graph")
        page.type("#username", "op")
        page.type("#password", PASSWORD + ENTER)
        page.expect(".canvas[data-placed]")  # the scripts have started

        page.click("#main a[href*='/trigger']")
        page.click("#dialog button[type=submit]")
        page.expect("#node-load.running")
        running.write("foxy", "")
        page.expect("#node-load.failed")
        assert running.finished("foxy").state == "failed"

        page.click("#node-reports text")
        page.expect("#node-reports.upstream_failed", "2 tasks")
        page.click("#node-load text")
        page.expect("#drawer #log .focus", "ValueError: the shelf is empty")
        page.click("#drawer a[href*='/clear']")
        page.expect("#dialog", "3 tasks will run again")
        page.click("#dialog button[type=submit]")
        page.expect("#drawer #log", "this is try 2")
        page.expect("#node-load.success[data-selected]")
        page.expect("#node-reports.success", "2 tasks")
        page.click("[data-close-panel]")
        page.expect("#drawer[hidden]")
    assert len(running.runs("foxy")) == 1
    tries = {name: task.try_number for name, task in running.tasks("foxy").items()}
    assert tries == {"load": 2, "reports.daily": 1, "reports.weekly": 1}
