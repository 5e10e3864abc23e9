"""What a running task sees: its context, templates, XComs, `ti` and `dag_run`."""
