"""Answers the processes that user code starts. `config.channel` is their end.

A child gets what its task would: the secrets backend and the environment are asked here, and the
rest goes over the task's own link, so it is masked and fenced in the same way. The socket and its
thread are made only when a first process is started.
"""

from __future__ import annotations

import _posixsubprocess
import _thread
import functools
import json
import os
import resource
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from flowctl.authoring import link
from flowctl.authoring.exceptions import AirflowNotFoundException
from flowctl.authoring.runtime.context import running_dialect
from flowctl.authoring.secrets import hiding, variable
from flowctl.authoring.secrets.connection import Connection
from flowctl.config import channel, overlay, own_command, settings, withheld
from flowctl.config.airflow_variables import from_environment
from flowctl.spec import requests
from flowctl.spec.records import ConnectionInfo

_STARTERS: dict[object, tuple[str, ...]] = {
    subprocess.Popen: ("__init__",),
    _posixsubprocess: ("fork_exec",),  # for multiprocessing
    os: ("system", "posix_spawn", "posix_spawnp"),
}
_REQUESTS = {kind.__name__: kind for kind in requests.Request.__subclasses__()}
_CREDENTIALS = struct.Struct("3i")

_name: str | None = None  # set while this process answers
_listener: socket.socket | None = None
_opening = _thread.allocate_lock()


@functools.cache
def watch() -> None:
    """Have each way of starting a process open the socket first.

    An audit hook would see the same, but would slow all other code of every task.
    """

    def opening(start: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(start)
        def open_and_start(*args: Any, **kwargs: Any) -> Any:
            _open()
            if (env := kwargs.get("env")) is not None and _names_airflow(args[1:2], kwargs):
                kwargs["env"] = {**env, **own_command.variables(env)}
            return start(*args, **kwargs)

        return open_and_start

    for owner, names in _STARTERS.items():
        for name in names:
            setattr(owner, name, opening(getattr(owner, name)))
    os.register_at_fork(before=_open, after_in_child=_leave_to_parent)


def _names_airflow(given: object, keywords: Mapping[str, object]) -> bool:
    """Any other command keeps exactly the environment that it was given."""
    return "airflow" in str(keywords.get("args", given))


def serve() -> None:
    """Answer children from now on."""
    global _name
    if not _name:
        _name = channel.name_for(os.getenv(channel.VARIABLE) or channel.new_name(), os.getpid())
        os.environ[channel.VARIABLE] = _name


@contextmanager
def served(*, at_once: bool = False) -> Iterator[None]:
    """Answer children during the block. A process that does not `watch` opens `at_once`."""
    if _name:
        yield
        return
    before = {channel.VARIABLE: os.environ.get(channel.VARIABLE)}
    serve()
    if at_once:
        command = own_command.variables(os.environ)  # a host was started with these
        before |= {name: os.environ.get(name) for name in command}
        os.environ.update(command)
        _open()
    try:
        yield
    finally:
        if _listener:
            with suppress(OSError):
                _listener.shutdown(socket.SHUT_RDWR)  # ends the thread
        _leave_to_parent()
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


def never_had_any() -> bool:
    """For a fork that adopts orphans: whether nothing of it can outlive its one thread."""
    if sys.platform != "linux" or _listener or _thread._count():
        return False
    try:  # compiled code starts processes unseen
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return not resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return False


def _leave_to_parent() -> None:
    global _name, _listener
    if _listener:
        _listener.close()
    _name = _listener = None


def _open() -> None:
    global _listener
    if _name is None or _listener:
        return
    with _opening, suppress(OSError, RuntimeError):  # a child that asks is told that it cannot
        if not _listener:
            listener = socket.socket(socket.AF_UNIX)
            listener.settimeout(None)
            listener.bind(channel.address(_name))
            listener.listen(socket.SOMAXCONN)
            # Unknown to `threading`, so that the task does not count it or wait for it.
            _thread.start_new_thread(_accept, (listener,))
            _listener = listener


def _accept(listener: socket.socket) -> None:
    with suppress(OSError):
        while True:
            _thread.start_new_thread(_answer_peer, (listener.accept()[0],))


def _is_ours(peer: socket.socket) -> bool:
    if sys.platform != "linux":
        return True  # the socket is a file there, which only its owner can write
    credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return _CREDENTIALS.unpack(credentials)[1] in (0, os.geteuid())


def _answer_peer(peer: socket.socket) -> None:
    peer.settimeout(None)
    with peer, peer.makefile("rb") as file, suppress(OSError):
        if not _is_ours(peer):
            return
        try:
            answer = json.dumps({"value": _answer(**json.loads(file.readline()))})
        except Exception as error:
            answer = json.dumps({"error": type(error).__name__, "text": str(error)})
        peer.sendall(f"{answer}\n".encode())


def _answer(kind: str, fields: dict[str, Any], environ: Mapping[str, str]) -> object:
    match kind:
        case "GetVariable":
            return _variable(fields["key"], environ)
        case "GetConnection":
            return msgspec.to_builtins(_connection(fields["conn_id"], environ))
        case "GetUri":
            return Connection(**fields).get_uri()
        case "GetSettings":
            return withheld.for_user_code() | {"FLOWCTL_HOME": str(settings.current().home)}
        case "GetDagFile":
            return getattr(sys.modules.get(fields["module"]), "__file__", None)
        case "GetOverlay":
            return overlay.state()
        case "GetAirflowVersion":
            return running_dialect().version
    return msgspec.to_builtins(link.ask(msgspec.convert(fields, _REQUESTS[kind])))


def _set_for_child(kind: str, name: str, environ: Mapping[str, str]) -> str | None:
    """A value that is in the child's environment and not in the task's."""
    text = from_environment(kind, name, environ)
    return None if text == from_environment(kind, name) else text


def _variable(key: str, environ: Mapping[str, str]) -> object:
    if (text := _set_for_child("VAR", key, environ)) is None:
        return variable.find(key)
    hiding.mask_sensitive(text, key)
    return text


def _connection(conn_id: str, environ: Mapping[str, str]) -> ConnectionInfo | None:
    if text := _set_for_child("CONN", conn_id, environ):
        return Connection.from_text(conn_id, text)._info()
    try:
        return Connection.get(conn_id)._info()
    except AirflowNotFoundException:
        return None
