import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowctl.rules.connections import parse, to_uri
from flowctl.spec.errors import Invalid
from flowctl.spec.records import ConnectionInfo


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "postgresql://some%40one:p%2Fq@db:5433/shop?sslmode=require",
            ("postgres", "some@one", "p/q", "db", 5433, "shop", '{"sslmode": "require"}'),
        ),
        ("google-cloud-platform://", ("google_cloud_platform", None, None, "", None, "", None)),
        ("http://https://u:p@api:8443", ("http", "u", "p", "https://api", 8443, "", None)),
        ("sqlite://%2FData%2Fa.db", ("sqlite", None, None, "/Data/a.db", None, "", None)),
        ("aws://?url=http://x", ("aws", None, None, "", None, "", '{"url": "http://x"}')),
        ("redis://[::1]:6379/0\r\n", ("redis", None, None, "::1", 6379, "0", None)),
        (
            ' {"conn_type": "my-type", "port": "12", "password": 1234, "extra": {"a": 1}}',
            ("my_type", None, "1234", None, 12, None, '{"a": 1}'),
        ),
    ],
)
def test_parse(text, expected):
    c = parse("id", text)
    assert (c.conn_type, c.login, c.password, c.host, c.port, c.schema, c.extra) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("postgres://app:hunter2/x@db", "Percent-encode"),
        ('{"password": "hunter2"', "not valid JSON"),
        ('{"pasword": "hunter2"}', "Did you mean 'password'"),
        ('{"port": "hunter2"}', "0 to 65535"),
        ("host=db password=hunter2", "must be JSON, or a URI"),
    ],
)
def test_an_error_names_the_fault_and_not_the_secret(text, message):
    with pytest.raises(Invalid, match=message) as raised:
        parse("id", text)
    assert "hunter2" not in str(raised.value)


TEXT = st.text(st.characters(codec="utf-8"), min_size=1, max_size=6)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    login=TEXT,
    password=TEXT,
    host=st.sampled_from(["db", "https://api", "/Run/socket", "::1"]),
    port=st.none() | st.integers(1, 65535),
    schema=TEXT,
    extra=st.dictionaries(
        TEXT | st.just("__extra__"), TEXT | st.integers(), min_size=1, max_size=2
    ),
)
def test_a_uri_loses_nothing(extra, **parts):
    info = ConnectionInfo(conn_id="id", conn_type="a_b", extra=json.dumps(extra), **parts)
    assert parse("id", to_uri(info)) == info
