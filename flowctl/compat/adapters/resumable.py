"""Lets a retry rejoin the remote job that an earlier try started."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from flowctl.authoring.runtime.context import Context


class ResumableJobMixin(ABC):
    external_id_key = "remote_job_id"
    log: Any

    def __init__(self, *, durable: bool | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        defaults = kwargs.get("default_args") or {}
        self.durable = defaults.get("durable", True) if durable is None else durable

    def execute_resumable(self, context: Context) -> Any:
        store = context.get("task_state_store") if self.durable else None
        if store is not None and (earlier := store.get(self.external_id_key)):
            status = self.get_job_status(earlier, context)
            self.log.info("An earlier try started job %s, which is now %s.", earlier, status)
            if self.is_job_active(status):
                return self.poll_until_complete(earlier, context)
            if self.is_job_succeeded(status):
                return self.get_job_result(earlier, context)
        job = self.submit_job(context)
        if store is not None and job is not None:
            store.set(self.external_id_key, job)
        self.poll_until_complete(job, context)
        return self.get_job_result(job, context)

    @abstractmethod
    def submit_job(self, context: Context) -> Any:
        """Start the job, and return its id as JSON can hold it."""

    @abstractmethod
    def get_job_status(self, external_id: Any, context: Context) -> str: ...

    @abstractmethod
    def is_job_active(self, status: str) -> bool: ...

    @abstractmethod
    def is_job_succeeded(self, status: str) -> bool: ...

    @abstractmethod
    def poll_until_complete(self, external_id: Any, context: Context) -> Any: ...

    @abstractmethod
    def get_job_result(self, external_id: Any, context: Context) -> Any: ...
