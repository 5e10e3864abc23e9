"""Tasks that wait for a person. The answer is a Variable, which pages, commands and the API set."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from flowctl.authoring import link
from flowctl.authoring.arguments import as_list, duration
from flowctl.authoring.datetimes.timezone import utcnow
from flowctl.authoring.definition import validation
from flowctl.authoring.definition.base_operator import BaseOperator
from flowctl.authoring.definition.branching import BranchMixIn, SkipMixin
from flowctl.authoring.exceptions import (
    AirflowException,
    AirflowFailException,
    ParamValidationError,
)
from flowctl.authoring.runtime.context import Context
from flowctl.authoring.scope import warn
from flowctl.operators.polling import PollingTrigger
from flowctl.spec.requests import GetVariable, SetVariable

Answer = dict[str, Any]

_POLL_SECONDS = 1.0
_UNCHECKED = (
    "flowctl cannot tell who answers, so it refuses an approval that has assigned_users. Without "
    "that argument, anyone who may set Variables can answer."
)


class HITLTriggerEventError(AirflowException): ...


class HITLTimeoutError(HITLTriggerEventError): ...


class HITLRejectException(AirflowException): ...


class AnswerTrigger(PollingTrigger):
    """Fires with the Variable's text, or with none once `until` has passed."""

    def __init__(self, variable: str, until: datetime | None) -> None:
        super().__init__(_POLL_SECONDS)
        self.variable, self.until = variable, until

    def check(self) -> dict[str, str | None] | None:
        text = link.ask(GetVariable(key=self.variable))
        is_late = self.until is not None and utcnow() >= self.until
        return {"text": text} if text is not None or is_late else None


