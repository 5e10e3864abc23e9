"""The OpenAPI document, made from the routes when it is first asked for."""

from __future__ import annotations

import functools
from typing import Any

import msgspec
from apispec.ext.marshmallow import MarshmallowPlugin
from flask import Flask, Response, request
from flask_smorest import Api

from flowctl.spec.version import AIRFLOW_VERSION, __version__
from flowctl.www.api.protocol import errors
from flowctl.www.api.protocol.routing import Rest, Routes, reference


def reply(groups: tuple[Routes, ...]) -> Response:
    return errors.encoded(build(groups) | {"servers": [{"url": request.script_root or "/"}]})


@functools.cache
def build(groups: tuple[Routes, ...]) -> dict[str, Any]:
    # An app of its own, since flask-smorest takes over the error pages of the one it is given.
    app = Flask(__name__, static_folder=None)
    app.url_map.converters["rest"] = Rest
    about = {
        "title": "flowctl",
        "version": __version__,
        "openapi_version": "3.1.0",
        "info": {"description": f"The paths and shapes of Airflow {AIRFLOW_VERSION}'s REST API."},
        "security": [{"bearer": []}],
        "marshmallow_plugin": MarshmallowPlugin(schema_name_resolver=lambda _: ""),  # all inline
    }
    api = Api(app, spec_kwargs=about)
    parts = api.spec.components
    parts.security_scheme("bearer", {"type": "http", "scheme": "bearer"})
    shapes = {errors.Refusal, errors.Faults}.union(*(group.shapes for group in groups))
    _, schemas = msgspec.json.schema_components(shapes, ref_template=reference("{name}")["$ref"])
    for name, schema in sorted(schemas.items()):
        parts.schema(name, schema)
    for name, shape, meaning in (
        ("Refused", "Refusal", "Refused, for the reason given"),
        ("Malformed", "Faults", "A field or a parameter has a value that it cannot take"),
    ):
        content = {"application/json": {"schema": reference(shape)}}
        parts.response(name, {"description": meaning, "content": content})
    for group in groups:
        api.register_blueprint(group.blueprint)
    made: dict[str, Any] = api.spec.to_dict()
    return made
