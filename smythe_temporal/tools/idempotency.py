"""The key by which users' code can tell a repeated call from a new one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from smythe_temporal.spec.errors import SmytheError

_key: ContextVar[str] = ContextVar("idempotency_key")


def idempotency_key() -> str:
    """The same for every repeat of the current tool call or activity, and for no other."""
    try:
        return _key.get()
    except LookupError:
        raise SmytheError(
            "idempotency_key() works only inside a tool or activity that a run has called. "
            "In a test, wrap the call in `with using_idempotency_key(...)`."
        ) from None


@contextmanager
def using_idempotency_key(key: str) -> Iterator[None]:
    token = _key.set(key)
    try:
        yield
    finally:
        _key.reset(token)
