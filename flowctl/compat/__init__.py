"""The `airflow` import names."""
