"""What became of each call, kept in the store so that it is known when Temporal loses the step.

A step's receipt is written before its call is sent, and again with the outcome. So no receipt
means that nothing was sent, and one with no outcome means that the call is under way or was cut
off. To tell those two apart, each worker keeps rewriting a list of its calls that are under way.
"""

import asyncio
import math
import os
import re
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from temporalio import activity

from smythe_temporal.spec.base import View
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.storage.values import Values

RENEW_S = 2
SILENCE_S = 6
"""A call that its worker has not listed anew for this long is taken to be cut off."""
FROZEN_S = 600
"""How long a call is waited for while its worker is known to be alive, and stands still."""
POLL_S = 0.25


class Presence(Protocol):
    """What workers can know of each other beyond the store."""

    def show(self, worker: str) -> None: ...

    def stands_still(self, worker: str) -> bool: ...

    def close(self) -> None: ...


class Receipt(View):
    """A step's entry in the store."""

    worker: str
    identity: str
    """The worker's name in Temporal, which tells its machine and process."""
    outcome: Outcome | None = None


@dataclass
class _UnderWay:
    run_id: str
    values: Values
    since: float = field(default_factory=time.monotonic)


class Receipts:
    """One worker's access to receipts."""

    def __init__(self, presence: Presence) -> None:
        self._presence = presence
        self._worker = secrets.token_hex(8)
        self._under_way: dict[str, _UnderWay] = {}
        self._closed = threading.Event()
        # A thread, so that the list is renewed while users' code blocks the event loop.
        self._renewer = threading.Thread(target=self._renew, name="smythe-receipts", daemon=True)

    async def begin(self, values: Values, name: str) -> bool:
        """Notes that the call is about to be sent. False if it has been given up, and must not be.

        This writes and then reads, and `recover` does so the other way round. Whichever comes
        second sees the other.
        """
        if self._renewer.ident is None:
            self._presence.show(self._worker)
            self._renewer.start()
        self._under_way[name] = _UnderWay(activity.info().workflow_id or "", values)
        await self.write(values, name, None)
        return await values.read(f"given up/{name}") is None

    async def write(self, values: Values, name: str, outcome: Outcome | None) -> None:
        """Writes a step's receipt, with no outcome while its call is under way."""
        receipt = Receipt(worker=self._worker, identity=activity.client().identity, outcome=outcome)
        data = receipt.model_dump_json(exclude_defaults=True).encode()
        await (values.write if outcome else values.write_usual)(f"receipt/{name}", data)

    async def read(self, values: Values, name: str) -> Receipt | None:
        """Returns a step's receipt, if it has one."""
        data = await values.read(f"receipt/{name}")
        return None if data is None else Receipt.model_validate_json(data)

    def release(self, name: str) -> None:
        """Stops saying that the call is under way."""
        self._under_way.pop(name, None)

    async def recover(
        self,
        values: Values,
        name: str,
        patience_s: float = math.inf,
        on_frozen: Callable[[str | None], None] = lambda worker: None,
    ) -> Outcome:
        """Returns what became of a step that Temporal has lost, waiting while it is under way.

        `on_frozen` is given the identity of the call's worker while that stands still, else None.
        """
        await values.write(f"given up/{name}", b"1")
        started, last_list, is_over = time.monotonic(), None, False
        # Counted in looks, so that a standstill of this worker is not taken for silence.
        silent_s = frozen_s = 0.0
        while receipt := await self.read(values, name):
            if receipt.outcome:
                return receipt.outcome
            if is_over:  # and the receipt has been read once more since
                return Outcome.cut_off()
            if time.monotonic() - started > patience_s:
                return Outcome.lost()
            if receipt.worker == self._worker:
                is_over = name not in self._under_way
            elif has_exited(receipt.identity, activity.client().identity):
                is_over = True
            elif self._presence.stands_still(receipt.worker):
                on_frozen(receipt.identity)
                silent_s, frozen_s = 0, frozen_s + POLL_S
                is_over = frozen_s > FROZEN_S
            else:
                on_frozen(None)
                silent_s += POLL_S
                listed = await values.read(f"under way/{receipt.worker}")
                if listed and listed != last_list and name.encode() in listed:
                    last_list, silent_s = listed, 0
                is_over = silent_s > SILENCE_S
            await asyncio.sleep(0 if is_over else POLL_S)
        return Outcome.cut_off(sent=False)

    def close(self) -> None:
        """Stops listing this worker's calls."""
        self._closed.set()

    def _renew(self) -> None:
        while not self._closed.wait(RENEW_S):
            self._presence.show(self._worker)
            by_run: dict[str, dict[str, Values]] = defaultdict(dict)
            for name, call in self._under_way.copy().items():
                if time.monotonic() - call.since > RENEW_S / 2:
                    by_run[call.run_id][name] = call.values
            if by_run:
                asyncio.run(self._list(list(by_run.values())))
        self._presence.close()

    async def _list(self, runs: list[dict[str, Values]]) -> None:
        async def write(calls: dict[str, Values]) -> None:
            # The list only has to change: no two machines' clocks are compared.
            lines = "\n".join([secrets.token_hex(8), *calls]).encode()
            with suppress(SmytheError):
                await next(iter(calls.values())).write(f"under way/{self._worker}", lines)

        await asyncio.gather(*map(write, runs))


def has_exited(identity: str, neighbour: str) -> bool:
    """Whether a worker's process is known to be gone.

    An identity begins with a process id and ends with `@` and a place. Only a worker in the same
    place as `neighbour` can be known about.
    """
    pid = re.match(r"[0-9]+", identity)
    if pid and identity.rpartition("@")[2] == neighbour.rpartition("@")[2]:
        try:
            os.kill(int(pid[0]), 0)
        except OSError:  # or the id is now another user's
            return True
    return False
