import asyncio
import json

import pytest

from flowctl.authoring.configuration import Configuration, conf
from flowctl.authoring.exceptions import (
    AirflowConfigException,
    AirflowFileParseException,
    AirflowNotFoundException,
)
from flowctl.authoring.secrets import hiding
from flowctl.authoring.secrets.connection import Connection
from flowctl.authoring.secrets.hook import BaseHook
from flowctl.authoring.secrets.local_files import load_variables
from flowctl.authoring.secrets.variable import Variable

FILE_BACKEND = "flowctl.authoring.secrets.local_files.LocalFilesystemBackend"


def test_the_backend_comes_first_then_flowctls_prefix_then_airflows(configure, tmp_path, masked):
    (tmp_path / "v.env").write_bytes(b"\xef\xbb\xbfapi_token=from-file\r\n# a comment\r\n")
    (tmp_path / "c.yaml").write_text("db: {conn_type: mysql, password: pw-1, extra_dejson: {a: 1}}")
    files = {
        "variables_file_path": str(tmp_path / "v.env"),
        "connections_file_path": str(tmp_path / "c.yaml"),
    }
    configure(
        FLOWCTL__SECRETS__BACKEND=FILE_BACKEND,
        FLOWCTL__SECRETS__BACKEND_KWARGS=json.dumps(files),
        FLOWCTL_VAR_API_TOKEN="hidden",
        FLOWCTL_VAR_SIZE="",
        AIRFLOW_VAR_SIZE="hidden",
        AIRFLOW_VAR_LIMITS='{"rows": 5, "password": "pw-2"}',
    )
    assert Variable.get("api_token") == "from-file"
    assert Variable.get("size", "hidden") == ""
    assert Variable.get("limits", deserialize_json=True)["rows"] == 5
    assert BaseHook.get_connection("db").extra_dejson == {"a": 1}
    assert masked == {"from-file", "pw-1", "pw-2"}


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"FLOWCTL__SECRETS__BACKEND": "nowhere.Backend"}, "cannot load"),
        (
            {"FLOWCTL__SECRETS__BACKEND": FILE_BACKEND, "FLOWCTL__SECRETS__BACKEND_KWARGS": "{"},
            "not JSON",
        ),
    ],
)
def test_a_misconfigured_backend_is_an_error_not_a_default(configure, variables, message):
    configure(**variables)
    with pytest.raises(AirflowConfigException, match=message):
        Variable.get("size", default=1)


def test_a_broken_secrets_file_is_not_quoted(tmp_path):
    (tmp_path / "v.yaml").write_text("password: [hunter2")
    with pytest.raises(AirflowFileParseException) as raised:
        load_variables(str(tmp_path / "v.yaml"))
    assert "hunter2" not in str(raised.value)


def test_connections_from_the_environment(configure):
    configure(AIRFLOW_CONN_DB="postgres://u:pw-3@db/shop?sslmode=require")
    found = asyncio.run(BaseHook.aget_connection("db"))
    assert found.get_uri() == "postgres://u:pw-3@db/shop?sslmode=require"
    assert Connection.from_json(found.as_json(), "db") == found
    with pytest.raises(AirflowNotFoundException, match="`absent`"):
        Connection.get("absent")


def test_mask_secret_and_redact(configure, masked):
    configure(FLOWCTL__CORE__SENSITIVE_VAR_CONN_NAMES="pin")
    hiding.mask_secret(["first-one", {"card_pin": "second-one", "user": "plain"}])
    assert masked == {"first-one", "second-one"}
    value = {"a": ["is first-one"], "password": "anything", "n": 1}
    assert hiding.redact(value) == {"a": ["is ***"], "password": "***", "n": 1}


def test_conf_reads_flowctls_settings_and_other_sections(configure):
    configure(
        FLOWCTL__CORE__PARALLELISM="7",
        AIRFLOW__CORE__PARALLELISM="9",
        AIRFLOW__TEAM__RATIO="0.5",
        FLOWCTL__TEAM__ON="true",
    )
    assert conf.getint("core", "parallelism") == 7
    assert conf.getsection("team") == {"on": True, "ratio": 0.5}
    assert conf.getboolean("operators", "default_deferrable") is False
    assert conf.getfloat("team", "absent", fallback=2) == 2
    assert not conf.has_option("team", "absent")
    with pytest.raises(AirflowConfigException, match=r"\[team\] absent"):
        conf.get("team", "absent")
    with pytest.raises(AirflowConfigException, match="a whole number"):
        conf.getint("team", "ratio")


def test_templates_do_not_see_the_database_or_keys(configure):
    configure(FLOWCTL__CORE__FERNET_KEY="the-key")
    shown = Configuration(shows_secrets=False)
    assert shown.get("core", "sql_alchemy_conn") == "***"
    assert "the-key" not in str(shown.as_dict(display_sensitive=True))
