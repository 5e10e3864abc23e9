"""Moved."""

from flowctl.logs.log_files import *  # noqa: F403
from flowctl.logs.stored import StoredLog  # noqa: F401
