"""One step of scheduling: take in what happened, decide, commit, and only then send."""

from __future__ import annotations

import itertools
import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable
from datetime import datetime

from flowctl.config import settings
from flowctl.executors.base import Executor
from flowctl.models.columns import now
from flowctl.models.database import Database, Deadlock, Dropped, Duplicate
from flowctl.models.transitions import scheduling
from flowctl.scheduler.decider import Decider
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.outgoing import Outgoing
from flowctl.scheduler.state.quarantine import Quarantine
from flowctl.spec.errors import DatabaseFault, Unavailable
from flowctl.spec.jobs import Message

log = logging.getLogger(__name__)


class Engine:
    """Turns news and the passing of time into decisions, a step and a transaction at a time.

    After a step that fails, the DAGs that it touched are read again. After an outage, all are.
    """

    def __init__(
        self,
        db: Database,
        term: int,
        executor: Executor,
        *,
        clock: Callable[[], datetime] = now,
        backfills_only: bool = False,
        unread: Collection[str] = (),
        parallelism: int | None = None,
    ) -> None:
        if parallelism is None:
            parallelism = settings.current().integer("core", "parallelism")
        self._executor, self._clock, self._parallelism = executor, clock, parallelism
        self._backfills_only, self._unread_files = backfills_only, set(unread)
        # It never repeats, and holds the term, so it also numbers attempts.
        self._serials = itertools.count((term << 36) + 1)
        self._journal = Journal(db, term, clock)
        self._outgoing = Outgoing()
        self._quarantine = Quarantine(db, clock)
        self._decider: Decider | None = None
        self._heard: deque[Message] = deque()
        self._doubted: set[int] | None = None  # the DAGs to read again, if a step has failed

    def hear(self, messages: Iterable[Message]) -> None:
        self._heard.extend(messages)

    def check_inbox(self) -> None:
        if self._decider:
            self._decider.check_inbox()

    def check_attempts(self, still_live: Collection[int]) -> None:
        """Ask about the others, in case word of their end was lost."""
        if self._decider:
            self._decider.check_attempts(still_live)

    def forget(self) -> None:
        """Drop all that is remembered. The next step reads it again."""
        if self._decider:
            self._outgoing.doubt_triggers(self._decider.watched_triggers)
        self._journal.forget()
        self._decider, self._doubted = None, None

    def use(self, executor: Executor) -> None:
        self._executor = executor
        self.forget()

    def next_step(self) -> datetime:
        """When there is something to do, unless news comes first."""
        if not self._decider or self._heard or self._doubted is not None:
            return self._clock()
        return min(filter(None, [self._decider.next_work(), self._quarantine.next_end()]))

    def step(self) -> bool:
        """Returns whether it was committed. Raises if the database is away, or at fault."""
        for dag_pk in self._quarantine.due():
            self._quarantine.end(dag_pk)
            self._doubt([dag_pk])
        fresh = self._decider is None
        decider = self._decider = self._decider or self._new_decider()
        try:
            with self._journal.step():
                if fresh or self._doubted is not None:
                    decider.survey(None if fresh else self._doubted)
                decider.work(self._heard)
        except Exception as error:
            self._recover(error)
            if fresh:
                self.forget()
            return False
        self._doubted = None
        self._outgoing.send(self._executor)
        return True

    def _new_decider(self) -> Decider:
        return Decider(
            self._journal,
            self._outgoing,
            self._quarantine,
            self._executor,
            serials=self._serials,
            parallelism=self._parallelism,
            unread_files=self._unread_files,
            backfills_only=self._backfills_only,
        )

    def _recover(self, error: Exception) -> None:
        culprit = self._journal.culprit
        self._outgoing.discard(self._executor)
        self._doubt(self._journal.touched)
        if isinstance(error, scheduling.Stale | Deadlock | Duplicate):
            return
        if isinstance(error, Dropped | DatabaseFault) and self._journal.grow_wary():
            if isinstance(error, DatabaseFault):
                return
            culprit = None  # the step may even have been committed
        if isinstance(error, Dropped | DatabaseFault) and culprit is not None:
            if self._quarantine.excuses(culprit):
                return
        elif isinstance(error, Unavailable | DatabaseFault):
            self.forget()
            raise error
        log.error("Scheduling failed", exc_info=error)
        if culprit is None or culprit in self._quarantine:
            self.forget()
            raise Unavailable(f"Scheduling failed: {error!r}") from error
        self._quarantine.begin(culprit, error)

    def _doubt(self, dag_pks: Iterable[int]) -> None:
        self._doubted = {*(self._doubted or ()), *dag_pks}
