"""What one task gives out: 1 GB of log, and an XCom of 16 MB, at scale 1."""

from benchmarks.rig import rig


def _seconds(site, dag_id, task):
    assert site.finished(dag_id, site.trigger(dag_id)).state == "success"
    row = site.tasks(dag_id)[task]
    return (row.end_date - row.start_date).total_seconds()


def measure(scale):
    size, text = round(1e9 * scale), round(15.9e6 * scale)
    with rig(env={"AIRFLOW_CONN_DB": "postgres://me:a-password@host"}) as site:
        loop = f"[print('x' * 999) for _ in range({size // 1000})] and None"
        site.define("prints", f"task(lambda: {loop}, task_id='t')()", "schedule=None")
        command = f"yes {'x' * 99} | head -c {size}"
        site.define(
            "shell", f"BashOperator(task_id='t', bash_command={command!r})", "schedule=None"
        )
        pair = (
            f"task(lambda v: len(v), task_id='pull')(task(lambda: 'x' * {text}, task_id='push')())"
        )
        site.define("xcom", pair, "schedule=None")
        site.start_scheduler()
        figures = {
            "print_mb_per_s": size / 1e6 / _seconds(site, "prints", "t"),
            "bash_output_mb_per_s": size / 1e6 / _seconds(site, "shell", "t"),
            "memory_after_logs_mb": site.memory_mb(),
            "xcom_push_s": _seconds(site, "xcom", "push"),
            "xcom_pull_s": _seconds(site, "xcom", "pull"),
        }
    return figures
