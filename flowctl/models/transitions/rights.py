"""Keeps `dag_right` equal to what roles' grants and DAGs' `access_control` come to.

Each writer holds the lock that storing a DAG takes, so that a new DAG and a new grant cannot miss
each other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from flowctl.config import sources
from flowctl.models.columns import batches
from flowctl.models.database import Conn, Row
from flowctl.models.schema.role_tables import dag_grant, dag_right, role, role_grant
from flowctl.models.schema.tables import dag, dag_tag
from flowctl.models.transitions import dags, editions, roles
from flowctl.models.transitions.code import blobs
from flowctl.rules.grants import DagFacts, deciding
from flowctl.spec.dag import DagSpec
from flowctl.spec.rights import Action, Grant, Resource

_BY_ID = Resource.DAG, Resource.RUNS_OF
_BY_RULE = (
    *(Resource.DAGS, Resource.RUNS, Resource.PATTERN),
    *(Resource.FOLDER, Resource.SOURCE, Resource.TEAM),
)
# What a line of `access_control` grants. Its other lines add nothing to these.
_OWN: dict[tuple[str, str], tuple[str, str]] = {
    **{(Resource.DAGS, action): (Resource.DAG, action) for action in Action},
    (Resource.RUNS, Action.DELETE): (Resource.RUNS_OF, Action.DELETE),
}
_DAGS_AT_ONCE = 500  # their ids and tags go in one statement
_grant = role_grant.c
_MAY_CHOOSE = sa.select(role_grant).where(
    _grant.resource.in_(_BY_RULE)
    | (_grant.resource.in_(_BY_ID) & _grant.name.in_(sa.bindparam("ids", expanding=True)))
    | ((_grant.resource == Resource.TAG) & _grant.name.in_(sa.bindparam("tags", expanding=True)))
)
_DECLARED = sa.select(dag_grant, dag.c.dag_id, role.c.id.label("role_pk")).select_from(
    dag_grant.join(dag).join(role, role.c.folded == dag_grant.c.role)
)
_NEWEST = sa.func.coalesce(dag.c.rolled_back_from, dag.c.version_pk).label("newest")
_TAGGED = sa.select(*dag.c["id", "dag_id", "path", "team_name"], _NEWEST, dag_tag.c.name).outerjoin(
    dag_tag
)
_PKS: sa.BindParameter[list[int]] = sa.bindparam("pks", expanding=True)
_SOME_TAGGED = _TAGGED.where(dag.c.id.in_(_PKS))
_DECLARED_BY_DAGS = _DECLARED.where(dag_grant.c.dag_pk.in_(_PKS))
_DECLARED_FOR_ROLES = _DECLARED.where(role.c.id.in_(_PKS))
_DROP_DECLARED = dag_grant.delete().where(dag_grant.c.dag_pk.in_(_PKS))
_STORED = sa.select(*dag_right.c["dag_pk", "word", "role_pk"]).where(dag_right.c.dag_pk.in_(_PKS))


def facts(conn: Conn, pks: list[int] | None = None) -> dict[int, DagFacts]:
    """Of some DAGs, or of all."""
    tags, found, newest = defaultdict(list), {}, {}
    for row in conn.execute(_TAGGED if pks is None else _SOME_TAGGED, {"pks": pks}):
        if row.name is not None:
            tags[row.id].append(row.name)
        if row.id not in found:
            source, (place, relative) = sources.bundle_of(row.path), sources.split(row.path)
            paths = [f"@{source}/{relative}"]
            if place == sources.DAGS_FOLDER and not relative.startswith("@"):
                paths.append(relative)
            found[row.id] = DagFacts(row.dag_id, tags[row.id], source, paths, row.team_name)
            newest[row.id] = row.newest
    known = {about.dag_id for about in found.values()}
    dotted = {}
    for pk, about in found.items():
        # Only an id that goes on from another's can be a sub-DAG's, so few specs are read.
        stems = {about.dag_id[:at] for at, sign in enumerate(about.dag_id) if sign == "."}
        if stems if pks else stems & known:
            dotted[newest[pk]] = pk
    for version in dags.versions(conn, dotted).values():
        pk, spec = dotted[version.id], dags.spec_of(version)
        all_tags = [*found[pk].tags, *spec.parent_tags]
        found[pk] = found[pk]._replace(tags=all_tags, parent_ids=spec.parent_ids)
    return found


def _declared(
    conn: Conn, query: sa.Select[Any], pks: list[int]
) -> dict[tuple[int, int], list[Grant]]:
    """The grants in `access_control`, by the keys of their DAG and their role."""
    found = defaultdict(list)
    for row in conn.execute(query, {"pks": pks}):
        grant = Grant(Action(row.action), Resource(row.resource), row.dag_id)
        found[row.dag_pk, row.role_pk].append(grant)
    return found


def declared_for(conn: Conn, role_name: str) -> set[Grant]:
    """What DAGs' `access_control` gives a role, which need not exist."""
    query = sa.select(*dag_grant.c["action", "resource"], dag.c.dag_id.label("name")).join(dag)
    rows = conn.execute(query.where(dag_grant.c.role == roles.folded(role_name)))
    return set(map(roles.as_grant, rows))


