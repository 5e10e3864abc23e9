"""Looking back: what failed lately and running it again, and the calendar of a DAG."""
