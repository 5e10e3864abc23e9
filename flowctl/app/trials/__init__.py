"""Trials: `dag.test()`, `dags test` and `tasks test`, which run user code and record nothing."""
