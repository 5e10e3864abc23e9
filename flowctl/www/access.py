"""The one place that decides whether a request may reach its view, page or API alike.

A route needs a login unless it is marked `public`. Unless it is marked with `requires`, reading
needs any right at all, and writing needs the right to operate DAGs. A right on DAGs is checked on
the route's `dag_id`, and the actor's scope is the DAGs on which it is held.

A write that rides on a cookie needs the CSRF token.
Airflow 2's API also takes a password, which a browser may remember and send like a cookie.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

from flask import abort, current_app, g, request, session
from flask_wtf.csrf import generate_csrf, validate_csrf
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import TooManyRequests, Unauthorized
from wtforms import ValidationError

from flowctl.actions import Actor, Database, credentials, logins, permissions, users
from flowctl.actions.credentials import Issued, Kind
from flowctl.actions.users import User
from flowctl.config import settings, sign_on
from flowctl.models.queries import dags
from flowctl.models.queries.reader import Reader
from flowctl.spec.errors import Invalid, NotFound
from flowctl.spec.rights import OPERATE_DAGS, READ_DAGS, Action, Resource, Right
from flowctl.spec.scope import NO_DAGS
from flowctl.www import polls

T = TypeVar("T")
# One right, all of several, a resource whose action follows from the method, or a function of the
# request that gives the rights. None lets anyone in, and LOGIN anyone who has logged in.
Need = Right | list[Right] | Resource | Callable[[], list[Right]] | None
LOGIN: Need = []

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
CSRF_HEADER = "X-CSRF-Token"
_NO_TOKEN = "Send `Authorization: Bearer TOKEN`, with a token from POST /auth/token."
_NO_PASSWORD = "Send a username and a password by basic auth, or `Authorization: Bearer TOKEN`."
_BASIC = WWWAuthenticate("basic", {"realm": "flowctl"})
_MARK = "needs"
_ACTIONS = {
    "POST": Action.CREATE,
    "PUT": Action.EDIT,
    "PATCH": Action.EDIT,
    "DELETE": Action.DELETE,
}
_UNMARKED = object()


def db() -> Database:
    """While a form is carried out, its first commit spends the form's key and checks its digest."""
    found: Database = g.get("guarded_db") or unguarded_db()
    return found


def unguarded_db() -> Database:
    """For a write that is not the form's change, such as counting a wrong password."""
    found: Database = current_app.extensions["database"]
    return found


def user() -> User:
    found: User = g.user
    return found


def reader() -> Reader:
    """The database as the request's user may see it. With no user, it shows no DAG."""
    if "reader" not in g:
        scope = user().rights.scope() if "user" in g else NO_DAGS
        g.reader = Reader(unguarded_db(), scope, request.environ.get(polls.ARRIVED))
        g.reader.keep_connection()
    found: Reader = g.reader
    return found


def release_reader(_: BaseException | None) -> None:
    if "reader" in g:
        g.pop("reader").release()


def is_api() -> bool:
    return request.path.startswith(("/api/", "/auth/", "/ui/"))


def is_old_api() -> bool:
    return request.path.startswith("/api/v1/")


def refuse_own(username: str, change: str) -> None:
    """So that the last admin cannot lock everyone out."""
    if users.login_of(username) == users.login_of(user().username):
        raise Invalid(f"You cannot {change} yourself. Ask another admin.")


def refuse_demoting_self(username: str, roles: Sequence[str] | None) -> None:
    if roles is not None and users.login_of(users.Role.ADMIN) not in map(users.login_of, roles):
        refuse_own(username, "demote")


def actor() -> Actor:
    """Its scope is the DAGs on which the user has the right that the route needs."""
    right = next((each for each in g.needed if each.is_per_dag), READ_DAGS)
    via, rights = "rest_api" if is_api() else "ui", user().rights
    return Actor(user().username, via, rights.scope(right), rights, user().pk)


def acting_reader() -> Reader:
    """For what a form shows: the DAGs that its action will find."""
    return reader().within(actor().scope) if "user" in g else reader()


def may(right: Right, dag_id: str | None = None) -> bool:
    """Whether the user has a right on the DAG, or with none named, on anything."""
    if "user" not in g:
        return False
    if (right, dag_id) not in (known := _known()):
        known[right, dag_id] = permissions.allows(reader(), user().rights, right, dag_id)
    return known[right, dag_id]


def allowed(right: Right, dag_ids: Collection[str]) -> set[str]:
    """The DAGs on which the user has a right. `may` then needs no query for any of them."""
    found = permissions.among(reader(), user().rights, right, dag_ids)
    _known().update({(right, dag_id): dag_id in found for dag_id in dag_ids})
    return found


def _known() -> dict[tuple[Right, str | None], bool]:
    found: dict[tuple[Right, str | None], bool] = g.setdefault("allowed", {})
    return found


def requires(need: Need) -> Callable[[T], T]:
    """Marks a view, a method of a class-based view, such a class, or a whole blueprint."""

    def mark(target: T) -> T:
        setattr(target, _MARK, need)
        return target

    return mark


def public(target: T) -> T:
    return requires(None)(target)


def operating(target: T) -> T:
    """Needs the right to operate DAGs even to read."""
    return requires(OPERATE_DAGS)(target)


