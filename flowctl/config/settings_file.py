"""Reads `flowctl.cfg`, and spells values for it."""

from __future__ import annotations

import configparser
import re
from pathlib import Path

from flowctl.config.options import Option
from flowctl.spec.errors import Invalid


def read(file: Path) -> dict[tuple[str, str], str]:
    """Each value as it is written. Only a file that is not there at all counts as empty."""
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(file.read_text(encoding="utf-8-sig"), str(file))
    except FileNotFoundError:
        if file.is_symlink():
            raise Invalid(f"{file} is a link to {file.readlink()}, which is not there.") from None
    except OSError as error:
        raise Invalid(f"The settings in {file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Invalid(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except configparser.ParsingError as error:  # its own text would quote the line's secrets
        line = getattr(error, "lineno", None) or error.errors[0][0]
        raise Invalid(f"{file}:{line}: expected `key = value` in a [section].") from None
    except configparser.Error as error:
        raise Invalid(str(error)) from None
    return {
        (section.strip(), key): value
        for section in parser.sections()
        for key, value in parser.items(section)
    }


def meaning(text: str, option: Option | None) -> str:
    """Without the quotes, or the comment after it, that people write from habit.

    As in Airflow, `%%` is one `%`. A lone `%`, which Airflow refuses, stands for itself.
    """
    text = text.replace("%%", "%")
    if option is None:
        return text
    if quoted := re.fullmatch(r"""(["'])(.*?)\1(\s+[#;].*)?""", text):
        return quoted[2]
    return text if option.secret else re.sub(r"\s+[#;].*", "", text)  # a password may hold " #"


def spelling(value: str, option: Option | None) -> str:
    """The text whose `meaning` is this value."""
    text = value.replace("%", "%%") if "%%" in value else value
    quote = "'" if '"' in text else '"'
    is_plain = option is None or meaning(text.strip(), option) == value
    return text if is_plain else f"{quote}{text}{quote}"
