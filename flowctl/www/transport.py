"""What holds for every request and reply: the path prefix, cookies, headers and compression."""

from __future__ import annotations

import gzip
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, request
from flask.sessions import SecureCookieSessionInterface
from werkzeug.exceptions import ClientDisconnected
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.wsgi import LimitedStream

from flowctl.config import settings

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_WORTH_COMPRESSING = 1024  # bytes
_MOST_DISCARDED_MB = 64


def _base_url() -> str:
    return settings.current().get("webserver", "base_url")


def path_prefix() -> str:
    return urlsplit(_base_url()).path.rstrip("/")


def behind_proxy(app: WSGIApplication) -> WSGIApplication:
    """Serves under base_url's path, whether the proxy passes that prefix on or strips it."""
    prefix = path_prefix()

    def mounted(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        root = environ.get("SCRIPT_NAME") or prefix
        path = environ.get("PATH_INFO", "")
        if f"{path}/".startswith(f"{root}/"):
            environ["PATH_INFO"] = path.removeprefix(root) or "/"
        environ["SCRIPT_NAME"] = root
        return app(environ, start)

    if settings.current().switch("webserver", "enable_proxy_fix"):
        return ProxyFix(mounted, x_for=1, x_proto=1, x_host=1, x_port=1, x_prefix=1)
    return mounted


class Sessions(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        base = urlsplit(_base_url())
        return request.is_secure or (base.scheme == "https" and request.host == base.netloc)

    def get_cookie_path(self, app: Flask) -> str:
        return request.script_root or "/"


def _discard_body() -> None:
    """A client that is still sending would see a broken connection, and not the refusal."""
    size = request.content_length or 0
    if size <= _MOST_DISCARDED_MB * 2**20:
        body = LimitedStream(request.input_stream, size)
        with suppress(ClientDisconnected):
            while body.read(2**16):
                pass


def finish(response: Response) -> Response:
    if response.status_code == 413:
        _discard_body()
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    if response.is_sequence and (response.content_length or 0) >= _WORTH_COMPRESSING:
        response.vary.add("Accept-Encoding")
        if request.accept_encodings["gzip"]:
            response.set_data(gzip.compress(response.get_data(), compresslevel=3))
            response.content_encoding = "gzip"
    return response
