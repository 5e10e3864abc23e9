"""Styles and scripts, under an address that changes with them, so browsers keep them for ever."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path

from flask import Blueprint, Response, abort, url_for

from flowctl.www import access
from flowctl.www.drawing import icons

blueprint = access.public(Blueprint("static_files", __name__))

_FOLDER = Path(__file__).parents[1] / "static"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@functools.cache
def _files() -> dict[str, bytes]:
    styles = [path.read_bytes() for path in sorted(_FOLDER.glob("css/*.css"))]
    files = {
        path.name: path.read_bytes() for path in (*_FOLDER.glob("js/*.js"), *_FOLDER.glob("*.svg"))
    }
    return files | {"flowctl.css": b"\n".join([*styles, icons.stylesheet().encode()])}


@functools.cache
def _edition() -> str:
    return hashlib.sha256(b"".join(data for _, data in sorted(_files().items()))).hexdigest()[:10]


def address(name: str) -> str:
    return url_for("static_files.file", edition=_edition(), name=name)


@blueprint.get("/static/<edition>/<name>")
def file(edition: str, name: str) -> Response:
    if name not in _files():
        abort(404)
    response = Response(_files()[name], mimetype=_TYPES[Path(name).suffix])
    if edition == _edition():
        response.headers["Cache-Control"] = "public, max-age=31536000, immutable"
    return response


@blueprint.get("/favicon.ico")
def favicon() -> Response:
    return file("", "logo.svg")
