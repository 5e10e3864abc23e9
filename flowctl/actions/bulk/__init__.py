"""Changing many runs, task instances or DAGs at once, by the actions that change one."""
