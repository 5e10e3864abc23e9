import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowctl import Param
from flowctl.authoring.definition.params import ParamsDict, process_params
from flowctl.authoring.exceptions import ParamValidationError
from flowctl.rules import params
from flowctl.spec.dag import ParamSpec
from flowctl.spec.errors import Invalid

VALUES = st.none() | st.booleans() | st.integers(-3, 3) | st.sampled_from([0.5, "a", "b", [], {}])
KINDS = st.sampled_from(["string", "integer", "number", "boolean", "array", "object", "null"])
SCHEMAS = st.fixed_dictionaries(
    {},
    optional={
        "type": KINDS | st.lists(KINDS, min_size=1, unique=True),
        "enum": st.lists(VALUES, min_size=1, max_size=3),
        "minimum": st.integers(-2, 2),
        "maximum": st.integers(-2, 2),
        "title": st.just("Title"),
    },
)


@given(VALUES, SCHEMAS)
def test_the_quick_path_agrees_with_jsonschema(value, schema):
    valid = jsonschema.Draft202012Validator(schema).is_valid(value)
    assert (params.fault(value, schema) is None) == valid


@pytest.mark.parametrize(
    ("conf", "field", "words"),
    [
        ({"size": 1}, "day", "has no default"),
        ({"day": "2024-13-01"}, "day", "is not a 'date'"),
        ({"day": "2024-01-01", "size": -1}, "size", "less than the minimum"),
    ],
)
def test_a_bad_conf_names_its_field(home, conf, field, words):
    declared = {
        "size": ParamSpec(default="1", schema='{"type": "integer", "minimum": 0}'),
        "day": ParamSpec(schema='{"type": "string", "format": "date"}'),
    }
    with pytest.raises(Invalid, match=words) as caught:
        params.validate(declared, conf)
    assert caught.value.field == field


def test_a_schema_is_checked_and_may_not_refer_outside_itself():
    assert "schema is not valid" in params.fault(1, {"type": "int"})
    assert "outside it" in params.fault(1, {"$ref": "urn:elsewhere"})


def test_setting_a_copy_checks_the_value_and_spares_the_original():
    original = ParamsDict({"n": Param(1, type="integer")})
    twin = original.copy()
    twin["n"] = 2
    assert (original["n"], twin["n"]) == (1, 2)
    with pytest.raises(ParamValidationError, match="param 'n'"):
        twin["n"] = "two"


def test_conf_beats_task_beats_dag(files):
    dag = files.dag("""
        with DAG("d", params={"a": "dag", "b": "dag", "c": "dag", "when": datetime(2024, 1, 1)}):
            E("t", params={"b": "task", "c": "task"})
    """)
    found = process_params(dag, dag.tasks[0], {"c": "conf"})
    assert [found[name] for name in "abc"] == ["dag", "task", "conf"]
    assert found["when"].year == 2024


def test_only_a_tasks_own_params_are_stored_with_it(files):
    spec = files.spec(
        "with DAG('d', params={'a': 1, 'when': datetime.min}): E('t', params={'b': 2})"
    )
    assert (list(spec.params), list(spec.tasks[0].params)) == (["a"], ["b"])


def test_an_unscheduled_dag_may_require_params(files):
    parsed = files.brief("""
        required = {"a": Param(type="string"), "b": Param(None, type="string")}
        d = DAG("d", params=required | {"c": Param(5, type="string")})
    """)
    assert parsed.error is None
    assert [warning.count("param 'c'") for warning in parsed.warnings] == [1]
