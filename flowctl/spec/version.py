"""flowctl's version, and the Airflow version that it answers to."""

__version__ = "0.1.0"

AIRFLOW_VERSION = "3.4.1"
