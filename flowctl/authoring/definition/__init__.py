"""What a DAG file is written with: DAGs, tasks, groups, mapping, params, assets and timetables."""
