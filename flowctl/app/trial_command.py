"""Moved."""

from flowctl.app.trials.command import *  # noqa: F403
