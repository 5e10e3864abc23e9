"""What would come out differently if a file's Airflow version had been guessed wrongly."""

from __future__ import annotations

import re
from collections.abc import Collection

from flowctl.config.stated_version import FILE_NAME, SETTING
from flowctl.rules.dialects import evidence
from flowctl.spec.airflow_version import Choice, major

_DATE = r"(?:(?:next_|prev_)?execution_date|logical_date|data_interval_(?:start|end))"
_DATE_IN_CODE = rf"""(?:{_DATE}|\w+\[['"]{_DATE}['"]\])"""
_PRINTED_DATE = re.compile(
    rf"""\{{\{{-?\s*{_DATE}\s*(?:[-+][^|}}]*)?\}}\}}
    | (?:str|\.format)\({_DATE_IN_CODE}\) | \{{{_DATE_IN_CODE}\}}""",
    re.VERBOSE,
)
_CHANGED_IN_2 = {
    "how a date prints": _PRINTED_DATE,
    "what a date's format() takes": re.compile(r"_date\b.*\.format\(\s*\\?['\"][^'\"]*%"),
    "the numbers of day_of_week": re.compile(r"_date\b.*\.day_of_week"),
    "what xcom_pull gives for several tasks": re.compile(
        r"xcom_pull\(\s*(?:task_ids\s*=\s*)?[\[(]"
    ),
    "what exit code 99 means": re.compile(r"\bexit 99\b"),
    "what soft_fail skips": re.compile(r"\bsoft_fail\s*=\s*True"),
    "how one_success ends after failures": re.compile(r"(?i)\b(?<!_)one_success"),
}
_CHANGED_IN_3 = {
    "what xcom_pull gives": re.compile(
        r"xcom_pull\(\s*(?:\)|key\s*=[^,]*\)|(?:task_ids\s*=\s*)?\[)"
    ),
}


def doubt(choice: Choice, source: str, of_schedules: Collection[str]) -> str:
    """Empty if nothing is at stake. `of_schedules` is what 2 and 3 would schedule differently."""
    if choice.basis == "assumed" and (stakes := [*of_schedules, *_found(_CHANGED_IN_3, source)]):
        return _sentence(f"It may be for Airflow {5 - major(choice.version)}", stakes, "2 or 3")
    if choice.version != 2 or choice.basis not in ("assumed", "shown"):
        return ""
    looks_old = evidence.is_airflow_1(source.encode()) or "provide_context" in source
    if looks_old and not evidence.NOT_IN_AIRFLOW_1.search(source):
        stakes = _found(_CHANGED_IN_2, source)
        return _sentence("It may be for Airflow 1.10", stakes, "1.10 or 2") if stakes else ""
    if _PRINTED_DATE.search(source):
        stakes = ["how a date prints"]
        return _sentence(
            "It may be for an Airflow before 2.8.1", stakes, "your release, such as 2.5,"
        )
    return ""


def _found(patterns: dict[str, re.Pattern[str]], source: str) -> list[str]:
    return [what for what, pattern in patterns.items() if pattern.search(source)]


def _sentence(suspicion: str, stakes: list[str], versions: str) -> str:
    return (
        f"{suspicion}, which changes {' and '.join(stakes)}. "
        f"Write {versions} in {FILE_NAME} in its folder, or set {SETTING}."
    )
