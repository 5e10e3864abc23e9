"""HTTP requests to the server that a connection names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from flowctl.authoring.exceptions import AirflowException, AirflowNotFoundException
from flowctl.authoring.secrets import hiding
from flowctl.authoring.secrets.hook import BaseHook

if TYPE_CHECKING:
    import requests

DEFAULT_TIMEOUT = 60.0

# These keys of a connection's extra are options of the request. The others are headers.
_OPTIONS = ("allow_redirects", "cert", "check_response", "proxies", "stream", "timeout", "verify")
_SWITCHES = {"true": True, "false": False}
_BODY_IN_ERROR = 500


class HttpError(AirflowException):
    """The server answered with a status of 400 or more."""

    def __init__(self, response: requests.Response) -> None:
        address = response.url.partition("?")[0]  # a query may hold a key
        super().__init__(f"{response.status_code}:{response.reason} from {address}")
        self.response = response


def _option(name: str, value: Any) -> Any:
    """In a connection's URI, every option is text."""
    if not isinstance(value, str):
        return value
    return float(value) if name == "timeout" else _SWITCHES.get(value.lower(), value)


class HttpHook(BaseHook):
    """Makes HTTP requests.

    The connection gives the base URL, the login and standing headers. TLS is verified.
    """

    conn_name_attr = "http_conn_id"
    default_conn_name = "http_default"
    conn_type = "http"
    hook_name = "HTTP"

    def __init__(
        self,
        method: str = "POST",
        http_conn_id: str | None = default_conn_name,
        auth_type: Callable[..., Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.method = method.upper()
        self.http_conn_id = http_conn_id
        self.auth_type = auth_type
        self.base_url = ""
        self._options: dict[str, Any] = {}

    def get_conn(self, headers: Mapping[str, str] | None = None) -> requests.Session:
        import requests

        session = requests.Session()
        private = dict(headers or {})
        if self.http_conn_id:
            private = self._use_connection(session, self.http_conn_id) | private
        session.headers.update(private)
        rebuild_auth: Callable[..., None] = session.rebuild_auth
        is_elsewhere: Callable[..., bool] = session.should_strip_auth

        def keep_headers_home(request: requests.PreparedRequest, response: Any) -> None:
            """Requests drops only Authorization at another host, but any header may be a key."""
            if is_elsewhere(response.request.url, request.url):
                for name in private:
                    request.headers.pop(name, None)
            rebuild_auth(request, response)

        vars(session)["rebuild_auth"] = keep_headers_home
        return session

    def _use_connection(self, session: requests.Session, conn_id: str) -> dict[str, str]:
        """Take the address, login and options from the connection, and return its headers."""
        found = self.get_connection(conn_id)
        host, path = found.host or "", found.schema or ""
        scheme = "https" if found.conn_type == "https" else "http"
        if path.lower() in ("http", "https"):  # Airflow keeps the scheme where a URI has its path
            scheme, path = path.lower(), ""
        address = urlsplit(host if "://" in host else f"{scheme}://{host}")
        if found.port and not address.port:
            address = address._replace(netloc=f"{address.netloc}:{found.port}")
        self.base_url = _joined(address.geturl(), path) if host else ""
        if found.login or found.password:
            login = found.login or "", found.password or ""
            session.auth = self.auth_type(*login) if self.auth_type else login
        extra = found.extra_dejson
        self._options = {name: _option(name, extra[name]) for name in _OPTIONS if name in extra}
        return {name: str(value) for name, value in extra.items() if name not in _OPTIONS}

    def _session(self, endpoint: str, headers: Mapping[str, str] | None) -> requests.Session:
        try:
            return self.get_conn(headers)
        except AirflowNotFoundException:
            if self.http_conn_id != self.default_conn_name or "://" not in endpoint:
                raise
            self.http_conn_id = None  # a whole URL needs no connection
            return self.get_conn(headers)

    def url_from_endpoint(self, endpoint: str | None) -> str:
        """An endpoint is always under the base URL, so the login never goes anywhere else."""
        return _joined(self.base_url, endpoint or "") if self.base_url else endpoint or ""

    def run(
        self,
        endpoint: str | None = None,
        data: Any = None,
        headers: Mapping[str, str] | None = None,
        extra_options: Mapping[str, Any] | None = None,
        **request_kwargs: Any,
    ) -> requests.Response:
        """`data` is the query of a GET or HEAD, and the body of anything else."""
        if data is not None:
            if self.method in ("GET", "HEAD"):
                request_kwargs["params"] = data
            else:
                request_kwargs["data"] = data.encode() if isinstance(data, str) else data
        with self._session(endpoint or "", headers) as session:
            options = {"timeout": DEFAULT_TIMEOUT, **self._options, **(extra_options or {})}
            is_checked = options.pop("check_response", True)
            url = self.url_from_endpoint(endpoint)
            self.log.info("%s %s", self.method, url.partition("?")[0])
            response = session.request(self.method, url, **options | request_kwargs)
        if "charset" not in response.headers.get("Content-Type", "").lower():
            response.encoding = "utf-8-sig"  # Requests would take text/* for Latin-1
        if is_checked:
            self.check_response(response)
        return response

    def check_response(self, response: requests.Response) -> None:
        if not response.ok:
            body = hiding.redact(
                response.text[: 100 * _BODY_IN_ERROR]
            )  # before a cut can split one
            self.log.info("Status %d: %s", response.status_code, body[:_BODY_IN_ERROR])
            raise HttpError(response)

    def test_connection(self) -> tuple[bool, str]:
        try:
            response = HttpHook("GET", self.http_conn_id, self.auth_type).run()
        except Exception as error:
            return False, str(error)
        return True, f"The server answered {response.status_code}."


def _joined(base: str, path: str) -> str:
    return f"{base.rstrip('/')}/{path.lstrip('/')}" if path else base
