"""Running a task's attempt, and the callbacks and mail that follow it."""
