"""Tables, queries and state transitions: the only SQL."""
