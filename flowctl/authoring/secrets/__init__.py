"""Variables, Connections, hooks and secrets backends."""
