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
from flowctl.models import database_url, driver_errors, wake
from flowctl.spec.errors import Conflict, DatabaseFault, FlowctlError, Invalid, Unavailable
from flowctl.spec.providers import how_to_add

T = TypeVar("T")
Conn = sa.Connection
if TYPE_CHECKING:
    from flowctl.models.postgres.pipeline import Pipeline

    Row = sa.Row[*tuple[Any, ...]]
else:
    Row = sa.Row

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
    "postgresql": [],  # behind PgBouncer, the next statement may be in another session
    "mysql": [
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
        "SET autocommit = 1 /*M! , idle_transaction_timeout = 20 */",  # only MariaDB has it
    ],
}
_BEGIN = {
    "sqlite": "BEGIN IMMEDIATE",
    # A frozen process must not keep its locks for ever.
    "postgresql": "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '20s'",
    "mysql": "BEGIN",
}


class Deadlock(Unavailable):
    """The database undid this transaction to let another one through."""


class Dropped(Unavailable):
    """The connection broke, though a new one works. The request may be why, so bound its tries."""


class Duplicate(Conflict):
    """A constraint refused the write: another process got there first."""


def pipeline_of(conn: Conn) -> Pipeline | None:
    """Only PostgreSQL's connections have one."""
    driver: Any = conn.connection.dbapi_connection
    return driver if conn.dialect.name == "postgresql" else None


class Database:
    """Safe to share between threads, but not across a fork."""

    def __init__(self, url: str, *, pre_ping: bool = False) -> None:
        self.url = database_url.parse(url)
        self.kind = self.url.get_backend_name()
        self.file = Path(self.url.database or "") if self.kind == "sqlite" else None
        self._threads = threading.Lock()
        self._lock_file: int | None = None
        try:
            self.engine = self._new_engine(
                pool_pre_ping=pre_ping and not self.file,
                pool_reset_on_return=None,
                pool_use_lifo=True,
                max_overflow=60,
            )
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            fix = f" {how_to_add('mysql')}" if self.kind == "mysql" else ""
            raise Invalid(f"The database's driver is missing: {error}.{fix}") from None
        self._driver_error: type[Exception] = self.engine.dialect.loaded_dbapi.Error
        sa.event.listen(self.engine, "connect", self._prepare)

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    def _new_engine(self, **pooling: Any) -> sa.Engine:
        defaults = _CONNECT_ARGS[self.kind]
        if self.kind == "postgresql":
            from flowctl.models.postgres.pipeline import Pipeline  # it loads the driver

            defaults = defaults | {"connection_factory": Pipeline}
        # Transactions are begun by hand, so that a read costs one round trip.
        return sa.create_engine(
            self.url,
            isolation_level="AUTOCOMMIT",
            connect_args={key: defaults[key] for key in defaults.keys() - self.url.query.keys()},
            hide_parameters=True,
            **pooling,
        )

    def _prepare(self, connection: Any, record: Any) -> None:
        cursor = connection.cursor()
        for statement in _ON_CONNECT[self.kind]:
            cursor.execute(statement)
        if self.kind == "postgresql":  # a pooler greets its client with a process id of its own
            cursor.execute("SELECT pg_backend_pid()")
            connection.is_pooled = cursor.fetchone()[0] != connection.info.backend_pid
        cursor.close()

    @contextmanager
    def read(self) -> Iterator[Conn]:
        """Each statement sees all that was committed before it."""
        try:
            conn = self.engine.connect()
        except sa.exc.DBAPIError as error:
            raise Unavailable(self._unusable(error)) from error
        try:
            with conn:
                yield conn
        except sa.exc.IntegrityError as error:
            raise Duplicate("Another process changed the same thing at once.") from error
        except sa.exc.DBAPIError as error:
            raise self._judge(error) from error

    def _unusable(self, error: sa.exc.DBAPIError) -> str:
        return f"The database {self} cannot be used: {driver_errors.cause(error)}"

    def _judge(self, error: sa.exc.DBAPIError) -> FlowctlError:
        """It is an outage only if the server says so, or if a new connection fails too."""
        if driver_errors.is_deadlock(error):
            return Deadlock(self._unusable(error))
        if error.connection_invalidated or driver_errors.is_read_only(error):
            self.engine.dispose()  # after a restart or a failover, the other links are no better
        if driver_errors.is_passing_condition(error):
            return Unavailable(self._unusable(error))
        try:
            most = self._probe()
        except sa.exc.DBAPIError:
            return Unavailable(self._unusable(error))
        if most and (size := driver_errors.mysql_size(error)) >= most:
            return Invalid(
                f"The value is too large for the database: storing it takes {size / 2**20:.1f} MB, "
                f"and the server's max_allowed_packet is {most / 2**20:.1f} MB."
            )
        if error.connection_invalidated:
            return Dropped(f"The connection to the database broke: {driver_errors.cause(error)}")
        return DatabaseFault(f"The database failed the request: {driver_errors.cause(error)}")

    def _probe(self) -> int | None:
        """Ask on a new connection. Returns the most bytes that a statement may have, on MySQL."""
        question = "SELECT @@max_allowed_packet" if self.kind == "mysql" else "SELECT NULL"
        with self._new_engine(poolclass=sa.NullPool).connect() as conn:
            most: int | None = conn.exec_driver_sql(question).scalar()
            return most

    @contextmanager
    def write(self) -> Iterator[Conn]:
        """One durable transaction. To avoid deadlocks, lock a run, then tasks, then attempts."""
        with self.read() as conn, self.transaction(conn):
            yield conn

    @contextmanager
    def transaction(self, conn: Conn) -> Iterator[None]:
        """For a reader that finds it has something to write."""
        pipeline = pipeline_of(conn)
        with self._exclusive():
            if pipeline:
                pipeline.add(_BEGIN[self.kind])
                pipeline.may_wait = True
            else:
                self._say(conn, _BEGIN[self.kind])
            try:
                yield
                posted = conn.info.pop(wake.POSTED, False)
                commit = f"NOTIFY {wake.CHANNEL}; COMMIT" if posted and pipeline else "COMMIT"
                if pipeline and pipeline.waiting:  # its error may be that of any write
                    conn.exec_driver_sql(commit)
                else:
                    self._say(conn, commit)
            except BaseException:
                with suppress(sa.exc.SQLAlchemyError):  # a lost link has rolled back already
                    if not conn.invalidated:
                        self._roll_back(conn)
                raise
            finally:
                if pipeline:
                    pipeline.may_wait = False
        if posted and (not pipeline or pipeline.is_pooled):
            wake.send(str(self))

    def _roll_back(self, conn: Conn) -> None:
        if pipeline := pipeline_of(conn):
            if pipeline.waiting:
                pipeline.abandon()
            if not pipeline.info.transaction_status:  # even its BEGIN was waiting
                return
        self._say(conn, "ROLLBACK")

    def _say(self, conn: Conn, statement: str) -> None:
        """Straight to the driver: through SQLAlchemy these would cost as much as the writes."""
        try:
            conn.connection.cursor().execute(statement)
        except self._driver_error as error:
            conn.invalidate()
            raise sa.exc.OperationalError(
                statement, None, error, connection_invalidated=not self.file
            ) from error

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


def configured(*, pre_ping: bool = False) -> Database:
    """The database that the settings name, unchecked. Most callers want `schema.open_database`."""
    config = settings.current()
    if config.is_set("workers", "token") and not config.has_database():
        raise Invalid(
            "This machine has a [workers] token and no database. Run this where the database is."
        )
    return Database(config.get("database", "sql_alchemy_conn"), pre_ping=pre_ping)
