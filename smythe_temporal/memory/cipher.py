"""Encrypts one scope's memory so that the database can still search it.

Each scope has a secret of its own, which SMYTHE_ENCRYPTION_KEY encrypts. Rotating that key
therefore changes no search term, and one word has unrelated terms in two scopes.
"""

import base64
import secrets
from typing import Any

import sqlalchemy as sa

from smythe_temporal.memory.tables import CONTENT, VERSIONED, entries, links, scopes, terms, vectors
from smythe_temporal.storage.database import Database
from smythe_temporal.storage.errors import MissingKey
from smythe_temporal.storage.keys import KEY_BYTES, Key

_PLACE = "memory"


class Cipher:
    """The encryption of one scope. With no secret, it changes nothing."""

    def __init__(self, secret: str | None = None) -> None:
        self._key = Key(bytes.fromhex(secret)) if secret else None

    def seal(self, data: bytes) -> bytes:
        """Encrypts the value of a binary column."""
        return self._key.seal(data, _PLACE) if self._key else data

    def unseal(self, data: bytes) -> bytes:
        """Decrypts what `seal` gave."""
        return self._key.unseal(data, _PLACE) if self._key else data

    def hide(self, text: str) -> str:
        """Encrypts the value of a text column."""
        return base64.b64encode(self.seal(text.encode())).decode() if self._key else text

    def show(self, text: str) -> str:
        """Decrypts what `hide` gave."""
        return self.unseal(base64.b64decode(text)).decode() if self._key else text

    def blind(self, name: str) -> str:
        """Gives a keyed hash, for a value that is looked up and never read back."""
        return self._key.disguise(name)[:24] if self._key else name


def cipher_of(database: Database, scope: sa.Row[Any]) -> Cipher:
    """Returns the cipher of a row of `scopes`."""
    if scope.secret is None:
        return Cipher()
    if (secret := database.reveal(scope.secret, _PLACE)) is None:
        raise MissingKey(
            f"The memory of {scope.tenant!r} is encrypted with a key that SMYTHE_ENCRYPTION_KEY "
            "lacks. Add that key to it."
        )
    return Cipher(secret)


def under_current_key(sql: sa.Connection, database: Database, scope: sa.Row[Any]) -> Cipher:
    """Brings a scope, whose row the caller has locked, under the key that is set, if one is."""
    cipher = cipher_of(database, scope)
    if database.would_conceal(scope.secret):
        if not (secret := scope.secret and database.reveal(scope.secret, _PLACE)):
            secret = secrets.token_hex(KEY_BYTES)
            _encrypt(sql, scope.id, cipher := Cipher(secret))
        concealed = database.conceal(secret, _PLACE)
        sql.execute(scopes.update().where(scopes.c.id == scope.id).values(secret=concealed))
    return cipher


def _encrypt(sql: sa.Connection, scope: int, cipher: Cipher) -> None:
    def entry(row: Any) -> dict[str, Any]:
        subject = cipher.blind(row.subject) if row.layer in VERSIONED else row.subject
        return {"subject": subject, **{name: cipher.hide(getattr(row, name)) for name in CONTENT}}

    def link(row: Any) -> dict[str, Any]:
        keys = {name: cipher.blind(getattr(row, name)) for name in ("source", "target", "kind")}
        return {**keys, "relationship": cipher.hide(row.relationship)}

    for table, changes in (
        (entries, entry),
        (links, link),
        (vectors, lambda row: {"vector": cipher.seal(row.vector)}),
    ):
        old = sql.execute(table.delete().where(table.c.scope == scope).returning(table)).all()
        if old:
            sql.execute(table.insert(), [row._asdict() | changes(row) for row in old])
    words = sql.scalars(sa.select(terms.c.term).where(terms.c.scope == scope).distinct()).all()
    if words:
        each = terms.update().where(terms.c.scope == scope, terms.c.term == sa.bindparam("word"))
        sql.execute(each, [{"word": word, "term": cipher.blind(word)} for word in words])