def declare(conn: Conn, specs: Mapping[int, DagSpec]) -> None:
    """Store the `access_control` of DAGs' newest versions. A rollback leaves it as it is."""
    for pks in batches(specs):
        conn.execute(_DROP_DECLARED, {"pks": pks})
    rows = {
        (dag_pk, roles.folded(name), *_OWN[resource, action])
        for dag_pk, spec in specs.items()
        for name, resource, action in spec.access_control
        if (resource, action) in _OWN
    }
    for batch in batches(sorted(rows)):
        conn.execute(dag_grant.insert().values(batch))
    refresh_dags(conn, specs)


def of_dag(conn: Conn, dag_pk: int) -> set[tuple[int, str]]:
    """Each role's key, with the word of each right that it has on the DAG."""
    query = sa.select(*dag_right.c["role_pk", "word"]).where(dag_right.c.dag_pk == dag_pk)
    return {(row.role_pk, row.word) for row in conn.execute(query)}


def refresh_dags(conn: Conn, dag_pks: Iterable[int]) -> None:
    """After a change to their paths, their tags, their teams or their `access_control`."""
    for pks in batches(dag_pks, _DAGS_AT_ONCE):
        blobs.lock(conn)
        some, by_role = facts(conn, pks), defaultdict(list)
        ids = {dag_id for about in some.values() for dag_id in about.ids}
        tags = {tag for about in some.values() for tag in about.tags}
        for row in conn.execute(_MAY_CHOOSE, {"ids": list(ids), "tags": list(tags)}):
            by_role[row.role_pk].append(row)
        own = _declared(conn, _DECLARED_BY_DAGS, pks)
        role_pks = by_role.keys() | {role_pk for _, role_pk in own}
        rows = [row for pk in role_pks for row in _granted(pk, by_role[pk], own, some)]
        stored = conn.execute(_STORED, {"pks": pks})
        if {tuple(row.values()) for row in rows} != set(map(tuple, stored)):
            _replace(conn, dag_right.c.dag_pk.in_(pks), rows)
            editions.renew(conn)


def refresh_roles(conn: Conn, changed: Iterable[Row] | None = None) -> None:
    """After roles are made or their grants change. With none named, all of them."""
    blobs.lock(conn)
    every = facts(conn)
    for each in roles.every(conn).values() if changed is None else changed:
        _replace(conn, dag_right.c.role_pk == each.id, _of_role(conn, each.id, every))
    editions.renew(conn)


def _of_role(conn: Conn, pk: int, every: dict[int, DagFacts]) -> Iterator[dict[str, object]]:
    grants = conn.execute(sa.select(role_grant).where(_grant.role_pk == pk)).all()
    return _granted(pk, grants, _declared(conn, _DECLARED_FOR_ROLES, [pk]), every)


def _granted(
    pk: int,
    grants: Iterable[Row],
    own: Mapping[tuple[int, int], list[Grant]],
    every: dict[int, DagFacts],
) -> Iterator[dict[str, object]]:
    """What a role's `grants`, and the DAGs' `own`, give it on each of these DAGs."""
    by_id: dict[str, list[Grant]] = defaultdict(list)
    others: list[Grant] = []
    for row in grants:
        (by_id[row.name] if row.resource in _BY_ID else others).append(roles.as_grant(row))
    for dag_pk, about in every.items():
        named = (grant for dag_id in about.ids for grant in by_id.get(dag_id, ()))
        given = [*others, *named, *own.get((dag_pk, pk), ())]
        yield from _rows(dag_pk, about, pk, given)


def _rows(
    dag_pk: int, about: DagFacts, role_pk: int, given: list[Grant]
) -> Iterator[dict[str, object]]:
    for right in deciding(given, about):
        yield {"dag_pk": dag_pk, "word": right.word, "role_pk": role_pk}


def _replace(conn: Conn, old: sa.ColumnElement[bool], rows: Iterable[dict[str, object]]) -> None:
    conn.execute(dag_right.delete().where(old))
    for batch in batches(rows):
        conn.execute(dag_right.insert(), batch)
