"""Dates and time zones, as each Airflow version gives them."""
