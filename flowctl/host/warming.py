"""Fills the caches that attempts use, once, in the process that they are all forked from."""

from __future__ import annotations

import time
from datetime import UTC, datetime

from flowctl.authoring import jinja, macros, serde, timezone


def warm() -> None:
    moment = timezone.coerce_datetime(datetime(2000, 1, 1, tzinfo=UTC))
    serde.loads(serde.dumps([moment, moment.in_timezone(timezone.default_timezone())]))
    time.gmtime(0)
    # Jinja builds its lexer, and `strptime` its tables, on first use.
    text = "{% for n in [1] %}{{ macros.ds_add(day | ds, n) }}{% endfor %}"
    jinja.render(jinja.environment(None, False), text, False, {"macros": macros, "day": moment})
