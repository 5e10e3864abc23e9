"""Tasks, runners, schedulers and disks that fail on one machine."""

import os
import re
import resource
import signal
import subprocess
from contextlib import closing, suppress

import psutil
import pytest
from aiosmtpd.controller import Controller

from flowctl.models.schema.tables import outbox
from tests.support.servers import free_port
from tests.support.site import new_sqlite
from tests.system.cluster.rig import Cluster, is_running


class Mailbox(list):
    port = 0

    async def handle_DATA(self, server, session, envelope):
        self.append(envelope.content.decode().replace("=\r\n", ""))
        return "250 OK"


@pytest.fixture(scope="module")
def mailbox():
    made = Mailbox()
    made.port = free_port()
    server = Controller(made, hostname="127.0.0.1", port=made.port, ready_timeout=60)
    server.start()
    yield made
    server.stop()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, mailbox):
    smtp = {"host": "127.0.0.1", "port": mailbox.port, "starttls": False}
    options = {f"smtp__smtp_{key}": value for key, value in smtp.items()}
    with Cluster(tmp_path_factory.mktemp("faults"), **options) as made:
        made.start_scheduler()
        yield made


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_killed_task_alerts_across_a_scheduler_restart(cluster, mailbox, name):
    mailbox.clear()
    pid = cluster.hold(name, "alerting")
    cluster.processes[-1].kill()
    cluster.processes[-1].wait()
    os.kill(pid, signal.Signals[name])
    assert name in cluster.reaches("alerting", "held", "failed").reason
    cluster.start_scheduler()
    assert cluster.finished("alerting").state == "failed"
    cluster.marked("callback", name)
    cluster.wait_for(lambda: mailbox and not cluster.rows(outbox.select()))
    assert len(cluster.marks("callback", name)) == len(mailbox) == 1
    assert name in mailbox[0]


def test_a_timeout_ends_code_stuck_in_c_and_every_descendant(cluster):
    cluster.trigger("stubborn", "stuck")
    assert "execution_timeout" in cluster.reaches("stubborn", "stuck", "failed").reason
    assert [is_running(mark.pid) for mark in cluster.marks("child", "stuck")] == [False] * 3


def test_dagrun_timeout_stops_tasks_and_calls_back(cluster):
    pid = cluster.hold("late", "hurried")
    assert cluster.finished("hurried").state == "failed"
    cluster.wait_for(lambda: not is_running(pid))
    tasks = cluster.tasks("hurried")
    assert (tasks["held"].state, tasks["after"].state) == ("skipped", "skipped")
    assert all("dagrun_timeout" in task.reason for task in tasks.values())
    told = cluster.board / "late.failed"
    assert cluster.wait_for(lambda: told.exists() and told.read_text()) == "timed_out"


def test_a_task_that_cannot_be_launched_has_the_cause_in_its_log(cluster):
    cluster.write_dag(
        "brittle",
        """
        import os
        from flowctl import DAG, task
        from marking import BOARD
        with DAG("brittle"):
            task(lambda: (BOARD / "poison").touch(), task_id="first")() >> task(
                lambda: None, task_id="second"
            )()
        if (BOARD / "poison").exists() and (BOARD / "poison").unlink() is None:
            os._exit(3)
        """,
    )
    cluster.trigger("brittle")
    cluster.reaches("brittle", "second", "failed")
    assert "exited with status 3" in cluster.log("brittle", "second")


def test_tasks_die_with_their_runner_and_are_retried(cluster):
    first = cluster.hold("orphan")
    (runner,) = psutil.Process(cluster.lease().pid).children()
    runner.kill()
    cluster.marked("start", "orphan", 2)
    assert not is_running(first)
    cluster.open_gate("orphan")
    cluster.succeeds("gated", "orphan")
    assert f"(pid {runner.pid}) died" in cluster.log("gated", "held", try_number=1)


def runner_and_host(cluster):
    (runner,) = psutil.Process(cluster.lease().pid).children()
    return runner, runner.children()[0]


def test_a_tasks_fork_is_found_when_its_runner_and_host_die_together(cluster):
    cluster.trigger("forking", "forked")
    child = cluster.marked("child", "forked").pid
    for number in signal.SIGSTOP, signal.SIGKILL:
        for process in runner_and_host(cluster)[::-1]:
            process.send_signal(number)
    cluster.marked("start", "forked", 2)
    assert not is_running(child)
    cluster.open_gate("forked")
    cluster.succeeds("forking", "forked")


def test_a_callback_that_is_lost_with_its_host_is_repeated(cluster):
    cluster.trigger("calling", "lost")
    cluster.marked("callback", "lost")
    runner_and_host(cluster)[1].kill()
    cluster.marked("callback", "lost", 2)
    cluster.open_gate("lost")
    cluster.wait_for(lambda: not cluster.rows(outbox.select()))


class Disk:
    """A small file system or, where none may be mounted, a limit on the size of files."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "flowctl-test", folder]
        self.mounted = subprocess.run(mount, capture_output=True).returncode == 0

    def fill(self, runner):
        if self.mounted:
            with suppress(OSError), (self.folder / "ballast").open("wb") as file:
                file.write(bytes(17 * 2**20))
        else:
            runner.rlimit(resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY))

    def empty(self, runner):
        (self.folder / "ballast").unlink(missing_ok=True)
        runner.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    def close(self):
        if self.mounted:
            subprocess.run(["umount", "--lazy", self.folder], check=True)


def test_a_full_disk_is_an_error_and_never_a_false_success(tmp_path):
    with closing(Disk(tmp_path / "disk")) as disk:
        url, logs = new_sqlite(disk.folder), disk.folder / "logs"
        with Cluster(tmp_path / "home", url, logging__base_log_folder=logs) as cluster:
            scheduler = cluster.start_scheduler()
            cluster.hold("full", "bulky")
            (runner,) = psutil.Process(scheduler.pid).children()
            disk.fill(runner)
            cluster.open_gate("full")
            cluster.says("Results are kept")
            assert re.search("disk is full|disk I/O error", cluster.output())
            assert cluster.states("bulky")["bulk"] == "running"
            disk.empty(runner)
            cluster.succeeds("bulky", "full")
            assert cluster.xcom("bulky", "measure") == 200_000
            assert len(cluster.marks("start")) == 1
            cluster.wait_for(lambda: "the last line" in cluster.log("bulky", "bulk"))
