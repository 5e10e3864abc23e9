"""Commands that start and check the services."""
