"""A gate's page: what is being approved, what changed since its last round, and the decision."""

import asyncio
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.datastructures import FormData

from smythe_temporal.client.control import open_gate
from smythe_temporal.client.quotes import check_texts
from smythe_temporal.client.status import describe, preview_state
from smythe_temporal.reports.record import asked_about, images_of
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.base import counted, digest
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gates import Decision, OpenGate
from smythe_temporal.spec.journal import Note
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.state import RunState
from smythe_temporal.storage.values import Values
from smythe_temporal.web.access import Caller, why_not
from smythe_temporal.web.answers import answer_in, fields_of
from smythe_temporal.web.changes import Hunk, hunks
from smythe_temporal.web.common import GATE, go_to, page, path, status_and_text
from smythe_temporal.web.editing import changes_in, editable, is_in_place
from smythe_temporal.web.grid import finished_grids, view_of
from smythe_temporal.web.rows import Query
from smythe_temporal.web.runs import Approving, Runs, Verdict, Viewing
from smythe_temporal.web.uploads import MAX_REQUEST_BYTES
from smythe_temporal.worker.history import Execution, HistoryReader

router = APIRouter(include_in_schema=False)
COMMENT_CHARS = 10_000
MOST_DECISIONS = 30
"""Of other gates, of which a map may have thousands."""
_BLANK = FormData()


@router.get(GATE)
async def gate_page(request: Request, runs: Viewing, id: str, gate: str) -> Response:
    """Shows exactly what the gate asks about."""
    return await _shown(request, runs, id, gate)


@router.post(GATE, max_body_size=MAX_REQUEST_BYTES)
async def decide_gate(request: Request, runs: Approving, id: str, gate: str) -> Response:
    """Takes the decision, or shows the gate again with the reason why it did not count."""
    await runs.require(id)
    form, verdict = await request.form(max_part_size=MAX_REQUEST_BYTES), None
    try:
        verdict = await _verdict_in(form, runs, id, gate)
        await runs.decide(id, gate, verdict)
    except (HTTPException, BadInput) as error:
        if isinstance(error, HTTPException) and error.status_code != 409:
            raise
        if not (verdict and await _was_taken(runs, id, gate, verdict)):
            # The form shows what the schema takes better than its JSON does.
            refusal = status_and_text(error)[1].partition(" Give JSON that fits ")[0]
            return await _shown(request, runs, id, gate, refusal, form)
    # The script then lets go of its copy of the changes.
    taken = f"?taken={_draft_of(runs.caller, id, gate)}#decided" if verdict.has_edits else ""
    return go_to(path("runs", id) + taken)


async def _verdict_in(form: FormData, runs: Runs, id: str, name: str) -> Verdict:
    fields: dict[str, Any] = {key: form.get(key) for key in ("decision", "node", "shown")}
    fields["comment"] = comment = _comment_in(form)
    if (over := len(comment) - COMMENT_CHARS) > 0:
        raise BadInput(f"The comment is {counted(over, 'character')} too long. Shorten it.")
    if fields["decision"] == "reject" and not comment.strip():
        raise BadInput("Say why you reject it.")
    if fields["decision"] == "approve":
        fields |= changes_in(form)
    if fields["decision"] == "answer":
        state = await runs.state(id)
        if all(each.gate != name for each in state.waiting_for):  # as it stood, for a second click
            state = await _state_at(runs.connection, id, name) or state
        fields["value"] = answer_in(form, open_gate(state, name).output_schema)
    return parse(Verdict, {key: each for key, each in fields.items() if each not in (None, "")})


def _comment_in(form: FormData) -> str:
    """A browser counts a line break as one character, and sends it as two."""
    return str(form.get("comment", "")).replace("\r\n", "\n")


async def _was_taken(runs: Runs, id: str, gate: str, verdict: Verdict) -> bool:
    """Whether this very decision has counted already, as after a second click."""
    state = await runs.state(id)
    sent = (gate, runs.caller.name, verdict.decision, verdict.comment.strip(), verdict.node)
    alike = [
        each
        for each in state.decisions
        if (each.gate, each.by, each.decision, each.comment or "", each.node) == sent
        and each.value == verdict.value
        and verdict.shown in ("", each.shown)
    ]
    edited = {edit.node for each in alike for edit in each.edits}
    return bool(alike) and await is_in_place(runs, state, verdict, edited)


def _draft_of(caller: Caller, id: str, gate: str) -> str:
    """Names the changes that a person has yet to send. They outlast a round."""
    return digest(caller.name, caller.tenant, id, gate.partition("#")[0])[:16]


async def _shown(
    request: Request, runs: Runs, id: str, name: str, refusal: str = "", form: FormData = _BLANK
) -> Response:
    state, values = await runs.whole_state(id), runs.connection.store.of(id)
    question = name.partition("#")[0]
    rounds = [each for each in state.decisions if each.gate.partition("#")[0] == question]
    common = {"run": state, "name": name, "refusal": refusal, "comment": _comment_in(form)}
    status = 409 if refusal else 200
    gate = next((each for each in state.waiting_for if each.gate == name), None)
    if gate is None:
        newer = [each for each in state.waiting_for if each.gate.partition("#")[0] == question]
        common["had_changes"] = bool(form.get("changed"))
        return await page(request, "closed", status, newer=newer, rounds=rounds, **common)
    nodes = asked_about(state, gate)
    grids = {each.table.node: each for each in await finished_grids(runs, state, nodes)}
    texts = [(node.id, node.output) for node in nodes if node.id not in grids]
    outputs, sources, documents = await check_texts(runs.connection, state, texts)
    return await page(
        request,
        "gate",
        status,
        gate=gate,
        said=_said_before(state, rounds),
        outputs=outputs,
        views=[await view_of(each, Query()) for each in grids.values()],
        editable=editable(state, nodes) if gate.can_edit else [],
        draft=_draft_of(runs.caller, id, name),
        missing=[node for node in nodes if node.output is None],
        details=gate.details and await values.text(gate.details),
        images=await images_of(nodes, values),
        sources=sources,
        files=documents,
        redrafted=last_round(gate) is not None,
        changes=await changes_since_last_round(runs.connection, state, gate),
        cannot_approve=why_not(runs.caller, gate, gate.to_pass),
        cannot_decide=why_not(runs.caller, gate, "reject"),
        fields=fields_of(gate.output_schema) if gate.to_pass == "answer" else [],
        form=form,
        comment_chars=COMMENT_CHARS,
        **common,
    )


def _said_before(state: RunState, rounds: list[Decision]) -> list[Decision]:
    """This gate's decisions, and of the others the latest, those with a comment first."""
    others = sorted(state.decisions, key=lambda each: bool(each.remark))
    kept = set(map(id, [*rounds, *others[-MOST_DECISIONS:]]))
    return [each for each in state.decisions if id(each) in kept]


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