class HITLOperator(BaseOperator):
    """Asks for one of `options`, and for values of the task's own `params`."""

    template_fields: Sequence[str] = ("subject", "body")
    _refused_arguments = {"assigned_users": _UNCHECKED}

    def __init__(
        self,
        *,
        subject: str,
        options: Sequence[str],
        body: str | None = None,
        defaults: str | Sequence[str] | None = None,
        multiple: bool = False,
        notifiers: Any = None,
        assigned_users: Any = None,
        response_timeout: timedelta | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        me = f"task {self.task_id!r}"
        if not options:
            raise ValueError(f"{me} needs at least one option.")
        self.subject, self.body = subject, body
        self.options, self.multiple = options, multiple
        self.defaults = as_list(defaults) or None
        if self.defaults:
            self.validate_chosen_options(self.defaults)
        self.notifiers = as_list(notifiers)
        self.assigned_users = as_list(assigned_users) or None
        if assigned_users:
            warn(f"{me} will fail: {_UNCHECKED}")
        self.response_timeout = duration(me, "response_timeout", response_timeout)
        if self.response_timeout is None:  # Airflow 3.1 limited the wait with execution_timeout
            self.response_timeout, self.execution_timeout = self.execution_timeout, None
        self.form = validation.own_params(self) if self.has_dag() else self.params.copy()
        for name, default in self.form.dump().items():
            if default is None:  # the answer supplies it, so a run must not need it
                del self.params[name]

    def _refuse_if_assigned(self) -> None:
        if self.assigned_users:
            raise AirflowFailException(_UNCHECKED)

    def execute(self, context: Context) -> Any:
        self._refuse_if_assigned()
        self.log.info("%s\n%s", self.subject, self.body or "")
        for notifier in self.notifiers:
            notifier(context)
        until = None if self.response_timeout is None else utcnow() + self.response_timeout
        self._wait(context, until)

    @staticmethod
    def answer_variable(context: Context) -> str:
        """Each try has its own, so that no answer counts twice."""
        return f"answer_{context['ti'].pk}_{context['ti'].try_number}"

    def generate_link_to_ui(self, *, task_instance: Any, **_: Any) -> str:
        """The task's page, which says how to answer."""
        return str(task_instance.log_url)

    @staticmethod
    def generate_link_to_ui_from_context(*, context: Context, **_: Any) -> str:
        return str(context["ti"].log_url)

    def _wait(self, context: Context, until: datetime | None, refusal: str = "") -> None:
        trigger = AnswerTrigger(self.answer_variable(context), until)
        fields = f"; its params are {', '.join(self.form)}" if self.form else ""
        trigger.reason = (
            f"waiting for an answer to {self.subject!r}: set the Variable {trigger.variable} to"
            f" {' or '.join(map(str, self.options))}{fields}{refusal}"
        )
        self.defer(trigger=trigger, method_name="_woken", kwargs={"until": until})

    def _woken(self, context: Context, event: Mapping[str, Any], until: datetime | None) -> Any:
        self._refuse_if_assigned()  # they may have been assigned while it waited
        if (text := event["text"]) is None:
            if not self.defaults:
                raise HITLTimeoutError(f"Nobody answered within {self.response_timeout}.")
            return self.execute_complete(context, self._checked({"chosen_options": self.defaults}))
        link.ask(SetVariable(key=self.answer_variable(context), value=None))
        try:
            answer = self._checked(self._parsed(text))
        except (ValueError, ParamValidationError) as error:
            return self._wait(context, until, f". The last answer was refused: {error}")
        return self.execute_complete(context, answer)

    def _parsed(self, text: str) -> Mapping[str, Any]:
        """One option in any letter case, a JSON list of options, or a whole answer in JSON."""
        typed = text.strip()
        spellings = {str(option).casefold(): option for option in self.options}
        if typed in self.options or not typed.startswith(("[", "{")):
            option = typed if typed in self.options else spellings.get(typed.casefold(), typed)
            return {"chosen_options": [option]}
        value = json.loads(typed)
        return value if isinstance(value, dict) else {"chosen_options": value}

    def _checked(self, given: Mapping[str, Any]) -> Answer:
        values = given.get("params_input", {})
        if given.keys() - {"chosen_options", "params_input"} or not isinstance(values, dict):
            raise ValueError('write {"chosen_options": [...], "params_input": {...}}.')
        chosen = as_list(given.get("chosen_options"))
        self.validate_chosen_options(chosen)
        for name in values.keys() - self.form.keys():
            raise ValueError(f"there is no param {name!r}.")
        form = self.form.copy()
        form.update(values)
        return {
            "chosen_options": chosen,
            "params_input": form.validate(),
            "responded_at": utcnow(),
            "responded_by_user": None,
        }

    def validate_chosen_options(self, chosen_options: Collection[str]) -> None:
        for option in chosen_options:
            if option not in self.options:
                raise ValueError(f"{option!r} is not one of the options.")
        if not chosen_options or (len(chosen_options) > 1 and not self.multiple):
            raise ValueError(f"choose one option, not {len(chosen_options)}.")

    def execute_complete(self, context: Context, event: Answer) -> Any:
        return event


class ApprovalOperator(HITLOperator, SkipMixin):
    """Asks a person to approve or reject. A rejection skips what comes next, but for teardowns."""

    APPROVE, REJECT = "Approve", "Reject"

    def __init__(
        self,
        *,
        ignore_downstream_trigger_rules: bool = False,
        fail_on_reject: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(options=[self.APPROVE, self.REJECT], multiple=False, **kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules
        self.fail_on_reject = fail_on_reject

    def execute_complete(self, context: Context, event: Answer) -> Any:
        if event["chosen_options"] == [self.REJECT]:
            if self.fail_on_reject:
                raise HITLRejectException(f"{self.subject!r} was rejected.")
            self.skip_later_work(self, all_the_way=self.ignore_downstream_trigger_rules)
        return self._unless_dropped(event)


class HITLBranchOperator(HITLOperator, BranchMixIn):
    """Asks a person which branch to follow.

    Each option is a task's id, or stands for the one that `options_mapping` gives it.
    """

    def __init__(self, *, options_mapping: Mapping[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.options_mapping = options_mapping or {}
        for option in self.options_mapping:
            self.validate_chosen_options([option])

    def execute_complete(self, context: Context, event: Answer) -> Any:
        chosen = [self.options_mapping.get(option, option) for option in event["chosen_options"]]
        return self.do_branch(context, chosen)


class HITLEntryOperator(HITLOperator):
    """Asks only for its params."""

    OK = "OK"

    def __init__(self, **kwargs: Any) -> None:
        if "options" not in kwargs:
            kwargs = {"options": [self.OK], "defaults": [self.OK]} | kwargs
        super().__init__(**kwargs)
