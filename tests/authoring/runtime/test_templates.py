import copy
from collections import namedtuple
from datetime import UTC, datetime
from types import SimpleNamespace

import jinja2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowctl.authoring.definition.base_operator import BaseOperator
from flowctl.authoring.definition.dag import DAG
from flowctl.authoring.definition.notifier import BaseNotifier
from flowctl.authoring.runtime import templates
from flowctl.authoring.runtime.context import Context, Lazy


class Show(BaseOperator):
    template_fields = ("value",)
    template_ext = (".sql",)

    def __init__(self, value, **kwargs):
        super().__init__(**kwargs)
        self.value = value


def rendered(value, folder=None, **dag_options):
    dag = DAG("templates", schedule=None, template_searchpath=folder and str(folder), **dag_options)
    task = Show(task_id="show", value=value, dag=dag)
    task.resolve_template_files()
    task.render_template_fields({"ds": "2024-01-01", "day": datetime(2024, 1, 1, tzinfo=UTC)})
    return task.value


def outcome(text, env):
    context = {
        "a": "x\n",
        "none": "shadowed",
        "d": {"k": 1, "values": 2, "empty": None},
        "o": SimpleNamespace(k={"z": [1]}),
    }
    try:
        return templates.render(text, context, env)
    except jinja2.TemplateError as error:
        return type(error)


PIECES = ["{{ a }}", "{{d.k}}", "{{ d.empty }}", "{{ o.k.z }}", "{{ d.no }}", "{{ none }}"]
PIECES += ["{{ no }}", "{", "}", "{{", "}}", "{#", "#}", "{%", "-", "\n", "\r", " ", "${x}", "\f"]
PIECES += ["{% raw %}", "{% endraw %}", "{{ d.values }}", "\u2028"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join))
def test_the_shortcut_agrees_with_jinja(text):
    def without_addresses(result):
        return str(result).partition(" at 0x")[0]

    with_jinja = outcome(text, templates.environment(None))
    assert without_addresses(outcome(text, None)) == without_addresses(with_jinja)


def test_containers_keep_their_types_and_keys():
    pair = namedtuple("Pair", "a b")
    value = {"{{ ds }}": [("{{ ds }}", 1), {"{{ day | ds_nodash }}"}, pair("{{ ds }}", None)]}
    found = rendered(value)["{{ ds }}"]
    assert found == [("2024-01-01", 1), {"20240101"}, ("2024-01-01", None)]
    assert found[2].a == "2024-01-01"


def test_nested_fields_are_rendered_once_even_in_a_cycle():
    inner = SimpleNamespace(
        template_fields=("path", "me"), path="{{ '{{ ds }}' }}", other="{{ ds }}"
    )
    inner.me = inner
    rendered([inner, inner])
    assert (inner.path, inner.other) == ("{{ ds }}", "{{ ds }}")


def test_literals_and_callables():
    assert rendered([templates.literal("{{ ds }}.sql")]) == ["{{ ds }}.sql"]
    assert rendered(lambda context, jinja_env: jinja_env.from_string("{{ 2 }}").render()) == "2"


@pytest.mark.parametrize("saved", [b"%b\n", b"\xef\xbb\xbf%b\r\n"], ids=["plain", "windows"])
def test_template_files(tmp_path, saved):
    (tmp_path / "query.sql").write_bytes(saved % b"select {% include 'day.sql' %}")
    (tmp_path / "day.sql").write_bytes(saved % b"'{{ ds }}'")
    assert rendered("query.sql", tmp_path) == "select '2024-01-01'"
    assert rendered({"a": "day.sql"}, tmp_path) == {"a": "'2024-01-01'"}


def test_a_missing_file_names_the_field_and_the_fix():
    with pytest.raises(jinja2.TemplateNotFound) as raised:
        rendered("/opt/x.sql")
    assert "literal()" in raised.value.__notes__[0]
    assert raised.value.__notes__[1] == "while rendering 'value'"


def test_native_rendering():
    values = ["{{ [1] }}", "42", "{{ ds }}"]
    assert rendered(values, render_template_as_native_obj=True) == [[1], 42, "2024-01-01"]


@pytest.mark.parametrize("native", [False, True])
def test_an_undefined_name_fails(native):
    with pytest.raises(jinja2.UndefinedError, match="nope"):
        rendered("{{ nope }}", render_template_as_native_obj=native)


def test_the_dags_own_jinja_settings():
    macros, filters = {"region": "north", "ds": "hidden"}, {"shout": str.upper}
    text = "{{ region }} {{ ds }}", "{{ region | shout }}"
    found = rendered(text, user_defined_macros=macros, user_defined_filters=filters)
    assert found == ("north 2024-01-01", "NORTH")
    assert rendered("<< ds }}\n", jinja_environment_kwargs={"variable_start_string": "<<"}) == (
        "2024-01-01"
    )
    assert rendered("{{ nope }}", template_undefined=jinja2.Undefined) == ""


def lazy_context(made):
    return Context(a=Lazy(lambda _: made.append("a") or 1), b=Lazy(lambda _: made.append("b") or 2))


def test_a_template_works_out_only_what_it_reads():
    made = []
    assert templates.render("{{ a + a }}", lazy_context(made)) == "2"
    assert made == ["a"]


@pytest.mark.parametrize(
    "read",
    [
        lambda context: (lambda **kwargs: kwargs)(**context),
        lambda context: context | {},
        lambda context: {} | context,
        lambda context: dict(context.items()),
        lambda context: dict(zip(context, context.values(), strict=True)),
        lambda context: {"a": context.pop("a"), "b": context.setdefault("b")},
        lambda context: {key: copy.copy(context).get(key) for key in context},
        copy.deepcopy,
    ],
)
def test_no_way_of_reading_the_context_shows_a_lazy_value(read):
    assert read(lazy_context([])) == {"a": 1, "b": 2}


def test_one_notifier_renders_afresh_for_each_task():
    said = []

    class Tell(BaseNotifier):
        template_fields = ("text",)
        text = "{{ name }} failed"

        async def async_notify(self, context):
            said.append(self.text)

    notifier = Tell()
    notifier({"name": "a"})
    notifier({"name": "b"})
    assert said == ["a failed", "b failed"]
