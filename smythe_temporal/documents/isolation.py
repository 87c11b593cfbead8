"""Runs parsers in child processes, under limits, so that a bad file cannot take a worker down.

A child serves one call after another, since starting one costs more than reading most files.
"""

import asyncio
import os
import pickle
import resource
import select
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import astuple
from typing import IO, Any, TypeVar, cast

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers.model import Unread
from smythe_temporal.spec.errors import SmytheError

T = TypeVar("T")

IDLE_S = 20
"""A child ends after this long without work, and its memory of documents with it."""

_threads = ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "smythe-parser")
_idle: list["_Child"] = []


def in_child(function: Callable[..., T], *args: Any) -> T:
    """Returns what a module-level function returns in a child process.

    Raises `Unread` if the function does, passes a limit or crashes.
    """
    with _Job(function, args).submitted() as future:
        return cast(T, future.result())


async def in_child_async(function: Callable[..., T], *args: Any) -> T:
    """Does what `in_child` does. Cancelling it ends the child."""
    with _Job(function, args).submitted() as future:
        return cast(T, await asyncio.wrap_future(future))


class _Child:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # or Ctrl-C would make a good file look damaged
        )
        self._calls = cast(IO[bytes], self.process.stdin)
        self._replies = cast(IO[bytes], self.process.stdout)
        if not self._replies.read(1):
            self.end()
            raise SmytheError(
                f"The process that reads documents did not start. To see why, run: "
                f"{sys.executable} -m {__name__}"
            )

    def ask(self, call: object) -> tuple[str, Any]:
        bounds = (limits.PARSER_BYTES, limits.PARSER_CPU_S, limits.PARSER_WAIT_S)
        try:
            pickle.dump((sys.path, bounds), self._calls)
            pickle.dump(call, self._calls)
            self._calls.flush()
            return cast(tuple[str, Any], pickle.load(self._replies))
        except (OSError, EOFError, pickle.UnpicklingError):
            return "died", self.end()

    def end(self) -> int:
        self.process.kill()
        with suppress(OSError):
            self._calls.close()
        self._replies.close()
        return self.process.wait()


class _Job:
    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self._call = (function, args)
        self._lock = threading.Lock()
        self._child: _Child | None = None
        self._wanted = True

    @contextmanager
    def submitted(self) -> Iterator[Future[Any]]:
        try:
            yield _threads.submit(self._run)
        finally:
            with self._lock:
                self._wanted = False
                if self._child:
                    self._child.process.kill()

    def _run(self) -> Any:
        try:
            used = _idle.pop()
        except IndexError:
            used = None
        status, value = self._ask(used or _Child())
        # It may have been an earlier file's doing, or the system's, so a new child has the say.
        if status in ("died", "memory") and not _is_timeout(value) and self._wanted:
            status, value = self._ask(_Child())
        if status == "ok":
            return value
        raise _failure(status, value)

    def _ask(self, child: _Child) -> tuple[str, Any]:
        with self._lock:
            self._child, wanted = child, self._wanted
        status, value = child.ask(self._call) if wanted else ("died", None)
        with self._lock:
            self._child = None
            if status in ("ok", "unread") and self._wanted:
                _idle.append(child)
            else:
                child.end()
        return status, value


def _is_timeout(exit_code: int | None) -> bool:
    return exit_code in (-signal.SIGPROF, -signal.SIGALRM)


def _failure(status: str, value: Any) -> Exception:
    if status == "unread":
        return Unread(*value)
    if status == "error":
        return SmytheError(f"A document's reader could not be run: {value}")
    if status == "memory":
        most = f"{limits.PARSER_BYTES / 10**9:g} GB"
        return Unread("limit", f"Reading it takes more than {most} of memory. Split it.")
    if _is_timeout(value):
        return Unread("limit", "Reading it takes too long. Split it, or ask for a new copy.")
    return Unread("damaged", "It made its reader crash. Split it, or ask for a new copy.")


def _serve() -> None:
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for stream in (0, 1):  # whatever a parser prints must not pass for a reply
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold the document
    replies.write(b"\n")
    replies.flush()
    while select.select([calls], [], [], IDLE_S)[0]:
        sys.path[:], (memory, cpu_s, wait_s) = pickle.load(calls)
        with suppress(ValueError):  # macOS refuses, and so does a system whose own limit is lower
            most = resource.getrlimit(resource.RLIMIT_DATA)[1]
            resource.setrlimit(resource.RLIMIT_DATA, (memory, most))
        # With no handler these signals end the process, even inside a library's native code.
        signal.setitimer(signal.ITIMER_PROF, cpu_s)
        signal.setitimer(signal.ITIMER_REAL, wait_s)
        reply = _reply_to(calls)
        signal.setitimer(signal.ITIMER_REAL, 0)
        pickle.dump(reply, replies)
        replies.flush()
        del reply


def _reply_to(calls: IO[bytes]) -> tuple[str, Any]:
    try:
        function, args = pickle.load(calls)
        return "ok", function(*args)
    except Unread as unread:
        return "unread", astuple(unread)
    except MemoryError:
        return "memory", None
    except Exception as error:
        return "error", "".join(traceback.format_exception_only(error)).strip()


if __name__ == "__main__":
    _serve()
