"""The job of an attempt, as the scheduler sends it and as a worker reads it."""

from flowctl.models.transitions import attempts


def test_a_run_under_way_keeps_the_airflow_version_that_it_began_with(bench):
    bench.define("a", "b", edges="a>b", airflow_version=2)
    old = bench.trigger()
    bench.define("a", "b", edges="a>b", airflow_version=3)
    bench.restart()
    new = bench.trigger(run_id="new")
    bench.end("a", run=old)

    sent = {job.attempt_id: job for job in bench.running.values()}
    versions = {(job.run.run_id, job.ti.task_id): job.file.airflow_version for job in sent.values()}
    assert versions == {(old.run_id, "b"): 2, (new.run_id, "a"): 3}
    read = {each.job.attempt_id: each.job.file for each in bench.do(attempts.launches, list(sent))}
    assert read == {pk: job.file for pk, job in sent.items()}
