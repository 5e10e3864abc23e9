"""The names of the ways to add up a task's priority."""

from enum import StrEnum


class WeightRule(StrEnum):
    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"
    ABSOLUTE = "absolute"
