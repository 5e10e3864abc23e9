"""The async twins that Airflow gives its blocking getters, for use in triggers."""

from collections.abc import Callable, Coroutine
from typing import Any


def in_thread(name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
    """A method that calls the method `name`, or its override, without blocking the event loop."""

    async def twin(owner: Any, *args: Any, **kwargs: Any) -> Any:
        import asyncio

        return await asyncio.to_thread(getattr(owner, name), *args, **kwargs)

    return twin
