"""Moved."""

from flowctl.code.live_folder import *  # noqa: F403
