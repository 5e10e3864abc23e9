"""Connections and transactions, and all that differs between the databases' drivers."""

from __future__ import annotations

import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa

from flowctl.config import settings
from flowctl.config.home import private_folder
from flowctl.models import wake
from flowctl.models.columns import MYSQL
from flowctl.spec.errors import Conflict, Invalid, Unavailable

T = TypeVar("T")
Conn = sa.Connection
if TYPE_CHECKING:
    Row = sa.Row[*tuple[Any, ...]]
else:
    Row = sa.Row

_DRIVERS = {
    "postgres": "postgresql+psycopg2",
    "postgresql": "postgresql+psycopg2",
    **dict.fromkeys((*MYSQL, "mysql+mysqldb", "mariadb+pymysql"), "mysql+pymysql"),
}
_CONNECT_ARGS: dict[str, dict[str, Any]] = {
    "sqlite": {"timeout": 30, "check_same_thread": False},
    # A link that silently drops packets has to become an error within seconds.
    "postgresql": {
        "connect_timeout": 5,
        "keepalives_idle": 5,
        "keepalives_interval": 2,
        "keepalives_count": 3,
        "tcp_user_timeout": 10_000,
    },
    "mysql": {"connect_timeout": 5, "read_timeout": 120, "charset": "utf8mb4"},
}
_ON_CONNECT = {
    "sqlite": ["PRAGMA foreign_keys = ON", "PRAGMA synchronous = FULL"],
    # A frozen process must not keep its locks for ever.
    "postgresql": ["SET idle_in_transaction_session_timeout = '20s'"],
    "mysql": [
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
        "SET autocommit = 1 /*M! , idle_transaction_timeout = 20 */",  # only MariaDB has it
    ],
}


class Deadlock(Unavailable):
    """The database undid this transaction to let another one through."""


class Duplicate(Conflict):
    """A constraint refused the write: another process got there first."""


class Database:
    """Safe to share between threads, but not across a fork."""

    def __init__(self, url: str, *, pre_ping: bool = False) -> None:
        self.url = _parse(url)
        self.kind = self.url.get_backend_name()
        self.file = Path(self.url.database or "") if self.kind == "sqlite" else None
        self._threads = threading.Lock()
        self._lock_file: int | None = None
        try:
            # Transactions are begun by hand, so that a read costs one round trip.
            self.engine = sa.create_engine(
                self.url,
                isolation_level="AUTOCOMMIT",
                connect_args={
                    key: value
                    for key, value in _CONNECT_ARGS[self.kind].items()
                    if key not in self.url.query
                },
                pool_pre_ping=pre_ping and not self.file,
                pool_reset_on_return=None,
                pool_use_lifo=True,
                max_overflow=60,
                hide_parameters=True,
            )
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            fix = " Install flowctl[mysql]." if self.kind == "mysql" else ""
            raise Invalid(f"The database's driver is missing: {error}.{fix}") from None
        self._driver_error: type[Exception] = self.engine.dialect.loaded_dbapi.Error
        sa.event.listen(self.engine, "connect", self._prepare)

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    def _prepare(self, connection: Any, _record: object) -> None:
        cursor = connection.cursor()
        for statement in _ON_CONNECT[self.kind]:
            cursor.execute(statement)
        cursor.close()

    @contextmanager
    def read(self) -> Iterator[Conn]:
        """Each statement sees all that was committed before it."""
        try:
            with self.engine.connect() as conn:
                yield conn
        except sa.exc.IntegrityError as error:
            raise Duplicate("Another process changed the same thing at once.") from error
        except sa.exc.DBAPIError as error:
            lost = isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
            if getattr(error.orig, "pgcode", None) == "25006":  # a failover left it read-only
                self.engine.dispose()
            elif not (lost or error.connection_invalidated or type(error) is sa.exc.DatabaseError):
                raise
            cause = str(error.orig).strip().partition("\n")[0]
            kind = Deadlock if "deadlock" in cause.lower() else Unavailable
            raise kind(f"The database {self} cannot be used: {cause}") from error

    @contextmanager
    def write(self) -> Iterator[Conn]:
        """One durable transaction. To avoid deadlocks, lock a run, then tasks, then attempts."""
        with self.read() as conn, self.transaction(conn):
            yield conn

    @contextmanager
    def transaction(self, conn: Conn) -> Iterator[None]:
        """For a reader that finds it has something to write."""
        # Straight to the driver: through SQLAlchemy these would cost as much as the writes.
        driver = conn.connection.cursor()

        def say(statement: str) -> None:
            try:
                driver.execute(statement)
            except self._driver_error as error:
                conn.invalidate()
                raise sa.exc.OperationalError(statement, None, error) from error

        with self._exclusive():
            say("BEGIN IMMEDIATE" if self.file else "BEGIN")
            try:
                yield
                posted = conn.info.pop(wake.POSTED, False)
                say(
                    f"NOTIFY {wake.CHANNEL}; COMMIT"
                    if posted and self.kind == "postgresql"
                    else "COMMIT"
                )
            except BaseException:
                with suppress(sa.exc.SQLAlchemyError):  # a lost link has rolled back already
                    if not conn.invalidated:
                        say("ROLLBACK")
                raise
        if posted and self.kind != "postgresql":
            wake.ring(self)

    def transact(self, work: Callable[[Conn], T]) -> T:
        """`write`, tried again if it lost a race. `work` must have no effect outside `conn`."""
        for _ in range(4):
            with suppress(Deadlock, Duplicate), self.write() as conn:
                return work(conn)
        with self.write() as conn:
            return work(conn)

    def _exclusive(self) -> AbstractContextManager[None]:
        return self.file_lock() if self.file else nullcontext()

    @contextmanager
    def file_lock(self) -> Iterator[None]:
        """SQLite's writers queue here. They wake at once, and never race a checkpoint."""
        with self._threads:
            if self._lock_file is None:
                self._lock_file = os.open(f"{self.file}-lock", os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(self._lock_file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(self._lock_file, fcntl.LOCK_UN)

    def create_file(self) -> None:
        """Make a SQLite database that only its owner can read, in WAL mode."""
        assert self.file
        private_folder(self.file.parent)
        with self.file_lock():
            if not self.file.exists():  # closing any descriptor of it would drop SQLite's locks
                self.file.touch(mode=0o600)
            with self.read() as conn:
                conn.exec_driver_sql("PRAGMA journal_mode = WAL")

    def close(self) -> None:
        self.engine.dispose()
        if self._lock_file is not None:
            os.close(self._lock_file)
            self._lock_file = None


def _parse(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise Invalid(
            "[database] sql_alchemy_conn is not a database URL such as postgresql://user@host/name."
        ) from None
    url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
    if url.get_backend_name() not in _CONNECT_ARGS:
        raise Invalid(f"flowctl runs on SQLite, PostgreSQL or MySQL, not {url.drivername!r}.")
    if url.get_backend_name() == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise Invalid("A SQLite database must be a file: several processes share it.")
        url = url.set(database=os.path.abspath(os.path.expanduser(url.database or "")))
    return url


def configured(*, pre_ping: bool = False) -> Database:
    """The database that the settings name, unchecked. Most callers want `schema.open_database`."""
    return Database(settings.current().get("database", "sql_alchemy_conn"), pre_ping=pre_ping)
