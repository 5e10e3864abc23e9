"""Finds the tabs and no-break spaces that look like YAML's layout and are not."""

from __future__ import annotations

import re
import unicodedata

import yaml

_ODD = "[\u00a0\u2000-\u200a\u202f\u3000]"
_IN_PLAIN_TEXT = re.compile(f"(?m)(?:^ *-?|:)({_ODD})|({_ODD})$")
_IN_FAULTY_LINE = re.compile(f"(?:^ *-?|[:,\"'] *)({_ODD})")


def fault(text: str) -> str | None:
    """Such a space may make the text invalid, or else turn a key and its value into one string."""
    try:
        for event in yaml.parse(text, yaml.SafeLoader):
            if isinstance(event, yaml.ScalarEvent) and not event.style:
                assert event.start_mark and event.end_mark
                start = event.start_mark.index
                if found := _IN_PLAIN_TEXT.search(text[start : event.end_mark.index]):
                    return _sentence(text.count("\n", 0, start + found.end()), found[0][-1])
    except yaml.MarkedYAMLError as error:
        return _near(text, error)
    except yaml.YAMLError:  # loading it will say so
        pass
    return None


def _near(text: str, error: yaml.MarkedYAMLError) -> str | None:
    if (mark := error.problem_mark) is None:
        return None
    if text[mark.index : mark.index + 1] == "\t":
        return _sentence(mark.line, "\t")
    # A line that fails to be a key runs on into the next, where the error then is.
    first = (
        error.context_mark.line
        if isinstance(error, yaml.scanner.ScannerError) and error.context_mark
        else mark.line - 1
    )
    for number, line in enumerate(text.split("\n")[: mark.line + 1]):
        if number >= first and (found := _IN_FAULTY_LINE.search(line)):
            return _sentence(number, found[1])
    return None


def _sentence(lines_before: int, space: str) -> str:
    kind = "a tab" if space == "\t" else f"a {unicodedata.name(space).lower()} (U+{ord(space):04X})"
    return f"line {lines_before + 1} has {kind}, where YAML takes only ordinary spaces"
