"""Answers for the `airflow` import names, with no Airflow installed."""

from flowctl.compat.catalogue import missing_provider
from flowctl.compat.importer import install, preload

__all__ = ["install", "missing_provider", "preload"]
