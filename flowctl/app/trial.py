"""Moved."""

from flowctl.app.trials.whole_run import *  # noqa: F403