def need_of(endpoint: str | None, method: str) -> Need:
    """The innermost mark holds."""
    if endpoint is None:  # only someone who has logged in learns which addresses exist
        return READ_DAGS
    view = current_app.view_functions[endpoint]
    view_class = getattr(view, "view_class", None)
    handler = getattr(view_class, "get" if method == "HEAD" else method.lower(), None)
    blueprint = current_app.blueprints.get(endpoint.rpartition(".")[0])
    for target in handler, view_class, view, blueprint:
        mark: Any = getattr(target, _MARK, _UNMARKED)
        if isinstance(mark, Resource):
            return Right(_ACTIONS.get(method, Action.READ), mark)
        if mark is not _UNMARKED:
            return mark  # type: ignore[no-any-return]
    return READ_DAGS if method in SAFE_METHODS else OPERATE_DAGS


def _check_rights(needed: Sequence[Right]) -> None:
    g.needed, who = needed, user()
    for right in needed:
        # Someone who may read no DAG yet gets empty lists.
        if not (permissions.has_any(reader(), who.rights) if right == READ_DAGS else may(right)):
            held = ", ".join(who.roles) or "none"
            limit = " This token is narrower." if who.rights.is_narrowed else ""
            abort(403, f"This needs {right}. The roles of {who.username} are: {held}.{limit}")
    # In the API, `~` stands for every DAG, which the scope then narrows.
    if needed and (dag_id := (request.view_args or {}).get("dag_id", "~")) != "~":
        if not may(READ_DAGS, dag_id):
            raise NotFound(dags.UNSEEN)
        for right in needed:
            if right.is_per_dag and not may(right, dag_id):
                raise permissions.lacking(right, dag_id)


def guard() -> None:
    needed = need_of(request.endpoint, request.method)
    writes = request.method not in SAFE_METHODS
    if needed is None:
        if writes and not is_api():
            _refuse_other_sites()
        return
    bearer = _bearer()
    secret = session.get("secret") if bearer is None else bearer
    found = secret and credentials.holder(db(), secret, bearer=bearer is not None)
    by_password = not found and bearer is None and is_old_api()
    if by_password:
        found = _password_holder()
    if not found:
        cause = "The token has expired, was revoked or is wrong." if bearer else _NO_TOKEN
        raise Unauthorized(cause, www_authenticate=WWWAuthenticate("bearer"))
    g.user = found
    assert not isinstance(needed, Resource)
    _check_rights(
        [needed] if isinstance(needed, Right) else needed() if callable(needed) else needed
    )
    if writes and bearer is None and not by_password and request.endpoint and not _is_own_logout():
        _check_csrf()


def _password_holder() -> User:
    given = request.authorization
    if not given or given.type != "basic":
        if not sign_on.of(settings.current()).takes_passwords:
            raise Unauthorized(_NO_TOKEN, www_authenticate=WWWAuthenticate("bearer"))
        raise Unauthorized(_NO_PASSWORD, www_authenticate=_BASIC)
    # Before the password is tried, so that another site cannot spend a visitor's tries either.
    if _is_from_here() is False:
        abort(403, "This request was sent from another site.")
    # A page of another site can post a form, but needs leave to post JSON.
    if request.method == "POST" and not request.is_json:
        abort(415, "With a password, send `Content-Type: application/json`.")
    with _refusing_logins(_BASIC):
        who = given.username or "", given.password or "", request.remote_addr or ""
        return logins.password_holder(db(), *who)


@contextmanager
def _refusing_logins(challenge: WWWAuthenticate | None = None) -> Iterator[None]:
    try:
        yield
    except logins.WrongPassword as error:
        raise Unauthorized(str(error), www_authenticate=challenge) from None
    except logins.TooManyLogins as error:
        raise TooManyRequests(str(error), retry_after=error.retry_after) from None


def _bearer() -> str | None:
    """Another scheme belongs to a proxy in front, and leaves the cookie to decide."""
    given = request.authorization
    return (given.token or "") if given and given.type == "bearer" else None


def _check_csrf() -> None:
    try:
        validate_csrf(request.headers.get(CSRF_HEADER) or request.form.get("csrf_token"))
    except ValidationError:
        abort(403, "The CSRF token is missing or out of date. Reload the page and try again.")


def _is_from_here() -> bool | None:
    """The browser's own word on whether one of these pages sent the request, if it gives any."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site in ("same-origin", "none")
    if request.origin is None:
        return None
    ours = request.host, urlsplit(settings.current().get("webserver", "base_url")).netloc
    return request.origin.partition("://")[2] in ours


def _is_own_logout() -> bool:
    """An older tab has the token of an earlier session, and must still be able to log out."""
    return request.endpoint == "account.logout" and bool(_is_from_here())


def _refuse_other_sites() -> None:
    """The login form has no session to tie a token to."""
    if _is_from_here() is False:
        abort(403, "This form was sent from another site.")


def log_in(username: str, password: str, kind: Kind) -> Issued:
    """Raises 401 for a wrong password, and 429 after too many."""
    with _refusing_logins():
        issued = logins.log_in(db(), username, password, request.remote_addr or "", kind)
    if kind is Kind.SESSION:
        start_session(issued)
    return issued


def start_session(issued: Issued) -> None:
    log_out()
    session.permanent = True
    # Kept, since a token signed afresh would make every page differ from the last.
    session.update(secret=issued.secret, signed_csrf=generate_csrf(), method=issued.name)


def log_out() -> None:
    """End the session or the token that this request came with."""
    if secret := _bearer() or session.get("secret"):
        credentials.log_out(db(), secret)
    session.clear()


def csrf_token() -> str:
    return str(session.get("signed_csrf", ""))
