"""Clears and cancellations given on the command line, to a real scheduler and real processes."""

GATE = """
    import os, time
    from pathlib import Path
    from airflow.sdk import dag, task

    HOME = Path(os.environ["FLOWCTL_HOME"])

    def wait_at(name):
        (HOME / f"at-{name}").write_text(str(os.getpid()))
        while not (HOME / name).exists():
            time.sleep(0.02)
"""


def test_clearing_one_source_instance_gives_no_load_a_neighbours_item(site):
    site.write_dag(
        "etl",
        GATE
        + """
    @dag
    def etl():
        @task
        def extract(i, ti=None):
            if ti.try_number > 1:
                wait_at("rerun")
            return f"item {i}"

        @task(max_active_tis_per_dag=1)
        def load(x):
            wait_at("loads")
            return x

        @task(pool="one")
        def report(ti=None):
            wait_at("loads")
            return ti.xcom_pull("extract")

        items = extract.override(pool="one").expand(i=[0, 1, 2, 3])
        load.expand(x=items)
        items >> report()

    etl()
    """,
    )
    site.cli("pools", "set", "one", 1, "")
    site.start_scheduler()
    site.trigger("etl")
    site.reaches("etl", "load[3]", "scheduled")
    site.reaches("etl", "report", "running")
    site.cli("tasks", "clear", "etl", "--task-id", "extract", "--map-index", 1, "--yes")
    site.reaches("etl", "load[3]", None)
    site.write("loads", "")
    site.reaches("etl", "extract[1]", "running")  # in the slot that `report` has given up
    assert "`extract[1]`" in site.cli("why", "etl", "report").stdout
    site.write("rerun", "")
    assert site.finished("etl").state == "success"
    items = [f"item {i}" for i in range(4)]
    assert [site.xcom("etl", f"load[{i}]") for i in range(4)] == items
    assert site.xcom("etl", "report") == items


def test_a_cancelled_run_tears_down_once_its_work_is_dead(site):
    site.write_dag(
        "job",
        GATE
        + """
    @dag
    def job():
        @task
        def create():
            return "cluster-7"

        @task
        def work():
            import signal

            signal.signal(signal.SIGTERM, lambda *_: time.sleep(0.5) or os._exit(1))
            wait_at("never")

        @task
        def delete(name):
            import psutil

            pid = int((HOME / "at-never").read_text())
            return [name, psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"]

        cluster = create()
        with delete(cluster).as_teardown(setups=cluster):
            work()

    job()
    """,
    )
    scheduler = site.start_scheduler()
    run_id = site.trigger("job")
    site.wait_for((site.home / "at-never").exists)
    scheduler.terminate()
    scheduler.wait()
    said = site.cli("dags", "cancel", "job", run_id, "--yes").stdout
    assert "It ends once its teardowns have run." in said
    site.start_scheduler()
    assert site.finished("job").state == "failed"
    assert site.states("job") == {"create": "success", "work": "failed", "delete": "success"}
    assert site.xcom("job", "delete") == ["cluster-7", False]
