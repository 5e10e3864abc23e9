"""The DAGs that are set aside because scheduling them failed, so that the others go on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import partial

from flowctl.models.database import Database
from flowctl.models.transitions import dags
from flowctl.spec.errors import first_line

_LENGTH = timedelta(seconds=60)
_MOST_FAULTS = 4


class Quarantine:
    """Keeps a DAG out for a minute, with the error shown on it."""

    def __init__(self, db: Database, clock: Callable[[], datetime]) -> None:
        self._db, self._clock = db, clock
        self._until: dict[int, datetime] = {}
        self._faults: Counter[int] = Counter()

    def __contains__(self, dag_pk: int) -> bool:
        return dag_pk in self._until

    def excuses(self, dag_pk: int) -> bool:
        """Count a fault of the database. False once there are too many not to blame the DAG."""
        self._faults[dag_pk] += 1
        return self._faults[dag_pk] < _MOST_FAULTS

    def forget_faults(self) -> None:
        self._faults.clear()

    def begin(self, dag_pk: int, error: Exception) -> None:
        self._until[dag_pk] = self._clock() + _LENGTH
        cause = f"Scheduling it failed with {type(error).__name__}: {first_line(error)}"
        self._db.transact(lambda conn: dags.set_error(conn, dag_pk, cause))

    def cut_short(self, dag_pks: Iterable[int]) -> None:
        """These have changed, which may have mended them."""
        self._until.update(dict.fromkeys(self._until.keys() & dag_pks, self._clock()))

    def next_end(self) -> datetime | None:
        return min(self._until.values(), default=None)

    def due(self) -> list[int]:
        return [pk for pk, until in self._until.items() if until <= self._clock()]

    def end(self, dag_pk: int) -> None:
        self._db.transact(partial(dags.set_error, pk=dag_pk, error=None))
        del self._until[dag_pk]
