"""Who is alive: the leading scheduler, those that stand by, and the runners."""

from __future__ import annotations

from datetime import UTC, datetime

import msgspec

from flowctl.models.columns import Clock
from flowctl.models.queries.reader import Reader, Record, select_for
from flowctl.models.schema.tables import leader, runner
from flowctl.models.transitions.services import lease_seconds


class LeaseRecord(Record, frozen=True):
    hostname: str | None
    pid: int | None
    backfills_only: bool  # a backfill command holds it, standing in for a scheduler
    renewed: float
    silence: float  # seconds since it last made progress
    expired: bool

    @property
    def scheduler_is_alive(self) -> bool:
        """The scheduler's own loop renews the lease, so one that hangs loses it."""
        return not self.expired and not self.backfills_only

    @property
    def last_progress(self) -> datetime | None:
        return datetime.fromtimestamp(self.renewed, UTC) if self.renewed else None


class RunnerRecord(Record, frozen=True):
    id: str
    hostname: str
    pid: int
    queues_json: str | None
    concurrency: int | None  # None for a scheduler's own runner, and 0 for a standby scheduler
    started_at: datetime
    silence: float  # seconds since its last heartbeat

    @property
    def queues(self) -> list[str]:
        """Only a worker has any."""
        return msgspec.json.decode(self.queues_json or "[]", type=list[str])

    @property
    def is_responsive(self) -> bool:
        """Whether it has missed fewer than three heartbeats."""
        return self.silence < lease_seconds("runner_lease") / 3


_LEASE = select_for(
    LeaseRecord, leader, silence=Clock() - leader.c.renewed, expired=leader.c.expires < Clock()
)
_RUNNERS = select_for(
    RunnerRecord, runner, queues_json=runner.c.queues, silence=Clock() - runner.c.renewed
).order_by(runner.c.started_at)


def lease(reader: Reader) -> LeaseRecord:
    return reader.records(LeaseRecord, _LEASE)[0]


def runners(reader: Reader) -> list[RunnerRecord]:
    """Oldest first."""
    return reader.records(RunnerRecord, _RUNNERS)


def workers(reader: Reader) -> list[RunnerRecord]:
    return [each for each in runners(reader) if each.queues]
