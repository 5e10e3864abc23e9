"""Small parts of Airflow that DAG files and providers call, and flowctl itself has no use for."""
