"""Everything that is held about a tenant, as plain data."""

from typing import Any

import sqlalchemy as sa

from smythe_temporal.memory.cipher import Cipher, cipher_of
from smythe_temporal.memory.spec import TenantScope
from smythe_temporal.memory.tables import Row, entries, entry_of, links_of, scopes, within
from smythe_temporal.storage.database import Database


def export(sql: sa.Connection, database: Database, scope: TenantScope) -> dict[str, Any]:
    found = sql.execute(scopes.select().where(within(scope)).order_by(scopes.c.id)).all()
    each = [_one(sql, row, cipher_of(database, row)) for row in found]
    return {"version": 1, "tenant_id": scope.tenant_id, "scopes": each}


def _one(sql: sa.Connection, scope: Row, cipher: Cipher) -> dict[str, Any]:
    edges = sql.execute(links_of(scope.id)).all()
    rows = sql.execute(entries.select().where(entries.c.scope == scope.id).order_by("number")).all()
    labels = {row.subject: cipher.show(row.label) for row in rows}
    return {
        "sub_tenant_id": scope.sub_tenant or None,
        "entries": [
            entry_of(row, cipher).model_dump(mode="json", exclude={"score"}) for row in rows
        ],
        "links": [
            {
                "source": labels[e.source],
                "relationship": cipher.show(e.relationship),
                "target": labels[e.target],
            }
            for e in edges
            if e.source in labels and e.target in labels
        ],
    }
