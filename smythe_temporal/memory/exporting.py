"""Everything that is held about a tenant, as plain data."""

from typing import Any

import sqlalchemy as sa

from smythe_temporal.memory.tables import Row, entries, entry_of, links, scopes, within
from smythe_temporal.spec.memory import TenantScope


def export(sql: sa.Connection, scope: TenantScope) -> dict[str, Any]:
    found = sql.execute(scopes.select().where(within(scope)).order_by(scopes.c.id)).all()
    return {"version": 1, "tenant_id": scope.tenant_id, "scopes": [_one(sql, row) for row in found]}


def _one(sql: sa.Connection, scope: Row) -> dict[str, Any]:
    edges = sql.execute(links.select().where(links.c.scope == scope.id)).all()
    rows = sql.execute(entries.select().where(entries.c.scope == scope.id).order_by("number")).all()
    labels = {row.subject: row.label for row in rows}
    return {
        "sub_tenant_id": scope.sub_tenant or None,
        "entries": [entry_of(row).model_dump(mode="json", exclude={"score"}) for row in rows],
        "links": [
            {"source": labels[e.source], "relationship": e.relationship, "target": labels[e.target]}
            for e in edges
            if e.source in labels and e.target in labels
        ],
    }
