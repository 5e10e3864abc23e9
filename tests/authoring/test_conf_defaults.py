"""What `conf` answers for settings that nobody has set."""

import pytest

from flowctl.authoring import airflow_defaults, providers, scope
from flowctl.authoring.configuration import conf
from flowctl.authoring.exceptions import AirflowConfigException
from flowctl.rules.dialects import versions
from tests.support.site import environment


@pytest.fixture
def provider(monkeypatch):
    options = {
        "retries": {"default": "3"},
        "folder": {"default": "{AIRFLOW_HOME}/acme"},
        "headers": {"default": '{{"a": "100%%"}}'},
        "token": {"default": None},
    }
    info = providers.Provider("1.0", {"config": {"providers.acme": {"options": options}}})
    monkeypatch.setattr(providers, "installed", lambda: {"acme": info})
    airflow_defaults._providers.cache_clear()
    yield
    airflow_defaults._providers.cache_clear()


def test_a_providers_defaults_stand_below_what_is_set_and_above_a_fallback(home, provider):
    assert conf.getint("providers.acme", "retries", fallback=9) == 3
    assert conf.get("providers.acme", "folder") == f"{home}/acme"
    assert conf.getjson("providers.acme", "headers") == {"a": "100%"}
    assert conf.options("providers.acme") == ["folder", "headers", "retries"]
    with pytest.raises(AirflowConfigException):
        conf.get("providers.acme", "token")
    with environment({"AIRFLOW__PROVIDERS_ACME__RETRIES": "5"}):
        assert conf.getint("providers.acme", "retries") == 5


def test_airflows_own_defaults(home):
    assert conf.getint("kubernetes_executor", "tcp_keep_idle") == 120
    assert conf.get("kubernetes", "namespace") == "default"
    assert conf.get("webserver", "dag_orientation") == "LR"


@pytest.mark.parametrize(("version", "catchup"), [(2, True), (3, False)])
def test_catchup_by_default_follows_the_files_version(home, version, catchup):
    with scope.keeping_dialect():
        scope.use_dialect(versions.dialect(version))
        assert conf.getboolean("scheduler", "catchup_by_default") is catchup
        with environment({"AIRFLOW__SCHEDULER__CATCHUP_BY_DEFAULT": str(not catchup)}):
            assert conf.getboolean("scheduler", "catchup_by_default") is not catchup
