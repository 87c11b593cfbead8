"""What changed between two rounds of a gate."""

import asyncio
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal

from smythe_temporal.client.status import describe, previewed
from smythe_temporal.reports.outputs import asked_about
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.journal import Note
from smythe_temporal.spec.state import RunState
from smythe_temporal.storage.values import Values
from smythe_temporal.worker.history import Execution, HistoryReader

MOST_PAIRS = 4_000_000
"""Matching is quadratic, so beyond this a stretch shows as replaced whole."""
CONTEXT_CHARS = 120

Piece = tuple[Literal["same", "del", "ins"], str]
Hunk = list[Piece]


def last_round(gate: OpenGate) -> str | None:
    """The rounds of a tool's gate are separate calls, not drafts of one thing."""
    question, _, round = gate.gate.partition("#")
    if not round.isdigit() or gate.kind not in ("approval", "plan"):
        return None
    return question if round == "2" else f"{question}#{int(round) - 1}"


async def changes_since_last_round(
    connection: Connection, state: RunState, gate: OpenGate
) -> dict[str, list[Hunk]] | None:
    """By node. None in a first round, or if the last one cannot be read back."""
    last = last_round(gate)
    earlier = await _state_at(connection, state.id, last) if last else None
    asked = next((g for g in earlier.waiting_for if g.gate == last), None) if earlier else None
    if earlier is None or asked is None:
        return None
    values = connection.store.of(state.id)
    old, new = await _texts(values, earlier, asked), await _texts(values, state, gate)
    return {
        id: await asyncio.to_thread(hunks, old.get(id, ""), new.get(id, ""))
        for id in {**new, **old}
        if old.get(id, "") != new.get(id, "")
    }


def hunks(old: str, new: str) -> list[Hunk]:
    """The changed lines, word by word."""
    return [
        list(_by_word("\n".join(before).strip(), "\n".join(after).strip()))
        for same, before, after in _stretches(old.splitlines(), new.splitlines())
        if not same and any(map(str.strip, [*before, *after]))
    ]


def _by_word(old: str, new: str) -> Iterator[Piece]:
    for same, before, after in _stretches(*(re.findall(r"\s*\S+", text) for text in (old, new))):
        gone, come = "".join(before), "".join(after)
        if not same:
            changed: list[Piece] = [("del", gone), ("ins", come)]
            yield from (piece for piece in changed if piece[1])
        elif len(come) > 3 * CONTEXT_CHARS:
            yield "same", f"{come[:CONTEXT_CHARS]} … {come[-CONTEXT_CHARS:]}"
        else:
            yield "same", come


def _stretches(old: list[str], new: list[str]) -> list[tuple[bool, list[str], list[str]]]:
    if len(old) * len(new) > MOST_PAIRS:
        return [(False, old, new)]
    codes = SequenceMatcher(None, old, new).get_opcodes()
    return [(tag == "equal", old[a:b], new[c:d]) for tag, a, b, c, d in codes]


async def _texts(values: Values, state: RunState, gate: OpenGate) -> dict[str, str]:
    shown = {"": gate.details, **{node.id: node.output for node in asked_about(state, gate)}}
    return {id: await values.text(value or "") for id, value in shown.items()}


async def _state_at(connection: Connection, run_id: str, gate: str) -> RunState | None:
    """The run as it stood when the gate opened, whatever was revised since."""
    reader, run = HistoryReader(connection.client, run_id), await describe(connection, run_id)
    wanted = run and run.run_id
    while run and wanted:
        events = await reader.events(wanted)
        execution = Execution(await reader.input_of(events[0]))
        for event in events:
            notes = (each for each in await reader.take(execution, event) if isinstance(each, Note))
            if any(note.gate and note.gate.name == gate and not note.decision for note in notes):
                state = await previewed(execution.left_open().model_copy(update={"inbox": []}), run)
                return state if any(each.gate == gate for each in state.waiting_for) else None
        wanted = execution.carry.journal.earlier_execution
    return None
