"""Many variables, connections or pools in one PATCH. Each action succeeds or fails by itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from marshmallow import Schema, ValidationError, validates_schema
from marshmallow.fields import Nested

from flowctl.models.queries.listing import Listing
from flowctl.spec.errors import Conflict, FlowctlError, NotFound, Unavailable
from flowctl.www import access
from flowctl.www.api.protocol import errors, fields, patching
from flowctl.www.api.protocol.routing import Args, Routes


class BulkError(msgspec.Struct):
    error: str
    status_code: int


class BulkOutcome(msgspec.Struct):
    success: list[str] = []
    errors: list[BulkError] = []


class BulkOutcomes(msgspec.Struct, omit_defaults=True):
    create: BulkOutcome | None = None
    update: BulkOutcome | None = None
    delete: BulkOutcome | None = None


class _Entity(Nested):
    def _deserialize(self, value: Any, *args: Any, **options: Any) -> Any:
        return value if isinstance(value, str) else super()._deserialize(value, *args, **options)


class _Action(Schema):
    action = fields.choice(("create", "update", "delete"), required=True)
    action_on_existence = fields.choice(("fail", "skip", "overwrite"))
    action_on_non_existence = fields.choice(("fail", "skip"))
    update_mask = fields.many(fields.name())

    @validates_schema
    def _has_bodies(self, given: Args, **_: Any) -> None:
        if given["action"] != "delete" and any(isinstance(e, str) for e in given["entities"]):
            raise ValidationError("Only a delete takes bare names.", "entities")


@dataclass(frozen=True)
class Bulk:
    listing: Listing[Any]
    body: Schema
    key: str  # the field of the body that names one
    create: Callable[[list[Args]], None]  # all or none
    update: Callable[[str, Args], None]
    delete: Callable[[str], None]

    def serve(self, routes: Routes, rule: str) -> None:
        about = {"description": "A delete also takes bare names."}
        entities = fields.many(_Entity(self.body), required=True, metadata=about)
        action = _Action.from_dict({"entities": entities})
        actions = fields.schema("Bulk", actions=fields.many(Nested(action), required=True))

        @routes.patch(rule, BulkOutcomes, body=actions, name=f"bulk_{rule[1:]}")
        def change_many(body: Args) -> BulkOutcomes:
            """Create, update and delete many."""
            outcomes: dict[str, BulkOutcome] = {}
            for each in body["actions"]:
                outcome = outcomes.setdefault(each["action"], BulkOutcome())
                try:
                    self._carry_out(each, outcome.success)
                except Unavailable:
                    raise
                except FlowctlError as error:
                    outcome.errors.append(BulkError(str(error), errors.status_of(error)))
            return BulkOutcomes(**outcomes)

    def _carry_out(self, action: Args, done: list[str]) -> None:
        named = [(e if isinstance(e, str) else e[self.key], e) for e in action["entities"]]
        column = self.listing.order[-1]
        rows = self.listing.rows(access.reader(), {column: [name for name, _ in named]})
        taken = {getattr(row, column) for row in rows}
        old = [(name, entity) for name, entity in named if name in taken]
        new = [(name, entity) for name, entity in named if name not in taken]
        if action["action"] == "create":
            on_existence = action.get("action_on_existence") or "fail"
            if old and on_existence == "fail":
                raise Conflict(f"These exist already: {[name for name, _ in old]}.")
            self.create([entity for _, entity in new])
            done += [name for name, _ in new]
            blank = dict.fromkeys(self.body.fields)
            old = [(name, blank | entity) for name, entity in old if on_existence == "overwrite"]
        elif new and action.get("action_on_non_existence") != "skip":
            raise NotFound(f"These do not exist: {[name for name, _ in new]}.")
        for name, entity in old:
            if action["action"] == "delete":
                self.delete(name)
            else:
                self.update(name, patching.masked(entity, action, self.body))
            done.append(name)
