"""The default of an argument for which None is a real value."""

from typing import Any


class ArgNotSet:
    def __repr__(self) -> str:
        return "NOTSET"

    def __reduce__(self) -> str:
        return "NOTSET"  # a copy is the same object


NOTSET: Any = ArgNotSet()


def is_arg_set(value: object) -> bool:
    return not isinstance(value, ArgNotSet)
