"""Fifty short tasks a run: chains, an expansion and a join, each passing a value on."""

import time
from datetime import timedelta

from marking import alone

from flowctl import DAG, task

PATIENT = {"retries": 100, "retry_delay": timedelta(0)}


@task
def step(value, ti=None):
    with alone(ti):
        time.sleep(0.02)
    return value + 1


@task
def spread(values, ti=None):
    with alone(ti):
        return [sum(values)] * 24


@task
def total(values, ti=None):
    with alone(ti):
        return sum(values)


with DAG("bulk", default_args=PATIENT, max_active_runs=4):
    total(step.expand(value=spread([step(step(step(0))) for _ in range(8)])))
