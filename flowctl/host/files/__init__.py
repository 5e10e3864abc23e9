"""Running a DAG file's top level, and reporting on it."""
