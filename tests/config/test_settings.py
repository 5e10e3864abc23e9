import pytest

from flowctl.config.settings import Settings
from flowctl.spec.errors import Invalid


def read(home, text, **environ):
    (home / "flowctl.cfg").write_bytes(text.encode())
    return Settings({"FLOWCTL_HOME": str(home)} | environ)


def test_the_environment_wins_over_the_file_and_the_file_over_the_default(tmp_path):
    config = read(
        tmp_path, "[core]\nparallelism = 4\nmax_map_length = 5", FLOWCTL__CORE__PARALLELISM="9"
    )
    found = [
        config.integer("core", key) for key in ("parallelism", "max_map_length", "max_xcom_mb")
    ]
    assert found == [9, 5, 16]


def test_a_file_from_windows_or_an_older_airflow_reads_the_same(tmp_path):
    config = read(tmp_path, "\ufeff[Core]\r\nSQL_Alchemy_Conn = mysql://a:100%@b/c\r\n")
    assert config.get("database", "sql_alchemy_conn") == "mysql://a:100%@b/c"


def test_a_wrong_value_names_where_it_came_from(tmp_path):
    with pytest.raises(
        Invalid, match=r"parallelism must be a whole number.*'many' \(from flowctl.cfg\)"
    ):
        read(tmp_path, "[core]\nparallelism = many").validate()


def test_a_misspelt_setting_gets_a_suggestion(tmp_path):
    (warning,) = read(tmp_path, "[core]\nparalelism = 4\n[my_team]\nanything = 1").validate()
    assert warning.endswith("Did you mean '[core] parallelism'?")


def test_a_broken_line_is_named_but_not_quoted(tmp_path):
    with pytest.raises(Invalid, match=r"flowctl.cfg:2: expected `key = value` in a \[section\].$"):
        read(tmp_path, "[core]\nmy secret")


@pytest.mark.parametrize("written", ['"/my dags"', "'/my dags' ; ours", "/my dags  # ours"])
def test_quotes_and_comments_are_not_part_of_a_value(tmp_path, written):
    config = read(tmp_path, f"[core]\ndags_folder = {written}\n[smtp]\nsmtp_password = a #b")
    assert (str(config.dags_folder), config.get("smtp", "smtp_password")) == ("/my dags", "a #b")


def test_a_default_that_was_read_gives_way_to_a_later_value():
    config = Settings({"FLOWCTL_HOME": "/nowhere"})
    assert config.get("core", "parallelism") == config.get("CORE", "Parallelism") == "32"
    with config.overriding({("core", "parallelism"): "3"}):
        assert config.get("core", "parallelism") == config.get("CORE", "Parallelism") == "3"
    assert config.get("core", "parallelism") == "32"


def test_a_visibility_timeout_is_reported_unless_celery_is_told_to_use_it(tmp_path):
    text = "[celery_broker_transport_options]\nvisibility_timeout = 60\n"
    [sentence] = read(tmp_path, text).unknown()
    assert sentence.startswith("flowctl.cfg: visibility_timeout changes nothing")
    assert read(tmp_path, f"{text}ack_emulation = true").unknown() == []
