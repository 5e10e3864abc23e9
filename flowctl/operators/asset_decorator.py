"""`@asset`: a function becomes an asset, and the one task of a DAG that updates it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from flowctl.authoring import link
from flowctl.authoring.definition.assets import Asset, AssetAll, AssetWatcher, BaseAsset
from flowctl.authoring.definition.dag import DAG
from flowctl.authoring.definition.decorators.base import TaskFactory
from flowctl.authoring.exceptions import AirflowNotFoundException
from flowctl.operators.python import PythonOperator
from flowctl.spec.dag import AssetRef
from flowctl.spec.requests import GetAsset

Function = Callable[..., Any]


def _inlet_names(function: Function) -> list[str]:
    """A parameter with no default names an asset that the function reads."""
    names = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(f"An @asset function cannot take {parameter}. Name each parameter.")
        if parameter.default is not parameter.empty:
            continue
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise TypeError(f"An @asset function's parameter {name!r} cannot be positional-only.")
        if name not in ("self", "context", "outlet_events"):
            names.append(name)
    return names


class _AssetOperator(PythonOperator):
    custom_operator_name = "@asset"

    def __init__(self, *, definition: BaseAsset, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._definition = definition

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        own = {
            "self": self._definition,
            "context": context,
            "outlet_events": context["outlet_events"],
        }
        taken = inspect.signature(self.python_callable).parameters
        inlets = {name: _stored(name) for name in _inlet_names(self.python_callable)}
        return {name: value for name, value in own.items() if name in taken} | inlets


def _stored(name: str) -> Asset:
    found = link.ask(GetAsset(asset=AssetRef(name=name)))
    if found is None:
        raise AirflowNotFoundException(
            f"The parameter {name!r} should name an asset, and no DAG defines one of that name."
        )
    return Asset.from_ref(found)


def _make_dag(
    default_id: str,
    function: Function,
    definition: BaseAsset,
    outlets: Sequence[BaseAsset],
    options: dict[str, Any],
) -> None:
    dag_id = options.get("dag_id") or default_id
    with DAG(**{"catchup": False, **options, "dag_id": dag_id}):
        if isinstance(function, TaskFactory):
            function.override(outlets=list(outlets))()
        else:
            _AssetOperator(
                task_id=function.__name__,
                python_callable=function,
                definition=definition,
                inlets=[Asset.ref(name=name) for name in _inlet_names(function)],
                outlets=list(outlets),
            )


class _MultiAsset:
    """One function that updates several assets. As a schedule it means all of them."""

    def __init__(self, *, schedule: Any, outlets: Collection[BaseAsset], **dag: Any) -> None:
        if not outlets:
            raise ValueError("@asset.multi needs at least one asset in outlets.")
        self.outlets = list(outlets)
        self._dag = dag | {"schedule": schedule}

    def __call__(self, function: Function) -> AssetAll:
        definition = AssetAll(*self.outlets)
        _make_dag(function.__name__, function, definition, self.outlets, self._dag)
        return definition


class asset:
    """Makes an asset, and a DAG that updates it, from a function.

    Arguments that are not the asset's own go to its DAG.
    """

    multi = _MultiAsset

    def __init__(
        self,
        *,
        schedule: Any,
        name: str | None = None,
        uri: Any = None,
        group: str | None = None,
        extra: dict[str, Any] | None = None,
        watchers: list[AssetWatcher] | None = None,
        **dag: Any,
    ) -> None:
        self.name = name
        self._asset = {"uri": uri, "group": group, "extra": extra, "watchers": watchers}
        self._dag = dag | {"schedule": schedule}

    def __call__(self, function: Function) -> Asset:
        definition = Asset(self.name or function.__name__, **self._asset)
        _make_dag(definition.name, function, definition, [definition], self._dag)
        return definition
