"""The viewer's time zone and theme. They are cookies, as they belong to a screen, not a login."""

from __future__ import annotations

import functools
import zoneinfo
from datetime import timedelta

from flask import Response, g, request

from flowctl.actions.why import Why
from flowctl.config import settings
from flowctl.models.queries.reader import Reader

THEMES = ("system", "light", "dark")
ZONE_COOKIE = "flowctl_zone"
THEME_COOKIE = "flowctl_theme"


@functools.cache
def zones() -> frozenset[str]:
    return frozenset(zoneinfo.available_timezones())


def zone() -> zoneinfo.ZoneInfo:
    if "zone" not in g:
        names = request.cookies.get(ZONE_COOKIE), settings.current().get("core", "default_timezone")
        g.zone = zoneinfo.ZoneInfo(next((name for name in names if name in zones()), None) or "UTC")
    found: zoneinfo.ZoneInfo = g.zone
    return found


def why(reader: Reader) -> Why:
    return Why(reader, zone())


def theme() -> str:
    chosen = request.cookies.get(THEME_COOKIE, "")
    return chosen if chosen in THEMES else THEMES[0]


def remember(response: Response, cookie: str, value: str) -> None:
    path = request.script_root or "/"
    response.set_cookie(
        cookie, value, timedelta(days=365), path=path, httponly=True, samesite="Lax"
    )
