"""Runs a graph with a script in place of its people, its events and its clock."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Final, Unpack

from smythe_temporal.client.blocking import block_on
from smythe_temporal.client.handle import AsyncRunHandle
from smythe_temporal.client.results import SwarmResult
from smythe_temporal.client.submission import RunOptions, Work, request_for
from smythe_temporal.client.swarm import Swarm
from smythe_temporal.nodes.wait import WaitNode
from smythe_temporal.spec.answers import as_json_value
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.state import RunState
from smythe_temporal.testing.model import Script

TIMEOUT: Final = object()
"""In place of a decision or an event: the node's `timeout_s` runs out at once."""
AT_ONCE_S = 0.001
LOOK_EVERY_S = 0.05
TESTER = "tester"


@dataclass(frozen=True)
class Approve:
    """An approval, by this person or else by as many of the gate's approvers as it needs."""

    by: str | None = None


@dataclass(frozen=True)
class Reject:
    """A rejection, by this person or else by the gate's first approver."""

    comment: str = ""
    by: str | None = None


@dataclass(frozen=True)
class Revise:
    """Sends the gate's inputs, or only `node`, back with a comment."""

    comment: str
    node: str | None = None
    by: str | None = None


def run_scripted(
    swarm: Swarm,
    work: Work = None,
    *,
    gates: Mapping[str, Any] = {},
    events: Mapping[str, Any] = {},
    **options: Unpack[RunOptions],
) -> SwarmResult:
    """Does what `swarm.execute` does, but decides each gate and ends each wait as scripted.

    `gates` holds a decision or a question's answer, and `events` a wait's data, by the node's id.
    A wait for a length of time passes at once. One of either that is not in the script cancels
    the run, and raises `AssertionError`.
    """
    return block_on(run_scripted_async(swarm, work, gates=gates, events=events, **options))


async def run_scripted_async(
    swarm: Swarm,
    work: Work = None,
    *,
    gates: Mapping[str, Any] = {},
    events: Mapping[str, Any] = {},
    **options: Unpack[RunOptions],
) -> SwarmResult:
    """Does what `run_scripted` does, for code that awaits."""
    player, work = _Player(Script(gates), Script(events)), work or swarm.graph
    if graph := request_for(work, {}, swarm.toolbox.graphs).graph:
        work = graph.model_copy(deep=True)
        player.shorten_waits({node.id: node for node in work.nodes})
    handle = await swarm.start_async(work, **options)
    ended = asyncio.ensure_future(handle.wait())
    try:
        while not (await asyncio.wait([ended], timeout=LOOK_EVERY_S))[0]:
            await player.move(handle, await handle.status())
        return await handle.result()
    except (AssertionError, BadInput):
        await handle.cancel()
        raise
    finally:
        ended.cancel()
        await handle.leave()


class _Player:
    """Stands in for the people and the other systems of one run."""

    def __init__(self, gates: Script, events: Script) -> None:
        self._gates, self._events = gates, events
        self._done: set[object] = set()
        """A state may be older than the last move."""

    def shorten_waits(self, nodes: Mapping[str, Node], prefix: str = "") -> None:
        for id, node in nodes.items():
            script = self._gates if node.is_a_gate else self._events
            key = script.key_for(prefix + id)
            if isinstance(node, WaitNode) and node.for_s:
                node.for_s = AT_ONCE_S
            elif (node.is_a_gate or node.awaits) and key and script.entries[key] is TIMEOUT:
                if not node.timeout_s:
                    raise BadInput(f"{prefix + id!r} has no `timeout_s`, so it cannot time out.")
                node.timeout_s = AT_ONCE_S
            items = {"*": node.templates["each"]} if "each" in node.templates else {}
            self.shorten_waits({each.id: each for each in node.inner} | items, f"{prefix}{id}/")

    async def move(self, handle: AsyncRunHandle, state: RunState) -> None:
        for gate in state.waiting_for:
            if self._is_new((gate.gate, *gate.approved_by)):
                # A call's gate is `node:tool`, and a later round ends in `#2`.
                name = gate.gate.partition("#")[0]
                name = name if self._gates.key_for(name) else name.partition(":")[0]
                entry = Approve() if gate.approved_by else _take(self._gates, "gates", name)
                await _decide(handle, gate, entry)
                return
        for wait in state.waits:
            if self._is_new((wait.node, wait.key)):
                data = _take(self._events, "events", wait.node) if wait.event else TIMEOUT
                if wait.event and data is not TIMEOUT:
                    await handle.send(wait.event, as_json_value(data))
                else:
                    _require_soon(wait.node, wait.until)

    def _is_new(self, key: Sequence[object]) -> bool:
        is_new = key not in self._done
        self._done.add(key)
        return is_new


def _take(script: Script, name: str, path: str) -> Any:
    try:
        return script.take(path)
    except LookupError as error:
        raise AssertionError(f"The run waits, and `{name}` has {error}") from None


def _require_soon(name: str, end: datetime | None) -> None:
    if end is None or end > datetime.now(UTC) + timedelta(minutes=1):
        raise BadInput(
            f"{name!r} cannot be made to time out. That takes a node of the graph itself, and "
            "not of one that it names, and TIMEOUT outside any InTurn."
        )


async def _decide(handle: AsyncRunHandle, gate: OpenGate, entry: Any) -> None:
    people = [*gate.approvers, TESTER, f"{TESTER} {len(gate.approved_by) + 1}"]
    by = getattr(entry, "by", None) or next(x for x in people if x not in gate.approved_by)
    if isinstance(entry, Approve):
        await handle.approve(gate.gate, by)
    elif isinstance(entry, Reject):
        await handle.reject(gate.gate, by, entry.comment)
    elif isinstance(entry, Revise):
        await handle.revise(gate.gate, entry.comment, by, entry.node)
    elif entry is TIMEOUT:
        _require_soon(gate.gate, gate.deadline)
    else:
        await handle.answer(gate.gate, entry, by)
