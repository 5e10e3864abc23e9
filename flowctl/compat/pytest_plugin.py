"""Lets a user's tests import `airflow`. Pytest loads this before any conftest."""

from flowctl.compat import install

install()
