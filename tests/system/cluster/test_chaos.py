"""Short forms of benchmarks/chaos.py."""

from benchmarks import chaos


def test_every_kind_of_fault(tmp_path, postgres, redis_server):
    counts, breaches = chaos.run(
        tmp_path, postgres.new_database(), redis_server, tasks=600, seed=1, every=30, longest=2
    )
    assert not breaches
    assert all(counts[fault] for fault in chaos.FAULTS), counts


def test_killing_the_leader_of_three_runs_no_task_twice(tmp_path, postgres):
    counts, breaches = chaos.run(
        tmp_path,
        postgres.new_database(),
        None,
        tasks=300,
        seed=2,
        faults=["leader"],
        every=60,
        longest=1,
    )
    assert not breaches
    assert counts["leader"] >= 2
    assert counts["executions"] == 300
