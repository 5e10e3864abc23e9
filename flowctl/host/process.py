"""What a host does with each message. It forks until it is given a job, does it, and exits."""

from __future__ import annotations

import faulthandler
import os
import queue
import resource
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from os import _exit  # the real one, which `_name_the_line_on_death` replaces for user code
from typing import Any, NoReturn

from flowctl.authoring import link, parsing_context, providers
from flowctl.authoring.definition.dag import DAG
from flowctl.authoring.secrets import hiding
from flowctl.config import overlay
from flowctl.host import libraries, ticks, xcom_purging
from flowctl.host.files import loading, parsing, pinning, written
from flowctl.host.forking import Forker, usage
from flowctl.host.runner_link import RunnerLink
from flowctl.host.tasks import attempt, callbacks, children, first_imports, impersonation, shutdown
from flowctl.host.watching.recording import Recording
from flowctl.posix import streams, top_level
from flowctl.posix.hot_pages import HotPages
from flowctl.posix.wire import Wire
from flowctl.spec import hosting, jobs, requests, watchers
from flowctl.spec.errors import Invalid
from flowctl.spec.jobs import DagFile, Done, Message, Result
from flowctl.spec.states import TaskState


class LoadError(Exception):
    """The DAG that a job names cannot be had, or lacks the job's task."""

    def __init__(self, error: str, *, may_retry: bool = True) -> None:
        super().__init__(error)
        self.may_retry = may_retry


