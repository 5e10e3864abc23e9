"""Building mail and sending it."""
