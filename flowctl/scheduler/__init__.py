"""The loop that applies the rules."""
