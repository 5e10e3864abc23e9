"""The `self.log` of operators, hooks, triggers and notifiers."""

from __future__ import annotations

import logging
from typing import Any


class _Log:
    """Finds the logger on each use, so that an object holds nothing that cannot be copied."""

    def __get__(self, instance: LoggingMixin | None, owner: type[LoggingMixin]) -> logging.Logger:
        source = owner if instance is None else instance
        if source._log is not None:
            return source._log
        name = source._logger_name
        if name is None:
            name = f"{owner.__module__}.{owner.__name__}"
        return logging.getLogger(".".join(filter(None, (source._log_config_logger_name, name))))


class LoggingMixin:
    _log: logging.Logger | None = None
    _log_config_logger_name: str | None = None
    _logger_name: str | None = None

    log = _Log()

    def __init__(self, context: Any = None) -> None:
        super().__init__()

    @classmethod
    def logger(cls) -> logging.Logger:
        return cls.log
