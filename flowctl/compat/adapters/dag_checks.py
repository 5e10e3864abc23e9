"""Checks that users' own DAG tests call."""

from flowctl.authoring.definition.dag import DAG


def check_cycle(dag: DAG) -> None:
    dag.check_cycle()
