"""Takes a running run's tasks from waiting to started, and from ended to what follows."""
