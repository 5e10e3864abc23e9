"""Reads over a span of time: the recent failures, and the runs of a calendar."""
