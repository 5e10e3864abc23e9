"""How a ready attempt reaches a runner."""
