"""Moved."""

from flowctl.code.oneshot import *  # noqa: F403
