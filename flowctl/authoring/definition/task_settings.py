"""The arguments that every operator takes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from flowctl.authoring import arguments, scope
from flowctl.authoring.arguments import as_list, count, duration
from flowctl.authoring.definition import defaults
from flowctl.authoring.definition.node import AbstractOperator
from flowctl.authoring.definition.params import ParamsDict
from flowctl.authoring.notset import NOTSET
from flowctl.config import settings
from flowctl.rules.dialects import evidence
from flowctl.spec.dag import DEFAULT_POOL
from flowctl.spec.errors import suggestion
from flowctl.spec.states import TriggerRule

if TYPE_CHECKING:
    from flowctl.authoring.definition.dag import DAG
    from flowctl.authoring.definition.task_group import TaskGroup

Callbacks = Callable[[Any], Any] | Iterable[Callable[[Any], Any]] | None


class TaskDefaults(NamedTuple):
    """The defaults that settings decide."""

    owner: str
    queue: str
    retries: int
    retry_delay: timedelta
    execution_timeout: timedelta | None
    weight_rule: str
    email_on_failure: bool
    email_on_retry: bool


@functools.lru_cache(maxsize=1)
def configured(config: settings.Settings) -> TaskDefaults:
    timeout = None
    if config.is_set("core", "default_task_execution_timeout"):
        timeout = timedelta(seconds=config.integer("core", "default_task_execution_timeout"))
    return TaskDefaults(
        owner=config.get("operators", "default_owner"),
        queue=config.get("operators", "default_queue"),
        retries=config.integer("core", "default_task_retries"),
        retry_delay=timedelta(seconds=config.seconds("core", "default_task_retry_delay")),
        execution_timeout=timeout,
        weight_rule=config.get("core", "default_task_weight_rule"),
        email_on_failure=config.switch("email", "default_email_on_failure"),
        email_on_retry=config.switch("email", "default_email_on_retry"),
    )


def _as_given(callbacks: Callbacks) -> Callbacks:
    return callbacks


class TaskSettings(AbstractOperator, metaclass=defaults.BaseOperatorMeta):
    """Takes and keeps the arguments that every operator has.

    A default of None, where a value is needed, means the setting's.
    """

    _from_mapped = False  # an instance of a mapped task, which must not join the graph again

    def __init__(
        self,
        task_id: str,
        *,
        owner: str | None = None,
        email: str | Iterable[str] | None = None,
        email_on_retry: bool = NOTSET,
        email_on_failure: bool = NOTSET,
        retries: int | None = NOTSET,
        retry_delay: timedelta | float | None = None,
        retry_exponential_backoff: float = 0,
        max_retry_delay: timedelta | float | None = None,
        retry_policy: Any = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        depends_on_past: bool = False,
        ignore_first_depends_on_past: bool | None = None,
        wait_for_past_depends_before_skipping: bool = False,
        wait_for_downstream: bool = False,
        dag: DAG | None = None,
        task_group: TaskGroup | None = None,
        params: Mapping[str, Any] | None = None,
        default_args: Mapping[str, Any] | None = None,
        priority_weight: int = 1,
        weight_rule: Any = None,
        queue: str | None = None,
        pool: str | None = None,
        pool_slots: int = 1,
        sla: timedelta | None = None,
        execution_timeout: timedelta | None = NOTSET,
        on_execute_callback: Callbacks = None,
        on_failure_callback: Callbacks = None,
        on_success_callback: Callbacks = None,
        on_retry_callback: Callbacks = None,
        on_skipped_callback: Callbacks = None,
        pre_execute: Callable[[Any], Any] | None = None,
        post_execute: Callable[[Any, Any], Any] | None = None,
        trigger_rule: TriggerRule | str = TriggerRule.ALL_SUCCESS,
        resources: Any = None,
        run_as_user: str | None = None,
        map_index_template: str | None = None,
        max_active_tis_per_dag: int | None = None,
        max_active_tis_per_dagrun: int | None = None,
        executor: str | None = None,
        executor_config: Any = None,
        do_xcom_push: bool = True,
        multiple_outputs: bool = False,
        inlets: Any = None,
        outlets: Any = None,
        doc: str | None = None,
        doc_md: str | None = None,
        doc_json: str | None = None,
        doc_yaml: str | None = None,
        doc_rst: str | None = None,
        task_display_name: str | None = None,
        logger_name: str | None = None,
        allow_nested_operators: bool = True,
        render_template_as_native_obj: bool | None = None,
        # Airflow 1.10's.
        task_concurrency: int | None = None,
        xcom_push: bool | None = None,
        provide_context: bool | None = None,
        **unknown: Any,
    ) -> None:
        super().__init__()
        self.task_id = arguments.validate_key(task_id, what="task_id")
        if task_group is not None and task_group.group_id and not self._from_mapped:
            self.task_id = arguments.validate_key(task_group.child_id(task_id), what="task_id")
        me = f"task {self.task_id!r}"
        for name in unknown:
            self._refuse(me, name)
        usual = configured(settings.current())
        dialect = scope.current_dialect() if dag is None else dag.dialect
        self.defined_at = scope.here()
        self.upstream_task_ids = set()
        self.downstream_task_ids = set()

        self.trigger_rule = arguments.trigger_rule(me, trigger_rule)
        self.start_date = arguments.moment(me, "start_date", start_date)
        self.end_date = arguments.moment(me, "end_date", end_date)
        self.depends_on_past = depends_on_past or wait_for_downstream
        self.wait_for_downstream = wait_for_downstream
        self.wait_for_past_depends_before_skipping = wait_for_past_depends_before_skipping
        if ignore_first_depends_on_past is None:
            ignore_first_depends_on_past = dialect.ignore_first_depends_on_past
        self.ignore_first_depends_on_past = ignore_first_depends_on_past

        self.retries = usual.retries if retries is NOTSET else count(me, "retries", retries or 0)
        delay = duration(me, "retry_delay", retry_delay)
        self.retry_delay = usual.retry_delay if delay is None else delay
        self.retry_exponential_backoff = retry_exponential_backoff
        self.max_retry_delay = duration(me, "max_retry_delay", max_retry_delay)
        self.retry_policy = retry_policy
        self.sla = duration(me, "sla", sla)
        self.execution_timeout = usual.execution_timeout
        if execution_timeout is not NOTSET:
            self.execution_timeout = duration(me, "execution_timeout", execution_timeout)

        self.pool = pool or DEFAULT_POOL
        self.pool_slots = count(me, "pool_slots", pool_slots, least=1)
        self.queue = queue or usual.queue
        self.priority_weight = priority_weight
        self.weight_rule = weight_rule or usual.weight_rule
        self.max_active_tis_per_dag = task_concurrency or max_active_tis_per_dag
        self.max_active_tis_per_dagrun = max_active_tis_per_dagrun
        self.resources = resources
        self.run_as_user = run_as_user
        self.executor = executor
        self.executor_config = executor_config or {}

        self.email = email
        self.email_on_retry = usual.email_on_retry if email_on_retry is NOTSET else email_on_retry
        self.email_on_failure = (
            usual.email_on_failure if email_on_failure is NOTSET else email_on_failure
        )
        keep: Callable[[Any], Any] = as_list if dialect.callbacks_become_lists else _as_given
        self.on_execute_callback = keep(on_execute_callback)
        self.on_failure_callback = keep(on_failure_callback)
        self.on_success_callback = keep(on_success_callback)
        self.on_retry_callback = keep(on_retry_callback)
        self.on_skipped_callback = keep(on_skipped_callback)
        self._pre_execute_hook = pre_execute
        self._post_execute_hook = post_execute

        self.params: Any = ParamsDict(params)  # some operators keep their own value here
        self.do_xcom_push = do_xcom_push or bool(xcom_push)
        self.multiple_outputs = multiple_outputs
        self.inlets = as_list(inlets)
        self.outlets = as_list(outlets)
        self.map_index_template = map_index_template
        self.render_template_as_native_obj = render_template_as_native_obj
        self.allow_nested_operators = allow_nested_operators

        self.owner = owner or usual.owner
        self.doc, self.doc_md, self.doc_rst = doc, doc_md, doc_rst
        self.doc_json, self.doc_yaml = doc_json, doc_yaml
        self._task_display_name = task_display_name
        self._logger_name: str | None = logger_name

        if self._from_mapped:
            self._dag, self.task_group = dag, task_group
        elif task_group is not None:
            self.task_group = task_group
            self.dag = dag
            if scope.brackets:
                scope.brackets[-1].notice(self)

    def _refuse(self, me: str, name: str) -> None:
        """Airflow 1.10 let any argument pass, so a file that may be for it keeps all but slips."""
        known = defaults.argument_names(type(self))
        hint = suggestion(name, known)
        looks_old = scope.reading is not None and evidence.is_airflow_1(scope.reading.source)
        is_old = scope.current_dialect().lenient_arguments
        if not is_old and (not looks_old or hint):
            raise arguments.unknown(me, name, known)
        scope.warn(f"{type(self).__name__} has no argument {name!r}, so it is ignored.{hint}")

    def link_arguments(self) -> None:
        """Put each task whose output is an argument of this one upstream of it."""
