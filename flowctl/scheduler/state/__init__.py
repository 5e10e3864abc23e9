"""What the scheduler remembers, has left to do, and has yet to write or send."""
