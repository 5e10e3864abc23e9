"""Delivers the events in the outbox to their consumers: callbacks and mail."""
