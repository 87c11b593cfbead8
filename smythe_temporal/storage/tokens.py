"""Access tokens and console sessions. The database holds only their hashes."""

import hashlib
import secrets
import time
from datetime import UTC, datetime, timedelta
from typing import Literal

import sqlalchemy as sa
from pydantic import ConfigDict, Field

from smythe_temporal.spec.base import Frozen
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.database import Database, Schema

Role = Literal["view", "submit", "approve", "delete"]
ROLES: tuple[Role, ...] = ("view", "submit", "approve", "delete")
SESSION = timedelta(days=7)
VOUCHED_FOR = timedelta(hours=12)
"""How long a provider's word holds, and so how late a change of its groups may count."""
_VOUCHED = "sso-"
TENANT_PART = r"[^/\x00-\x1f\x7f]{1,99}"

_TABLES = sa.MetaData()
_TOKENS = sa.Table(
    "smythe_tokens",
    _TABLES,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("hash", sa.Text, nullable=False, unique=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("roles", sa.JSON, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("ends_at", sa.Double),
)
_SESSIONS = sa.Table(
    "smythe_sessions",
    _TABLES,
    sa.Column("hash", sa.Text, primary_key=True),
    sa.Column("token", sa.ForeignKey(_TOKENS.c.id), nullable=False),
    sa.Column("ends_at", sa.Double, nullable=False),
)
_SCHEMA = Schema("tokens", [_TABLES.create_all])


class Grant(Frozen):
    """Who holds a token, and what they may do."""

    model_config = ConfigDict(str_strip_whitespace=True)

    name: str = Field(pattern=r"^[^\x00-\x1f\x7f]{1,200}$")
    """The `by` of their decisions."""
    tenant: str = Field(default="default", pattern=f"^{TENANT_PART}(/{TENANT_PART})?$")
    """`acme`, or `acme/legal` for one part of it."""
    roles: list[Role] = Field(default=["view"], min_length=1)


class Token(Grant):
    """A grant that has been issued, without its secret."""

    id: str
    """Names it in lists. It is no secret."""
    created_at: datetime
    ends_at: datetime | None = None
    """When it expires, or was revoked."""

    @property
    def is_valid(self) -> bool:
        """Whether it has neither expired nor been revoked."""
        return self.ends_at is None or self.ends_at > datetime.now(UTC)


class Tokens:
    """The tokens and console sessions in one database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(
        self, grant: Grant, lasts: timedelta | None = None, id_prefix: str = ""
    ) -> tuple[Token, str]:
        """Issues a token, and returns it with its secret, which cannot be read again."""
        secret, now = f"smt_{secrets.token_urlsafe(32)}", time.time()
        # Nobody should approve what they cannot read.
        roles = {*grant.roles, "view"} if "approve" in grant.roles else set(grant.roles)
        row = {
            **grant.model_dump(),
            "id": id_prefix + secrets.token_hex(6),
            "roles": [role for role in ROLES if role in roles],
            "created_at": now,
            "ends_at": now + lasts.total_seconds() if lasts else None,
        }
        await self._change(_TOKENS.insert().values(hash=_hash(secret), **row))
        return Token.model_validate(row), secret

    async def vouch_for(self, grant: Grant) -> Token:
        """Issues a token for a person's sign-in. Nobody has its secret, but it can be revoked."""
        ended = _TOKENS.c.id.startswith(_VOUCHED) & (_TOKENS.c.ends_at < time.time())
        of_ended = _SESSIONS.c.token.in_(sa.select(_TOKENS.c.id).where(ended))
        await self._change(_SESSIONS.delete().where(of_ended))
        await self._change(_TOKENS.delete().where(ended))
        return (await self.create(grant, VOUCHED_FOR, _VOUCHED))[0]

    async def all(self) -> list[Token]:
        """Returns every token, the oldest first, with those that have ended."""
        return await self._where(sa.true())

    async def find(self, secret: str) -> Token | None:
        """Returns the valid token that has this secret, or None."""
        return await self._valid(_TOKENS.c.hash == _hash(secret))

    async def revoke(self, id_or_name: str, tenant: str | None = None) -> list[Token]:
        """Ends one token, or all of one holder's, and their sessions with them."""
        found = [
            token
            for token in await self.all()
            if token.is_valid and tenant in (None, token.tenant)
            if id_or_name.casefold() in (token.id, token.name.casefold())
        ]
        if not found:
            raise BadInput(
                f"No valid token has the id or name {id_or_name!r}. "
                "See them with: smythe-temporal token list"
            )
        if len(tenants := sorted({token.tenant for token in found})) > 1:
            raise BadInput(f"{id_or_name!r} has tokens in {', '.join(tenants)}. Add --tenant.")
        chosen = _TOKENS.c.id.in_([token.id for token in found])
        await self._change(_TOKENS.update().where(chosen).values(ends_at=time.time()))
        return found

    async def open_session(self, token: Token) -> str:
        """Returns a second secret for a cookie, so that the browser never keeps the token."""
        secret, now = secrets.token_urlsafe(32), time.time()
        row = {"hash": _hash(secret), "token": token.id, "ends_at": now + SESSION.total_seconds()}
        await self._change(_SESSIONS.delete().where(_SESSIONS.c.ends_at < now))
        await self._change(_SESSIONS.insert().values(row))
        return secret

    async def of_session(self, secret: str) -> Token | None:
        """Returns the valid token of an open session, or None."""
        open_now = (_SESSIONS.c.hash == _hash(secret)) & (_SESSIONS.c.ends_at > time.time())
        return await self._valid(_TOKENS.c.id.in_(sa.select(_SESSIONS.c.token).where(open_now)))

    async def close_session(self, secret: str) -> None:
        """Ends the session that has this secret."""
        await self._change(_SESSIONS.delete().where(_SESSIONS.c.hash == _hash(secret)))

    async def _valid(self, condition: sa.ColumnElement[bool]) -> Token | None:
        return next((token for token in await self._where(condition) if token.is_valid), None)

    async def _where(self, condition: sa.ColumnElement[bool]) -> list[Token]:
        columns = [_TOKENS.c[name] for name in Token.model_fields]
        query = sa.select(*columns).where(condition).order_by(_TOKENS.c.created_at)
        rows = await self._database.read(_SCHEMA, lambda db: db.execute(query).mappings().all())
        return [Token.model_validate(dict(row)) for row in rows]

    async def _change(self, statement: sa.Executable) -> None:
        await self._database.write(_SCHEMA, lambda db: db.execute(statement))


def _hash(secret: str) -> str:
    """A secret is 256 random bits, so it needs no salt and no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
