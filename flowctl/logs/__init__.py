"""Task logs: where they are, and how they are written and read."""
