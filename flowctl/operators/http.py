"""Calling an HTTP endpoint, and waiting for one, with no provider installed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from flowctl.authoring.definition.base_operator import BaseOperator
from flowctl.authoring.definition.sensor import PokeReturnValue, StatelessSensor
from flowctl.authoring.exceptions import AirflowException
from flowctl.authoring.runtime.callables import determine_kwargs
from flowctl.authoring.runtime.context import Context
from flowctl.operators.http_hook import HttpError, HttpHook

Function = Callable[..., Any]


def _call(function: Function, response: object, context: Context) -> Any:
    return function(response, **determine_kwargs(function, [response], context))


class HttpOperator(BaseOperator):
    """Makes a request, and returns the response's text or what `response_filter` makes of it.

    `pagination_function` takes each response, and returns the arguments that change for the next
    page, or None. The check and the filter then get the list of responses.
    """

    template_fields: Sequence[str] = ("endpoint", "data", "json", "headers", "http_conn_id")
    template_fields_renderers = {"headers": "json", "json": "json"}
    ui_color = "#f4a460"

    def __init__(
        self,
        *,
        endpoint: str | None = None,
        method: str = "POST",
        data: Any = None,
        json: Any = None,
        headers: Mapping[str, str] | None = None,
        http_conn_id: str | None = HttpHook.default_conn_name,
        response_check: Function | None = None,
        response_filter: Function | None = None,
        pagination_function: Function | None = None,
        timeout: float | None = None,
        extra_options: Mapping[str, Any] | None = None,
        request_kwargs: Mapping[str, Any] | None = None,
        auth_type: Function | None = None,
        log_response: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.endpoint = endpoint
        self.method = method
        self.data = data
        self.json = json
        self.headers = headers or {}
        self.http_conn_id = http_conn_id
        self.response_check = response_check
        self.response_filter = response_filter
        self.pagination_function = pagination_function
        self.extra_options = {**(extra_options or {}), **({"timeout": timeout} if timeout else {})}
        self.request_kwargs = request_kwargs or {}
        self.auth_type = auth_type
        self.log_response = log_response

    def _responses(self) -> list[Any]:
        hook = HttpHook(self.method, self.http_conn_id, self.auth_type)
        names = ("endpoint", "data", "json", "headers", "extra_options")
        first = {name: getattr(self, name) for name in names} | dict(self.request_kwargs)
        responses = [hook.run(**first)]
        while self.pagination_function and (changes := self.pagination_function(responses[-1])):
            page = dict(first)
            for name, value in changes.items():
                are_dicts = isinstance(value, dict) and isinstance(first.get(name), dict)
                page[name] = first[name] | value if are_dicts else value
            responses.append(hook.run(**page))
        return responses

    def execute(self, context: Context) -> Any:
        responses = self._responses()
        if self.log_response:
            for response in responses:
                self.log.info("%s", response.text)
        answer = responses if self.pagination_function else responses[0]
        if self.response_check and not _call(self.response_check, answer, context):
            raise AirflowException("response_check rejected the response.")
        if self.response_filter:
            return _call(self.response_filter, answer, context)
        texts = [response.text for response in responses]
        return texts if self.pagination_function else texts[0]


class HttpSensor(StatelessSensor):
    """Waits until a request succeeds and passes `response_check`. A 404 means not yet."""

    template_fields: Sequence[str] = ("endpoint", "request_params", "headers", "http_conn_id")

    def __init__(
        self,
        *,
        endpoint: str,
        http_conn_id: str | None = HttpHook.default_conn_name,
        method: str = "GET",
        request_params: Any = None,
        request_kwargs: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        response_check: Function | None = None,
        response_error_codes_allowlist: Iterable[str | int] | None = None,
        extra_options: Mapping[str, Any] | None = None,
        deferrable: bool = False,  # it holds no slot between pokes either way
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.endpoint = endpoint
        self.http_conn_id = http_conn_id
        self.method = method
        self.request_params = request_params
        self.request_kwargs = request_kwargs or {}
        self.headers = headers or {}
        self.response_check = response_check
        codes = (404,) if response_error_codes_allowlist is None else response_error_codes_allowlist
        self.response_error_codes_allowlist = tuple(map(str, codes))
        self.extra_options = extra_options or {}

    def poke(self, context: Context) -> bool | PokeReturnValue:
        hook = HttpHook(self.method, self.http_conn_id)
        request = self.endpoint, self.request_params, self.headers, self.extra_options
        try:
            response = hook.run(*request, **self.request_kwargs)
        except HttpError as error:
            if str(error.response.status_code) in self.response_error_codes_allowlist:
                return False
            raise
        verdict = _call(self.response_check, response, context) if self.response_check else True
        return verdict if isinstance(verdict, PokeReturnValue) else bool(verdict)

    def waiting_for(self, context: Context) -> str:
        return f"{self.method} {self.endpoint.partition('?')[0]}"

    def _is_stateless(self) -> bool:
        return not self.response_check and super()._is_stateless()
