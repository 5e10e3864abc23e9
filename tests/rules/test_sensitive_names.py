"""Which names and settings are secret, and how a stored value keeps its secrets known."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowctl.rules.masking import Masker, is_sensitive, secrets_at
from flowctl.rules.setting_secrets import standing_secrets
from tests.cli.support import run_command
from tests.support.site import environment

# As Airflow 3.4.1 answers.
HIDDEN = """webhook_url slackWebhookURL DSN sentry.dsn connection_string ConnectionString proxy
    https_proxy proxies privateKey SSHPrivateKey bearer X-Auth-Header serviceKey api.key AccessKey
    certificate extra__azure__credential KubeConfig oauth routing-key keyfileDict PassWord"""
SHOWN = "kube_config_path credential_config_file oauth_scopes certificates key host webhook"


def test_names_are_judged_as_airflow_judges_them():
    assert [
        name for name in [*HIDDEN.split(), " keytab ", "api key"] if not is_sensitive(name)
    ] == []
    assert [name for name in SHOWN.split() if is_sensitive(name)] == []
    with environment({"FLOWCTL__CORE__SENSITIVE_VAR_CONN_NAMES": "pin_code, my.salt,"}):
        assert all(map(is_sensitive, ["cardPinCode", "MY.SALT"])) and not is_sensitive("pin")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AIRFLOW__CORE__FERNET_KEY", "newer-key, hunter22"),
        ("AIRFLOW__CORE__SQL_ALCHEMY_CONN", "postgresql://u:hunter22@127.0.0.1/db"),
        ("AIRFLOW__CELERY__RESULT_BACKEND", "db+postgresql://u:hunter%322@127.0.0.1/db"),
        ("AIRFLOW__CELERY__BROKER_URL", "redis://:other@127.0.0.1;redis://:hunter22@127.0.0.1"),
        ("AIRFLOW__API_AUTH__JWT_SECRET", "hunter22"),
        ("AIRFLOW__SECRETS__BACKEND_KWARG__ROLE", "hunter22"),
        ("AIRFLOW__LOGGING__REMOTE_TASK_HANDLER_KWARGS", '{"token": "hunter22"}'),
        ("FLOWCTL__ACME__SIGNING_KEY", "hunter22"),
        ("FLOWCTL__ACME__ODBC", "Server=here;PWD=hunter22;"),
        ("FLOWCTL__SMTP__SMTP_PASSWORD", "hunter22"),
        ("FLOWCTL__WEBSERVER__BASE_URL", "http://u:hunter22@127.0.0.1"),
        ("AIRFLOW_VAR_KEYTAB", "hunter22"),
    ],
)
def test_a_secret_in_any_setting_is_masked(home, name, value):
    with environment({name: value}):
        assert Masker.of(standing_secrets()).text("is hunter22") == "is ***"
        assert "hunter" not in run_command("config list").stdout


def test_the_settings_file_counts_and_switches_do_not(home):
    (home / "flowctl.cfg").write_text("[acme]\napi_token = hunter22\nuse_proxy = False\n")
    with environment({"AIRFLOW__WEBSERVER__ENABLE_PROXY_FIX": "True"}):
        assert Masker.of(standing_secrets()).text("hunter22 True False") == "*** True False"


@given(st.text(min_size=4), st.text(), st.booleans())
def test_spans_hide_what_knowing_the_secret_would(secret, around, ascii_only):
    text = json.dumps({"a": [around + secret, repr(secret)]}, ensure_ascii=ascii_only)
    masker = Masker.of([secret])
    later = Masker.of(secrets_at(text, masker.spans(text)))
    assert later.text(secret) == masker.text(secret) == "***"
