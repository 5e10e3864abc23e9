"""The DAGs that test_attempts.py runs. Each task returns, or pushes, what it saw."""

import dataclasses
import logging
import os
import signal
import subprocess
import sys
import threading
from datetime import datetime, timedelta
from pathlib import Path

from airflow.sdk import (
    DAG,
    BaseOperator,
    BaseOperatorLink,
    Connection,
    ExceptionRetryPolicy,
    RetryAction,
    RetryRule,
    Variable,
    get_current_context,
    task,
)
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
from airflow.sdk.log import mask_secret
from airflow.triggers.base import BaseTrigger, TaskSuccessEvent, TriggerEvent

ONCE = {"schedule": "@once", "start_date": datetime(2024, 1, 1)}
RETRY = {"retries": 1, "retry_delay": timedelta(0)}


def note(name, text):
    with Path(os.environ["FLOWCTL_HOME"], f"{name}.notes").open("a") as file:
        print(text, file=file)


def told(event):
    def callback(context):
        ti, error = context["ti"], context.get("exception")
        note(ti.task_id, f"{event} {ti.state} {type(error).__name__}")

    return callback


@task
def raises(error):
    raise error


@task
def give(value):
    return value


class Stuck(BaseOperator):
    def execute(self, context):
        if self.task_id == "stopped":
            os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait()

    def on_kill(self):
        note(self.task_id, "on_kill")


def dag_failed(context):
    note("dag", f"{context['reason']} {context['dag_run'].state} {context['ti'].state}")


CALLBACKS = {f"on_{each}_callback": told(each) for each in ("retry", "failure", "skipped")}
with DAG("endings", default_args=CALLBACKS, on_failure_callback=dag_failed, **ONCE):
    raises.override(task_id="error", **RETRY)(ValueError("no\nrows"))
    raises.override(task_id="final", **RETRY)(AirflowFailException("give up"))
    raises.override(task_id="skip")(AirflowSkipException("nothing to do"))
    raises.override(task_id="exit")(SystemExit(3))
    give.override(task_id="called", on_success_callback=[lambda _: 1 / 0, told("success")])(1)
    Stuck(task_id="slow", execution_timeout=timedelta(seconds=0.5))
    Stuck(task_id="stopped")

    again = RetryRule(OSError, RetryAction.RESCHEDULE, timedelta(0), max_reschedules=2)
    sooner = RetryRule(TypeError, retry_delay=timedelta(0))
    fatal = RetryRule("builtins.KeyError", RetryAction.FAIL, reason="bad input")
    policy = {"retry_policy": ExceptionRetryPolicy([again, sooner, fatal])}
    raises.override(task_id="policy_waits", **policy)(OSError())
    raises.override(task_id="policy_retries", retries=1, **policy)(TypeError())
    raises.override(task_id="policy_fails", retries=1, **policy)(KeyError())

    @task
    def forks():
        if not (child := os.fork()):
            sys.exit(7)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    forks()


@dataclasses.dataclass
class Order:
    lines: tuple


class Report(BaseOperatorLink):
    name = "Report"

    def get_link(self, operator, *, ti_key):
        from airflow.models import XCom

        return f"https://example.com/{XCom.get_value(ti_key=ti_key, key='return_value')}"


class Linked(BaseOperator):
    operator_extra_links = (Report(),)

    def execute(self, context):
        return "r1"


with DAG("outputs", **ONCE):

    @task
    def order():
        return Order((1, 2))

    @task
    def describe(value):
        return repr(value)

    @task
    def make(kind):
        return {"object": object(), "large": "x" * 2**21, "long": [0] * 11}[kind]

    @task(map_index_template="{{ label }}")
    def labelled(n):
        get_current_context()["label"] = f"number {n}"

    @task(**RETRY)
    def stored(task_state_store=None):
        if (kept := task_state_store.get("job")) is None:
            task_state_store.set("job", "j1")
            raise ValueError
        return kept

    @task
    def counts(ti=None):
        states = ti.get_task_states("outputs", task_ids=["order", "labelled"], run_ids=[ti.run_id])
        done = ti.get_ti_count("outputs", task_ids=["order", "labelled"], states=["success"])
        return [states[ti.run_id], done, ti.get_dr_count("outputs", states=["running"])]

    [describe(order()), labelled.expand(n=[4])] >> counts()
    make.override(task_id="object")("object")
    make.override(task_id="large")("large")
    give.override(task_id="over_long").expand(value=make.override(task_id="long")("long"))
    give.override(task_id="over_text").expand(value=give.override(task_id="text")("abc"))
    give.override(task_id="not_a_dict", multiple_outputs=True)([1])
    stored()
    Linked(task_id="linked")


with DAG("logs", params={"api_key": "in-a-param"}):

    @task
    def in_order():
        print("one", end="")
        subprocess.run(["echo", " two"], check=True)
        logging.getLogger("mine").info("three")
        get_current_context()["task"].log.bind(a=1).warning("four %s", 4, b="%")
        print("five", file=sys.stderr)

    @task
    def secrets(long_field, params=None, dag_run=None):
        mask_secret("by-request")
        made = Connection(conn_id="made", password="in-a-connection")
        print("by-request", made.password, params, dag_run.conf, Variable.get("db_password"))
        raise ValueError("x " * 495 + "by-request")

    in_order()
    secrets("x" * 4085 + "{{ var.value.db_password }}")


class Echo(BaseTrigger):
    def __init__(self, token, act):
        super().__init__()
        self.token, self.act = token, act

    def serialize(self):
        return f"{type(self).__module__}.Echo", {"token": self.token, "act": self.act}

    async def run(self):
        import asyncio

        self.log.info("watching with %s", self.token)
        if self.act == "never":
            await asyncio.Event().wait()
        if self.act == "ends":
            yield TaskSuccessEvent(xcoms={"by": "trigger"})
        yield TriggerEvent(await Variable.aget(self.act))


class Defers(BaseOperator):
    def execute(self, context):
        timeout = timedelta(seconds=0.5) if self.task_id == "never" else None
        trigger = Echo("in-a-trigger", self.task_id)
        self.defer(trigger=trigger, method_name="go_on", kwargs={"kept": (1,)}, timeout=timeout)

    def go_on(self, context, event, kept):
        return repr([event, kept, context["ti"].try_number])


with DAG("deferrals", **ONCE):
    for name in ("colour", "absent", "never", "ends"):
        Defers(task_id=name)
