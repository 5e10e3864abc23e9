"""The ways to end a run before its tasks have."""

from enum import StrEnum

from flowctl.spec.states import RunState


class Stop(StrEnum):
    SUCCESS = "success"
    FAILED = "failed"
    TIMED_OUT = "timed_out"

    @property
    def state(self) -> RunState:
        return RunState.SUCCESS if self is Stop.SUCCESS else RunState.FAILED
