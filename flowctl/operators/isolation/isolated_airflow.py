"""Variables and Connections for an interpreter that cannot import flowctl.

Where it has Airflow, Airflow's own classes are made to ask the task. Where it has not, the usual
import names give small stand-ins. It is copied with `isolated_main`, and keeps to Python 3.7.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import json
import sys
import types
from collections.abc import Callable
from typing import Any

_REQUIRED: Any = object()

ask: Callable[..., Any]  # `config.channel.ask`, which `install` is given


class AirflowException(Exception):
    pass


class AirflowNotFoundException(AirflowException):
    pass


class Variable:
    @staticmethod
    def get(
        key: str,
        default_var: Any = _REQUIRED,
        deserialize_json: bool = False,
        *,
        default: Any = _REQUIRED,
    ) -> Any:
        value = ask("GetVariable", key=str(key))
        if value is not None:
            return json.loads(value) if deserialize_json and isinstance(value, str) else value
        fallback = default_var if default is _REQUIRED else default
        if fallback is _REQUIRED:
            raise KeyError(f"Variable {key} does not exist")
        return fallback

    @staticmethod
    def set(
        key: str, value: Any, description: str | None = None, serialize_json: bool = False
    ) -> None:
        text = json.dumps(value, indent=2) if serialize_json else str(value)
        ask("SetVariable", key=str(key), value=text, description=description)

    @staticmethod
    def update(key: str, value: Any, serialize_json: bool = False) -> None:
        Variable.get(key)
        Variable.set(key, value, serialize_json=serialize_json)

    @staticmethod
    def setdefault(
        key: str, default: Any, description: str | None = None, deserialize_json: bool = False
    ) -> Any:
        found = Variable.get(key, None, deserialize_json)
        if found is None:
            Variable.set(key, default, description, deserialize_json)
        return default if found is None else found

    @staticmethod
    def delete(key: str) -> None:
        ask("SetVariable", key=str(key), value=None)

    @staticmethod
    def keys(prefix: str | None = None) -> Any:
        return ask("ListVariables", prefix=prefix or "")


def _connection(make: Callable[..., Any], conn_id: str) -> Any:
    fields = ask("GetConnection", conn_id=str(conn_id))
    if fields is None:
        errors = importlib.import_module("airflow.exceptions")
        raise errors.AirflowNotFoundException(f"The conn_id `{conn_id}` isn't defined")
    return make(**fields)


class Connection(types.SimpleNamespace):
    conn_id = conn_type = description = host = login = password = schema = port = extra = None

    get: Any = classmethod(_connection)
    get_connection_from_secrets: Any = classmethod(_connection)

    @property
    def extra_dejson(self) -> Any:
        return json.loads(self.extra or "{}")

    def get_uri(self) -> Any:
        return ask("GetUri", **vars(self))

    def get_password(self) -> str | None:
        return self.password

    def get_extra(self) -> str | None:
        return self.extra

    def __repr__(self) -> str:
        return self.conn_id or ""


class BaseHook:
    get_connection = staticmethod(Connection.get)


_HOOKS = "airflow.hooks.base airflow.hooks.base_hook airflow.sdk.bases.hook"
_VARIABLES = "airflow.models.variable airflow.sdk.definitions.variable"
_CONNECTIONS = "airflow.models.connection airflow.sdk.definitions.connection"
_MODULES_OF = {
    Variable: f"flowctl airflow.sdk airflow.models {_VARIABLES}",
    Connection: f"flowctl airflow.sdk airflow.models {_CONNECTIONS}",
    BaseHook: f"flowctl airflow.sdk {_HOOKS}",
    AirflowException: "airflow airflow.exceptions airflow.sdk.exceptions",
    AirflowNotFoundException: "airflow.exceptions airflow.sdk.exceptions",
}


def _stand_in(name: str) -> types.ModuleType:
    if name not in sys.modules:
        module = sys.modules[name] = types.ModuleType(name)
        module.__path__ = []
        module.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(_stand_in(parent), child, module)
    return sys.modules[name]


def _redirect(module: Any) -> None:
    """Have the class in one of Airflow's modules ask the task, and not a database of its own."""
    if module.__name__ in _VARIABLES.split():
        for name, method in vars(Variable).items():
            if isinstance(method, staticmethod):
                setattr(module.Variable, name, method)
    elif module.__name__ in _CONNECTIONS.split():
        module.Connection.get = classmethod(_connection)
        module.Connection.get_connection_from_secrets = classmethod(_connection)
    elif module.__name__ == "airflow.secrets" and hasattr(module, "get_connections"):  # 1.10
        module.get_connections = lambda conn_id: [
            importlib.import_module("airflow.models").Connection.get(conn_id)
        ]


class _Redirecting(importlib.machinery.SourceFileLoader):
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in f"{_VARIABLES} {_CONNECTIONS} airflow.secrets".split():
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: types.ModuleType) -> None:
        super().exec_module(module)
        _redirect(module)


def install(asking: Callable[..., Any], *, redirect: bool, stand_in_for: list[str]) -> None:
    """`redirect` is for a real Airflow, and `stand_in_for` names the packages that are lacking."""
    global ask
    ask = asking
    if redirect:
        sys.meta_path.insert(0, _Redirecting)
    for kind, names in _MODULES_OF.items():
        for name in names.split():
            if name.partition(".")[0] in stand_in_for:
                setattr(_stand_in(name), kind.__name__, kind)
