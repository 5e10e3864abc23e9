"""Airflow's versions: how they differ, which one a file shows, and switching between them."""
