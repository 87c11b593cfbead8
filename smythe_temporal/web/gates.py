"""A gate's page: exactly what is being approved, and the decision."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response

from smythe_temporal.reports.outputs import asked_about, checked, images_of
from smythe_temporal.spec.gates import Vote, objection
from smythe_temporal.web.changes import changes_since_last_round, last_round
from smythe_temporal.web.pages import go_to, page
from smythe_temporal.web.paths import GATE, path
from smythe_temporal.web.runs import Approving, Runs, Verdict, Viewing

router = APIRouter(include_in_schema=False)


@router.get(GATE)
async def gate_page(request: Request, runs: Viewing, id: str, gate: str) -> Response:
    return await _shown(request, runs, id, gate)


@router.post(GATE)
async def decide_gate(
    request: Request, runs: Approving, id: str, gate: str, verdict: Annotated[Verdict, Form()]
) -> Response:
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
    outputs, sources, documents = await checked(runs.connection, state, texts)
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
