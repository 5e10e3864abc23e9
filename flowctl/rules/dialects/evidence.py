"""What a file's text says about the Airflow version that it was written for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_AIRFLOW_1_MODULES = (
    r"airflow\.(?:contrib|(?:operators|sensors|hooks)\.(?!time_sensor)"
    r"\w+_(?:operator|sensor|hook)|operators\.sensors)\b"
)
_AIRFLOW_1 = re.compile(_AIRFLOW_1_MODULES.encode())
_REMOVED_IMPORTS = re.compile(
    rf"""{_AIRFLOW_1_MODULES}
    | airflow\.(?:
        operators\.(?:dummy|subdag|sql|dagrun_operator|[A-Z]\w*)
        | sensors\.(?:sql|[A-Z]\w*) | hooks\.(?:dbapi|[A-Z]\w*)
        | utils\.(?:dates\.(?:days_ago|date_range|round_time)|(?:decorators\.)?apply_defaults)
        | Dataset | (?:timetables\.)?datasets | models\.(?:dataset|SlaMiss|TaskFail)
        | (?:operators|sensors|hooks)\.\w+_plugin | api\.common\.experimental
        | www | kubernetes | jobs\.(?:base_job|BaseJob)
    )\b""",
    re.VERBOSE,
)
_REFUSED_IMPORTS = re.compile(
    r"""airflow\.(?:
        (?:contrib\.)?(?:operators|sensors|hooks)\.[A-Z][A-Za-z0-9]*$
        | (?:operators|sensors|hooks)\.\w+_plugin
        | operators\.(?:sensors|dagrun_operator\.DagRunOrder) | contrib\.(?:kubernetes|executors)
        | bin | conf | www_rbac | executors\.get_default_executor | lineage\.datasets | utils\.tests
    )\b""",
    re.VERBOSE,
)
NOT_IN_AIRFLOW_1 = re.compile(
    r"airflow\.(?:decorators|datasets|Dataset|timetables|utils\.task_group|operators\.empty"
    r"|providers\.standard)\b"
)
_SDK_IMPORT = re.compile(r"airflow\.sdk\b")
_CORE_IMPORT = re.compile(r"airflow\b(?!\.providers\b)")
_FLOWCTL_IMPORT = re.compile(
    r"flowctl(?:\.[\w*]+)?"
)  # of the package itself, not of a module in it
_FLOWCTL_DAG = re.compile(r"flowctl\.(?:DAG|dag|asset)")
_TAKES_CONTEXT = re.compile(r"\w*Python\w*Operator|ShortCircuitOperator")
_DAG_ARGUMENTS = frozenset(
    {"schedule_interval", "timetable", "concurrency", "fail_stop", "default_view", "orientation"}
)
_TASK_ARGUMENTS = frozenset({"provide_context", "task_concurrency", "xcom_push"})
_TRIGGER_RULES = frozenset({"none_failed_or_skipped", "dummy"})
_CONTEXT_KEY = (
    r"(?:next_|prev_)?execution_date|prev_execution_date_success|triggering_dataset_events"
    r"|(?:next|prev|yesterday|tomorrow)_ds(?:_nodash)?"
)
_CONTEXT_KEYS = re.compile(_CONTEXT_KEY)
_CONTEXT_NAMES = re.compile(r"\w*(?:context|ctx|kwargs)\w*|kw|get_current_context\(\)")
TEMPLATE_CODE = re.compile(r"\{\{.{0,1000}?\}\}|\{%.{0,1000}?%\}", re.DOTALL)
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_TEMPLATE_NAME = re.compile(
    rf"(?<![\w.])(?:dag_run\.|ti\.|task_instance\.)?({_CONTEXT_KEY})\b(?!\s*=[^=])"
)
_GUARDED_NAME = re.compile(r"(\w+)\s*(?:is\s+(?:not\s+)?(?:un)?defined|\|\s*d(?:efault)?\b)")
_TEMPLATE_FILE = re.compile(r"[\w./ -]+\.(?:sql|hql|sh|bash|j2|jinja2?|json|ya?ml|html|txt)")


class Sign(NamedTuple):
    line: int
    what: str


@dataclass
class Evidence:
    removed: Sign | None = None  # the first use of something that Airflow 3 removed
    refused_by_2: Sign | None = None  # the first use of something that only 1.10 took
    sdk: Sign | None = None  # the first import of `airflow.sdk`
    native: Sign | None = None  # an import that shows it to be written against flowctl itself
    imports: list[str] = field(default_factory=list)  # dotted; a relative one starts with dots
    template_files: list[str] = field(default_factory=list)
    supplied: set[str] = field(default_factory=set)  # names that the file gives a value itself


def is_airflow_1(source: bytes) -> bool:
    return _AIRFLOW_1.search(source) is not None


def in_template(text: str, supplied: set[str]) -> Sign | None:
    """A removed context key that the template would fail without."""
    if not _CONTEXT_KEYS.search(text):
        return None
    harmless = supplied.union(_GUARDED_NAME.findall(text))
    for code in TEMPLATE_CODE.finditer(text):
        for name in _TEMPLATE_NAME.findall(_QUOTED.sub("", code[0])):
            if name not in harmless:
                return Sign(text.count("\n", 0, code.start()) + 1, name)
    return None


def in_code(tree: ast.Module) -> Evidence:
    nodes = list(ast.walk(tree))
    found = Evidence(supplied=set(_supplied(nodes)))
    # A `try` around an import is how a file serves several versions, so it proves none.
    guarded = {
        id(inner)
        for node in nodes
        if isinstance(node, ast.Try | ast.If) and _is_guard(node)
        for inner in ast.walk(node)
    }
    imports: list[Sign] = []
    from_airflow: dict[str, str] = {}  # what the file calls each of Airflow's own classes
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias, name in zip(node.names, imported_names(node), strict=True):
                found.imports.append(name)
                if id(node) not in guarded:
                    imports.append(Sign(node.lineno, name))
                    if _CORE_IMPORT.match(name):
                        from_airflow[alias.asname or alias.name.partition(".")[0]] = alias.name
        elif (text := _string(node)) and len(text) < 256 and _TEMPLATE_FILE.fullmatch(text):
            found.template_files.append(text)

    def first(pattern: re.Pattern[str], others: Iterable[Sign] = ()) -> Sign | None:
        return min([*others, *(sign for sign in imports if pattern.match(sign.what))], default=None)

    calls = [node for node in nodes if isinstance(node, ast.Call) and id(node) not in guarded]
    found.removed = first(_REMOVED_IMPORTS, _removed_in(nodes, found.supplied))
    if not first(NOT_IN_AIRFLOW_1):  # or it ran on a 2 that was set to allow illegal arguments
        refused = [*_refused_arguments(calls, from_airflow), *_shifts_of_dags(nodes, from_airflow)]
        found.refused_by_2 = first(_REFUSED_IMPORTS, refused)
    if sdk := first(_SDK_IMPORT):
        found.sdk = Sign(sdk.line, "airflow.sdk")
    # An Airflow file may borrow an operator or a function from flowctl, and is Airflow's still.
    native = _FLOWCTL_DAG if from_airflow else _FLOWCTL_IMPORT
    lines = [sign.line for sign in imports if native.fullmatch(sign.what)]
    found.native = Sign(min(lines), "flowctl") if lines else None
    return found


def _refused_arguments(calls: list[ast.Call], from_airflow: dict[str, str]) -> Iterator[Sign]:
    """Only on Airflow's own operators: a user's class may take what it likes."""
    for call in calls:
        root = call.func
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name) or root.id not in from_airflow:
            continue
        name = from_airflow[root.id] if root is call.func else _last_name(call.func)
        if not name.endswith(("Operator", "Sensor")):
            continue
        for keyword in call.keywords:
            is_false = getattr(keyword.value, "value", True) is False
            is_refused = {
                "xcom_push": True,
                "provide_context": is_false or not _TAKES_CONTEXT.fullmatch(name),
                "python_callable": name == "TriggerDagRunOperator",
            }.get(keyword.arg or "")
            if is_refused:
                yield Sign(keyword.lineno, f"{keyword.arg} on {name}")


def _shifts_of_dags(nodes: list[ast.AST], from_airflow: dict[str, str]) -> Iterator[Sign]:
    """`dag >> task`, where that name is never given anything but one of Airflow's DAGs."""
    bindings: list[tuple[ast.expr | None, ast.expr]] = [
        (node.targets[0], node.value) for node in nodes if isinstance(node, ast.Assign)
    ]
    bindings += [(n.optional_vars, n.context_expr) for n in nodes if isinstance(n, ast.withitem)]
    to_dags = {
        target
        for target, value in bindings
        if isinstance(value, ast.Call) and from_airflow.get(_last_name(value.func)) == "DAG"
    }
    stored = [n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    names = {n.id for n in stored if n in to_dags} - {n.id for n in stored if n not in to_dags}
    for node in nodes if names else ():
        match node:
            case ast.BinOp(ast.Name(name), ast.RShift()) if name in names:
                yield Sign(node.lineno, "`>>` on a DAG")


def imported_names(node: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    module = "." * node.level + (f"{node.module}." if node.module else "")
    return [module + alias.name for alias in node.names]


def _is_guard(node: ast.Try | ast.If) -> bool:
    if isinstance(node, ast.If):
        return any(
            isinstance(name, ast.Name) and re.search("(?i)airflow|version", name.id)
            for name in ast.walk(node.test)
        )
    return any(isinstance(statement, ast.Import | ast.ImportFrom) for statement in node.body)


def _string(node: ast.AST | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or str(getattr(node, "id", ""))


def _supplied(nodes: list[ast.AST]) -> Iterator[str]:
    """Keys of the dicts that add to a context: `op_kwargs`, macros."""
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg in ("op_kwargs", "user_defined_macros"):
            yield from map(_string, getattr(node.value, "keys", ()))
            yield from (keyword.arg for keyword in getattr(node.value, "keywords", ()))


def _removed_in(nodes: list[ast.AST], supplied: set[str]) -> Iterator[Sign]:
    prose = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    yield from _removed_parameters(nodes, calls, supplied)
    for call in calls:
        name = _last_name(call.func)
        of_a_task = name.endswith(("Operator", "Sensor")) or name == "task"
        names = _DAG_ARGUMENTS if name in ("DAG", "dag") else _TASK_ARGUMENTS if of_a_task else ()
        for keyword in call.keywords:
            if keyword.arg in names:
                yield Sign(keyword.lineno, str(keyword.arg))
            elif keyword.arg == "trigger_rule":
                rule = _string(keyword.value) or _last_name(keyword.value).lower()
                if rule in _TRIGGER_RULES:
                    yield Sign(keyword.lineno, f"the trigger rule {rule}")
            elif keyword.arg and keyword.arg.startswith("doc"):
                prose.add(id(keyword.value))
        if name == "days_ago" and "dates" in ast.unparse(call.func):
            yield Sign(call.lineno, name)
    for node in nodes:
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            key = _string(node.slice)
            if _is_removed_key(key, supplied) and _CONTEXT_NAMES.fullmatch(ast.unparse(node.value)):
                yield Sign(node.lineno, key)
        elif isinstance(node, ast.Constant) and id(node) not in prose:
            sign = in_template(_string(node), supplied)
            if sign:
                yield Sign(node.lineno + sign.line - 1, sign.what)


def _is_removed_key(name: str, supplied: set[str]) -> bool:
    return name not in supplied and _CONTEXT_KEYS.fullmatch(name) is not None


def _removed_parameters(
    nodes: list[ast.AST], calls: list[ast.Call], supplied: set[str]
) -> Iterator[Sign]:
    """A task's function that names an old context key, which nothing else can be giving it."""
    callables: set[str] = set()
    given_arguments: set[str] = set()
    for call in calls:
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        if "python_callable" in keywords and keywords.keys().isdisjoint({"op_args", "op_kwargs"}):
            callables.add(_last_name(keywords["python_callable"]))
        if call.args or call.keywords:
            given_arguments.update(n.id for n in ast.walk(call.func) if isinstance(n, ast.Name))
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.name not in given_arguments:
            is_task = any(re.match(r"task\b", ast.unparse(each)) for each in node.decorator_list)
            for arg in node.args.args + node.args.kwonlyargs:
                if (is_task or node.name in callables) and _is_removed_key(arg.arg, supplied):
                    yield Sign(arg.lineno, arg.arg)
