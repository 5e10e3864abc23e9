"""The pages that look back: recent failures, and the calendar of a DAG."""
