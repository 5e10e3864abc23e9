"""Links from a task's page to an outside system."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar


class BaseOperatorLink(ABC):
    operators: ClassVar[list[type]] = []  # in a plugin: the operator classes that get this link

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def xcom_key(self) -> str:
        return f"_link_{type(self).__name__}"

    @abstractmethod
    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        """The address. It is asked for once, when the attempt ends."""
