"""The Jinja environment of a DAG, and Airflow's filters."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Callable, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any, cast

import jinja2
from jinja2.nativetypes import NativeEnvironment as _Native
from jinja2.sandbox import SandboxedEnvironment as _Sandboxed
from jinja2.sandbox import is_internal_attribute

from flowctl.authoring.runtime.context import DATE_FORMATS

if TYPE_CHECKING:
    from flowctl.authoring.definition.dag import DAG


def _passing_none(format: Callable[[date], str]) -> Callable[[date | None], str | None]:
    return lambda value: None if value is None else format(value)


FILTERS = {name: _passing_none(format) for name, format in DATE_FORMATS.items()}


class SandboxedEnvironment(_Sandboxed):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.filters.update(FILTERS)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """As in Airflow, a template may read names with one leading underscore."""
        return not is_internal_attribute(obj, attr)


class NativeEnvironment(_Native):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.filters.update(FILTERS)


class _OpenEnvironment(jinja2.Environment):
    """Airflow 1.10 had no sandbox, so a template may read `task.__class__`."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.filters.update(FILTERS)


def environment(dag: DAG | None, native: bool) -> jinja2.Environment:
    is_lenient = dag is not None and dag.dialect.lenient_templates
    as_text = _OpenEnvironment if is_lenient else SandboxedEnvironment
    kind = NativeEnvironment if native else as_text
    if dag is None:
        return kind(cache_size=0)
    undefined = jinja2.Undefined if is_lenient else jinja2.StrictUndefined
    extra = dag.template_searchpath or []
    folders = [os.path.dirname(dag.fileloc), *([extra] if isinstance(extra, str) else extra)]
    options: dict[str, Any] = {
        "loader": jinja2.FileSystemLoader(folders, encoding="utf-8-sig"),
        "undefined": dag.template_undefined or undefined,
        "extensions": ["jinja2.ext.do"],
        "cache_size": 0,
    }
    env = kind(**options | dict(dag.jinja_environment_kwargs or {}))
    env.globals.update(dag.user_defined_macros or {})
    env.filters.update(dag.user_defined_filters or {})
    return env


def render(env: jinja2.Environment, text: str, is_file: bool, context: Mapping[str, Any]) -> Any:
    try:
        template = env.get_template(text) if is_file else env.from_string(text)
    except jinja2.TemplateNotFound as error:
        error.add_note("Text with that ending names a template file. To use it as it is, "
                       "end it with a space or wrap it in literal().")  # fmt: skip
        raise
    # `Template.render` would copy the context, and so work out every lazy value in it.
    names = ChainMap(cast(dict[str, Any], context), template.globals)
    if unlisted := getattr(context, "unlisted", None):  # a macro may have such a name
        macros = template.globals
        names = names.new_child({name: macros[name] for name in unlisted if name in macros})
    elif "execution_date" in context:
        # Airflow 1.10's, for a file that cannot be told from one for 2.
        names.maps.append(dict.fromkeys(("END_DATE", "latest_date"), context.get("ds")))
    shared = template.new_context(cast(dict[str, Any], names), shared=True)
    try:
        result: Any = env.concat(template.root_render_func(shared))
    except Exception:
        env.handle_exception()
    if isinstance(result, jinja2.StrictUndefined):  # native rendering hands it over unread
        str(result)
    return result
