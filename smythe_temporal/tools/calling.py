"""Calls users' functions: with an idempotency key, and so that only ordinary exceptions escape."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from smythe_temporal.spec.errors import SmytheError

_key: ContextVar[str] = ContextVar("idempotency_key")


class Escaped(Exception):
    """Stands for what `except Exception` would miss, such as `SystemExit`, or asyncio mishandle."""


def describe_error(error: BaseException) -> str:
    """Returns the error's type and message, even if it cannot be printed."""
    try:
        return str(error) if isinstance(error, Escaped) else f"{type(error).__name__}: {error}"
    except Exception:
        return type(error).__name__


async def run_callable(call: Callable[[], Any]) -> Any:
    """Runs a plain function in a thread, and an async one on this loop.

    An async function cannot be moved: the pools and locks that it uses may be bound to this loop.
    """
    try:
        result = call() if inspect.iscoroutinefunction(call) else await _in_thread(call)
        return await result if inspect.isawaitable(result) else result
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and not task.cancelling():
            raise RuntimeError("something that it awaited was cancelled") from error
        raise
    except Exception:
        raise
    except BaseException as error:
        raise Escaped(describe_error(error)) from error


def _in_thread(call: Callable[[], Any]) -> asyncio.Future[Any]:
    """A thread for each call: a stuck one cannot be stopped, and would block a pool and exit."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(call())
        except StopIteration:  # An asyncio future cannot hold it, and would never finish.
            outcome.set_exception(RuntimeError("the function raised StopIteration"))
        except Exception as error:
            outcome.set_exception(error)
        except BaseException as error:
            outcome.set_exception(Escaped(describe_error(error)))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return asyncio.wrap_future(outcome)


def idempotency_key() -> str:
    """Returns a key shared by every repeat of this tool call or activity, and by no other."""
    try:
        return _key.get()
    except LookupError:
        raise SmytheError(
            "idempotency_key() works only inside a tool or activity that a run has called. "
            "In a test, wrap the call in `with using_idempotency_key(...)`."
        ) from None


@contextmanager
def using_idempotency_key(key: str) -> Iterator[None]:
    """Sets what `idempotency_key` returns while the block runs, as a test of a tool needs to."""
    token = _key.set(key)
    try:
        yield
    finally:
        _key.reset(token)
