"""Lets providers' classes take the arguments that they once had."""

from __future__ import annotations

import copy
import functools
import inspect
from types import ModuleType
from typing import Any

from flowctl.compat.translations import REPLACED, Translation, changes_of


def _translating(init: Any, translation: Translation, shared: list[str]) -> Any:
    """`init`, taking the old arguments too. Those in `shared` may come from `default_args`."""
    from flowctl.authoring.definition.defaults import place

    signature = getattr(init, "signature", None)  # only an operator has one

    @functools.wraps(init)
    def __init__(self: Any, *args: Any, **given: Any) -> None:
        defaults = place(given) if signature else {}
        for old in shared:
            new = translation.renamed.get(old)
            is_settled = new in given or (new in defaults and not translation.defaults)
            if old in defaults and not is_settled:
                given.setdefault(old, defaults[old])
        for old, new in translation.renamed.items():
            if old in given:
                given[new] = given.pop(old)
        for name, default in translation.defaults.items():
            given.setdefault(name, defaults.get(name, default))
        if translation.rewrite:
            translation.rewrite(given)
        init(self, *args, **given)

    if signature:  # `partial` and `expand` check names against it
        wider = vars(__init__)["signature"] = copy.copy(signature)
        wider.names |= {*translation.renamed, *translation.rewritten}
    return __init__


@functools.cache
def under_old_name(old_name: str, today: Any) -> Any:
    """`today` itself or, if it replaced a class of another shape, a subclass of that shape."""
    if not (translation := REPLACED.get(old_name)):
        return today
    made = type(today)(old_name, (today,), {"__module__": today.__module__})
    made.__init__ = _translating(
        today.__init__, translation, [*translation.renamed, *translation.rewritten]
    )
    return made


def restore_in(module: ModuleType) -> None:
    """Done to the classes themselves, so that an old path and a new one give the same object."""
    for name, found in vars(module).items():
        is_own = isinstance(found, type) and found.__module__ == module.__name__
        if is_own and (translation := changes_of(name)):
            kept = inspect.signature(found.__init__).parameters
            dropped = {old: new for old, new in translation.renamed.items() if old not in kept}
            # In `default_args`, a word such as `timeout` may be meant for other tasks.
            shared = [old for old in dropped if old.endswith("conn_id")]
            found.__init__ = _translating(
                found.__init__, translation._replace(renamed=dropped), shared
            )
