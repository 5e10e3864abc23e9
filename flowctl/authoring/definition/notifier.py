"""A callback with template fields."""

from __future__ import annotations

import copy
import functools
from collections.abc import Generator, Mapping
from typing import Any, Self

from flowctl.authoring.runtime.context import Context
from flowctl.authoring.runtime.templates import Templater
from flowctl.authoring.secrets import redaction

_SLA_MISS_ARGUMENTS = ("dag", "task_list", "blocking_task_list", "slas", "blocking_tis")


class BaseNotifier(Templater):
    """Subclasses override `notify`, or `async_notify`."""

    def __init__(self, context: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.context = context or {}

    def notify(self, context: Context) -> None:
        if type(self).async_notify is BaseNotifier.async_notify:
            raise NotImplementedError(f"{type(self).__name__} does not define notify().")
        import asyncio

        asyncio.run(self.async_notify(context))

    async def async_notify(self, context: Context) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define async_notify().")

    def _rendered(self, given: Mapping[str, Any]) -> tuple[Self, Context]:
        """A rendered copy, since one notifier often serves every task through `default_args`."""
        context = given.copy() if isinstance(given, Context) else Context(given)
        redaction.hide_in_exception(context)
        sources = {field: getattr(self, field) for field in self.template_fields}
        context.update(sources)
        twin = copy.copy(self)
        twin.render_template_fields(context)
        render = functools.partial(twin.render_template, context=context)
        for field, source in sources.items():
            if (rendered := getattr(twin, field)) is not source:
                setattr(twin, field, redaction.hide_in_field(field, source, rendered, render))
        return twin, context

    def __call__(self, *args: Any) -> None:
        given = args[0] if len(args) == 1 else dict(zip(_SLA_MISS_ARGUMENTS, args, strict=False))
        twin, context = self._rendered(given)
        twin.notify(context)

    def __await__(self) -> Generator[Any, None, None]:
        twin, context = self._rendered(self.context)
        return twin.async_notify(context).__await__()
