"""The pages that people see."""

from flask import Flask


def register(app: Flask) -> None:
    """Add the pages to the app."""