class Host:
    """Obeys the runner's messages on one socket."""

    def __init__(
        self,
        wire: Wire,
        private: list[int],
        loaded: loading.Loaded | None = None,
        *,
        test_mode: bool = False,
    ) -> None:
        """No child may keep the `private` descriptors. A trial has `loaded` its DAG already."""
        self._wire, self._private = wire, private
        self._link = RunnerLink(wire)
        self._forker: Forker | None = None
        self._hot_pages: HotPages | None = None
        self._variables = _others_variables()
        self._loaded, self._test_mode = loaded, test_mode
        self._time_limit: float | None = None  # of its top level, if a policy gave one
        link.connect(self._link.ask)
        shutdown.disown()

    def serve(self) -> NoReturn:
        code = 0
        try:
            while (message := self._next()) and self._prepare(message):
                pass
            if message:
                children.serve()
                self._work(message)
            elif self._forker:
                self._forker.abandon()
        except BaseException:
            traceback.print_exc()
            code = 1
        streams.flush_standard()
        _exit(code)

    def _next(self) -> Message | None:
        while (found := self._wire.frames.pop()) is None:
            if self._forker:
                self._forker.wait()
            if not self._wire.fill():
                return None
        return found[0]

    def _prepare(self, message: Message) -> bool:
        """Fork, load or preload, as the message says. False if it is a job instead."""
        if isinstance(message, hosting.Fork):
            if not self._forker:
                # Only a template's forks all do the same kind of job.
                self._hot_pages = HotPages() if self._loaded else None
                self._forker = Forker(self._wire, self._hot_pages)
            if self._forker.fork(message.count):
                self._forker = None
                while self._private:
                    os.close(self._private.pop())
        elif isinstance(message, hosting.Load):
            recording = Recording(str(pinning.enter(message.file)))
            with children.served(), recording.watching():
                loaded = self._load(message.file, message.dag_id, message.task_id)
            streams.flush_standard()
            footprint = recording.finish(failed=bool(loaded.error))
            imports = first_imports.of_tasks(loaded.dags.values()) if footprint.shareable else []
            self._link.send(hosting.Loaded(footprint, imports))
        elif isinstance(message, hosting.Preload):
            forkable = libraries.preload(message.modules)
            if libraries.preloaded:  # such a host is replaced when a package is installed
                providers.find_packages()
            shutdown.disown()
            self._link.send(hosting.Preloaded(forkable))
        elif isinstance(message, hosting.ImportFirst):
            if not first_imports.load(message.modules):
                shutdown.end_with(lambda: self._leave(hosting.Preloaded(forkable=False)))
            self._link.send(hosting.Preloaded(forkable=True))
        else:
            return False
        return True

    def _work(self, job: Message) -> None:
        if isinstance(job, jobs.AttemptJob):
            self._attempt(job)
        elif isinstance(job, jobs.ParseJob):
            self._parse(job)
        elif isinstance(job, hosting.PodJob):
            from flowctl.host import pods

            pods.serve(job, self._next, self._link.send)
        elif isinstance(job, hosting.ServeTriggers):
            if job.file:
                pinning.enter(job.file)
            self._triggers()
        elif isinstance(job, watchers.ReadWatchers | watchers.ServeWatchers):
            self._watchers(job)
        elif not isinstance(job, hosting.Retire):
            done = self._other_job(job)
            shutdown.end_with(lambda: self._leave(done))

    def _leave(self, reply: Message | None = None) -> NoReturn:
        streams.flush_standard()
        if reply:
            self._link.send(reply)
        _exit(0)

    def _load(self, file: DagFile, dag_id: str | None, task_id: str | None) -> loading.Loaded:
        self._allow_interruption()
        with parsing_context.loading_for(dag_id, task_id):
            self._loaded = loading.load(
                pinning.enter(file), file.airflow_version, set_time_limit=self._set_time_limit
            )
        return self._loaded

    def _set_time_limit(self, seconds: float) -> None:
        self._time_limit = seconds
        self._link.send(hosting.TimeLimit(seconds))

    def _allow_interruption(self) -> None:
        def stop(number: int, _frame: object) -> None:
            raise TopLevelStopped(top_level.over_limit(number, self._time_limit))

        signal.signal(top_level.TOO_SLOW, stop)
        signal.signal(top_level.TOO_BIG, stop)

    def _dag(self, file: DagFile, dag_id: str, task_id: str | None = None) -> DAG:
        if self._loaded is None:
            self._loaded = self._load(file, dag_id, task_id)
            self._link.send(hosting.Running())
        pinning.use_snapshot(file)
        cause = ", as what its top level reads has changed" if file.snapshot else ""
        if dag := self._loaded.dags.get(dag_id):
            if task_id is None or task_id in dag.task_dict:
                return dag
            if dag.disable_bundle_versioning:
                cause = ", and `disable_bundle_versioning` gives each try the newest code"
            lack = f"{file.path} no longer defines a task {task_id!r} in DAG {dag_id!r}{cause}"
            raise LoadError(lack, may_retry=False)
        if not os.path.exists(overlay.source_of(path := self._loaded.path)):
            raise LoadError(f"the DAG file {path} does not exist on {os.uname().nodename}")
        if self._loaded.traceback:
            print(self._loaded.traceback)
        raise LoadError(
            self._loaded.error or f"{file.path} no longer defines the DAG {dag_id!r}{cause}"
        )

    def _attempt(self, job: jobs.AttemptJob) -> None:
        try:
            dag = self._dag(job.file, job.run.dag_id, job.ti.task_id)
            impersonation.become_user_of(dag, job.ti.task_id)
        except LoadError as error:
            self._leave(hosting.NotLoaded(str(error), error.may_retry))
        except Invalid as error:
            self._report(Result(state=TaskState.FAILED, reason=str(error), callback="due"))
            return
        os.environ[hosting.ATTEMPT_VARIABLE] = job.process_tag
        if traces := sys.modules.get("flowctl.telemetry.traces"):  # loaded only if they are on
            traces.enter(job.run, job.ti, hiding.redact)
        attempt.run(job, dag, self._report, test_mode=self._test_mode)
        shutdown.end_with(self._leave)  # what its callback has left

    def _report(self, message: Message) -> None:
        if not isinstance(message, Result):
            self._link.send(message)
            return
        # A variable that was set meanwhile may be meant for a library, as it loads.
        if providers.hooks_imported and _others_variables() == self._variables:
            self._link.send(hosting.HooksImported(libraries.keepable(providers.hooks_imported)))
        if shutdown.has_work():  # it must be done before any task that depends on this one starts
            self._link.send(hosting.Exiting(message))
            shutdown.finish_work()
            if not message.goes_on:
                shutdown.clean_up()
        if names := written.take():
            link.ask(requests.WroteCode(names))
        streams.flush_standard()
        message.is_alone = message.state is TaskState.FAILED and children.never_had_any()
        message.cpu_seconds, message.peak_memory = usage(
            resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
        )
        if not message.goes_on:
            self._link.send(message)
        elif self._link.exchange(message) == hosting.Committed(current=True):
            return  # to call it
        if self._hot_pages:
            self._hot_pages.note()
        _exit(0)

    def _other_job(self, job: Message) -> Done:
        try:
            if isinstance(job, jobs.NoticeJob):
                from flowctl.host.tasks import listeners

                return listeners.notice(job)
            if isinstance(job, jobs.DeadlineJob):
                from flowctl.host.tasks import deadlines

                return deadlines.run(job, self._dag(job.file, job.run.dag_id))
            if isinstance(job, jobs.CallbackJob):
                task_id = job.ti.task_id if job.ti and job.event != "sla_miss" else None
                dag = self._dag(job.file, job.run.dag_id, task_id)
                if task_id:
                    impersonation.become_user_of(dag, task_id)
                return callbacks.run(job, dag)
            if isinstance(job, jobs.TicksJob):
                return ticks.run(job, self._dag(job.file, job.dag_id))
            if isinstance(job, jobs.RunIdJob):
                return ticks.name_run(job, self._dag(job.file, job.dag_id))
            if isinstance(job, jobs.PlacementJob):
                from flowctl.host import placing

                return placing.run(job, self._dag(job.file, job.dag_id))
            if isinstance(job, jobs.PartitionsJob):
                from flowctl.host import partitions

                return partitions.run(job, self._dag(job.file, job.dag_id))
        except LoadError as error:  # the file may come back
            return Done(error=str(error), lost=True, outage=error.may_retry)
        except Invalid as error:
            return Done(error=str(error))
        if isinstance(job, jobs.ConnectionTypesJob | jobs.ConnectionTestJob):
            from flowctl.host import connections

            return connections.run(job)
        if isinstance(job, jobs.RenderJob):
            from flowctl.host.tasks import rendering

            return rendering.run(job, self._load(job.file, None, None), self._link.send)
        if isinstance(job, jobs.RemoteLogsJob):
            from flowctl.host import remote_logs

            return remote_logs.run(job)
        if isinstance(job, jobs.PurgeJob):
            return xcom_purging.run(job)
        from flowctl.host.tasks import mail

        assert isinstance(job, jobs.MailJob)
        return mail.run(job)

    def _parse(self, job: jobs.ParseJob) -> None:
        self._allow_interruption()
        _name_the_line_on_death()
        recording = Recording(str(pinning.enter_source(job.path)))
        parsed = parsing.parse(job, recording, self._set_time_limit)
        self._link.send(hosting.ParseReply(parsed, recording.finish(failed=bool(parsed.error))))

    def _triggers(self) -> None:
        from flowctl.host.triggers import server

        server.serve(self._orders((jobs.Watch, jobs.Unwatch)), self._link.send)

    def _watchers(self, job: watchers.ReadWatchers | watchers.ServeWatchers) -> None:
        from flowctl.host.watchers import server

        if isinstance(job, watchers.ReadWatchers):
            self._leave(server.read(self._load(job.file, None, None)))
        pinning.enter(job.file)
        server.serve(self._orders(server.ORDERS), self._link.send)

    def _orders(self, kinds: tuple[type[Message], ...]) -> Callable[[], Any]:
        """Returns what gives the next. They share the socket with answers, so a thread sorts."""
        orders: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        answers: queue.SimpleQueue[tuple[Message, int]] = queue.SimpleQueue()

        def sort() -> None:
            while received := self._wire.receive():
                if isinstance(received[0], kinds):
                    orders.put(received[0])
                else:
                    answers.put(received)
            orders.put(None)

        self._link.receive = answers.get
        threading.Thread(target=sort, daemon=True).start()
        return orders.get


def _others_variables() -> dict[str, str]:
    own = "FLOWCTL_", "AIRFLOW_CTX_"
    return {name: value for name, value in os.environ.items() if not name.startswith(own)}


class TopLevelStopped(BaseException):
    """Raised in a top level that passes a limit, so that the error can name the line."""


def _name_the_line_on_death() -> None:
    """Have a top level that crashes, calls `os._exit` or is stuck in C write its stack first."""
    faulthandler.enable(2, all_threads=False)
    for number in top_level.TOO_SLOW, top_level.TOO_BIG:
        faulthandler.register(number, 2, all_threads=False, chain=True)

    def leave(status: int) -> NoReturn:
        faulthandler.dump_traceback(2, all_threads=False)
        _exit(status)

    os._exit = leave
