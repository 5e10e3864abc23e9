"""Cuts a SQL script into statements, minding quotes, comments and procedure bodies."""

from __future__ import annotations

import functools
import re
from collections.abc import Container
from typing import Any, NamedTuple

from sqlparse import keywords, tokens
from sqlparse.engine import StatementSplitter
from sqlparse.lexer import Lexer

# sqlparse reads \' as a quote inside a string. Outside MySQL it ends the string, but for E'...'.
_STANDARD_STRING = (r"(?<!\b[eE])'(''|[^'])*'", tokens.String.Single)


class Statement(NamedTuple):
    parts: list[Any]

    @property
    def text(self) -> str:
        return "".join(part.value for part in self.parts).strip()

    @property
    def words(self) -> list[str]:
        """Everything but spaces, comments and semicolons."""
        return [
            part.value.upper()
            for part in self.parts
            if not (part.is_whitespace or part.ttype in tokens.Comment or part.value == ";")
        ]

    def binding(self, names: Container[str]) -> str | None:
        """The text for SQLAlchemy, in which only `:name` binds. None if it has no such mark."""

        def binds(part: Any) -> bool:
            is_mark = part.ttype is tokens.Name.Placeholder and part.value[0] == ":"
            return is_mark and part.value[1:] in names

        if not any(map(binds, self.parts)):
            return None
        return "".join(
            part.value if binds(part) else part.value.replace(":", r"\:") for part in self.parts
        ).strip()

    def unbound(self, names: Container[str]) -> list[str]:
        marks = (part.value for part in self.parts if part.ttype is tokens.Name.Placeholder)
        return [mark for mark in marks if re.match(":[^\\W\\d]", mark) and mark[1:] not in names]

    def has_marks(self) -> bool:
        """Whether it takes parameters. `$1` is not one: it belongs to a function's body."""
        marks = (part for part in self.parts if part.ttype is tokens.Name.Placeholder)
        return any(mark.value[0] != "$" for mark in marks)


@functools.cache
def _lexer(backslash_escapes: bool) -> Any:
    lexer: Any = Lexer()
    lexer.default_initialization()
    if not backslash_escapes:
        lexer.set_SQL_REGEX([_STANDARD_STRING, *keywords.SQL_REGEX])
    return lexer


def statements(script: str, backslash_escapes: bool) -> list[Statement]:
    splitter: Any = StatementSplitter
    stream = _lexer(backslash_escapes).get_tokens(script.removeprefix("\ufeff"))
    found = (Statement(list(each.flatten())) for each in splitter().process(stream))
    # MySQL runs what is inside /*! ... */.
    return [each for each in found if each.words or "/*!" in each.text]
