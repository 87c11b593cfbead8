"""A gate's page: what is being approved, what changed since its last round, and the decision."""

import asyncio
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Request, Response

from smythe_temporal.client.quotes import check_texts
from smythe_temporal.client.status import describe, preview_state
from smythe_temporal.reports.record import asked_about, images_of
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.gates import OpenGate, Vote, objection
from smythe_temporal.spec.journal import Note
from smythe_temporal.spec.state import RunState
from smythe_temporal.storage.values import Values
from smythe_temporal.web.common import GATE, go_to, page, path
from smythe_temporal.web.runs import Approving, Runs, Verdict, Viewing
from smythe_temporal.worker.history import Execution, HistoryReader

router = APIRouter(include_in_schema=False)
MOST_PAIRS = 4_000_000
"""Matching is quadratic, so beyond this a stretch shows as replaced whole."""
CONTEXT_CHARS = 120

Piece = tuple[Literal["same", "del", "ins"], str]
Hunk = list[Piece]


@router.get(GATE)
async def gate_page(request: Request, runs: Viewing, id: str, gate: str) -> Response:
    """Shows exactly what the gate asks about."""
    return await _shown(request, runs, id, gate)


@router.post(GATE)
async def decide_gate(
    request: Request, runs: Approving, id: str, gate: str, verdict: Annotated[Verdict, Form()]
) -> Response:
    """Takes the decision, or shows the gate again with the reason why it did not count."""
    verdict.comment, verdict.node = verdict.comment.replace("\r\n", "\n"), verdict.node or None
    try:
        await runs.decide(id, gate, verdict)
    except HTTPException as error:
        if error.status_code != 409:
            raise
        return await _shown(request, runs, id, gate, error.detail, verdict.comment)
    return go_to(path("runs", id))


async def _shown(
    request: Request, runs: Runs, id: str, name: str, refusal: str = "", comment: str = ""
) -> Response:
    state, values = await runs.whole_state(id), runs.connection.store.of(id)
    question = name.partition("#")[0]
    rounds = [each for each in state.decisions if each.gate.partition("#")[0] == question]
    common = {"run": state, "rounds": rounds, "refusal": refusal, "comment": comment}
    gate = next((each for each in state.waiting_for if each.gate == name), None)
    if gate is None:
        newer = [each for each in state.waiting_for if each.gate.partition("#")[0] == question]
        return await page(request, "closed", 409 if refusal else 200, newer=newer, **common)
    nodes = asked_about(state, gate)
    texts = [(node.id, node.output) for node in nodes]
    outputs, sources, documents = await check_texts(runs.connection, state, texts)
    mine = Vote(gate=name, decision="approve", by=runs.caller.name)
    return await page(
        request,
        "gate",
        409 if refusal else 200,
        gate=gate,
        outputs=outputs,
        missing=[node for node in nodes if node.output is None],
        details=gate.details and await values.text(gate.details),
        images=await images_of(nodes, values),
        sources=sources,
        files=documents,
        redrafted=last_round(gate) is not None,
        changes=await changes_since_last_round(runs.connection, state, gate),
        cannot_approve=objection(gate, mine),
        cannot_decide=objection(gate, mine.model_copy(update={"decision": "reject"})),
        **common,
    )


def last_round(gate: OpenGate) -> str | None:
    """Returns the name of the round that this one redrafts, if there is one.

    The rounds of a tool's gate are separate calls, not drafts of one thing.
    """
    question, _, round = gate.gate.partition("#")
    if not round.isdigit() or gate.kind not in ("approval", "plan"):
        return None
    return question if round == "2" else f"{question}#{int(round) - 1}"


async def changes_since_last_round(
    connection: Connection, state: RunState, gate: OpenGate
) -> dict[str, list[Hunk]] | None:
    """Returns the changes by node, or None if no earlier round can be read back."""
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
    """Returns the changed lines, word by word."""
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
                state = await preview_state(
                    execution.left_open().model_copy(update={"inbox": []}), run
                )
                return state if any(each.gate == gate for each in state.waiting_for) else None
        wanted = execution.carry.journal.earlier_execution
    return None
