"""The Store on a SQL database."""
