"""A question about a run, which is answered by a small run of its own."""

import re
import secrets
from decimal import Decimal
from typing import Any

from smythe_temporal.client.results import executions_of, last_outputs
from smythe_temporal.client.status import state_of
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.base import Budget, counted, digest
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gaps import node_gaps
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.prose import listing
from smythe_temporal.spec.request import About
from smythe_temporal.spec.state import RunState
from smythe_temporal.storage.values import Values, safe_name
from smythe_temporal.tables.spec import Table

DEFAULT_BUDGET_USD = Decimal(5)
LONGEST_QUESTION = 10_000
PART_CHARS = 20_000
GAPS_TOLD = 50
NAMED_FROM = 200
"""A longer question may be too long for a run's state to hold, so its start names the run."""
_SUBJECT = "subject.txt"
_ID = re.compile(r"(ask-[0-9a-f]{16})-[0-9a-f]{8}")

_PERSONA = (
    "You answer a deal team's questions about work that has been done for it. You lead with the "
    "answer, keep it short, and say so plainly when the material does not tell."
)
_INSTRUCTION = (
    "The inputs are the results of that work, and what is missing from them. A cell whose state "
    "is `edited` is a person's correction. Say so if anything that is missing could change your "
    "answer."
)
_CHECK = (
    " The results may be wrong or silent, so look in the documents before you answer, and say "
    "where they differ from the results."
)


def family_of(run_id: str) -> str:
    """Returns how the ids of the questions about a run begin, by which `delete` finds them."""
    asked = _ID.fullmatch(run_id)
    return asked[1] if asked else f"ask-{digest(run_id)[:16]}"


def question_id(run_id: str, key: str | None = None) -> str:
    """Returns an id for a question about a run. The same `key` gives the same one."""
    return f"{family_of(run_id)}-{digest(key)[:8] if key else secrets.token_hex(4)}"


def questions_among(runs: list[Values]) -> dict[str, list[str]]:
    """Returns the ids of the stored runs that are questions, by `family_of`."""
    found: dict[str, list[str]] = {}
    for values in runs:
        if (id := _ID.match(values.name)) and safe_name(id[0]) == values.name:
            found.setdefault(id[1], []).append(id[0])
    return found


def is_question(run_id: str) -> bool:
    """Whether the run is one that `ask` started."""
    return bool(_ID.fullmatch(run_id))


async def note_subject(connection: Connection, question_id: str, run_id: str) -> None:
    """Records which run a question is about, or is a follow-up about."""
    subject = await subject_of(connection, run_id) or run_id
    await connection.store.of(question_id).write(_SUBJECT, subject.encode())


async def subject_of(connection: Connection, run_id: str) -> str | None:
    """Returns the run that a question is about, which has its files. Other runs have none."""
    subject = await connection.store.of(run_id).read(_SUBJECT)
    return subject.decode() if subject else None


def budget_within(usual: Budget | None) -> Decimal:
    """Returns the budget of a question that sets none, given that of a run that sets none."""
    return min(usual, DEFAULT_BUDGET_USD) if isinstance(usual, Decimal) else DEFAULT_BUDGET_USD


async def question_about(
    connection: Connection, run_id: str, question: str, usual_budget: Budget | None
) -> tuple[ExecutionGraph, dict[str, Any]]:
    """Returns the graph that answers a question, and the options that tie it to the run."""
    if not question.strip() or len(question) > LONGEST_QUESTION:
        raise BadInput(f"Give a question of 1 to {LONGEST_QUESTION:,} characters.")
    state = await state_of(connection, run_id)
    results = await _results(state, connection.store.of(run_id))
    if not (results or state.coverage):
        raise BadInput(
            f"The run {run_id!r} is {state.status}, and has no documents or results to ask about."
        )
    executions = await executions_of(connection, run_id)
    plan = executions[-1].carry.journal.plan if executions else None
    has_room, missing = state.coverage is not None, _missing(state)
    answerer = {
        "agent": {"name": "Answerer", "persona": _PERSONA},
        "label": f"{_INSTRUCTION}{_CHECK * has_room}\n\nThe question: ${{question}}",
        "docs": has_room,
        "cite": has_room,
        "failure_policy": "retry",
    }
    told = [f"The work's goal: {state.goal or 'not given'}\n\n{missing}".strip(), *results]
    graph = {
        "goal": "${question}",
        "inputs": {"question": None},
        # A map reads its items in stages, where they are more than its model can take.
        "nodes": [{"id": "answer", "kind": "map", "over": told, "reduce": answerer}],
        "model": (plan and plan.graph.model) or _last_model(state),
        "prices": plan.graph.prices if plan else {},
    }
    about = About(run=run_id, room=state.coverage and state.coverage.index, gap=_gap(state))
    return ExecutionGraph.model_validate(graph), {
        "tenant": state.tenant,
        "name": "" if len(question) <= NAMED_FROM else f"{' '.join(question.split())[:150]}…",
        "inputs": {"question": question},
        "about": about,
        # A budget that is stated refuses a model with no price.
        "max_budget_usd": None if state.unpriced_models else budget_within(usual_budget),
        **({"docs": {}} if has_room else {}),
    }


async def _results(state: RunState, values: Values) -> list[str]:
    """The last outputs, and the tables and registers that led to them, but no earlier drafts."""
    last = {node.id for node in last_outputs(state)}
    readers = {node.id.partition("/")[0] for node in state.nodes if node.file}
    last |= {id for node in state.nodes if node.id in readers for id in [node.id, *node.hands_on]}
    parts: list[str] = []
    for node in state.nodes:
        if node.id in last and node.status == "completed" and node.output:
            text = await values.text(node.output)
            pieces = re.findall(rf"(?s).{{1,{PART_CHARS}}}(?:\n|\Z)|.{{{PART_CHARS}}}", text)
            kind = "table" if Table.from_output(text) else "result"
            parts += (
                f"The {kind} of {node.id!r}, part {number} of {len(pieces)}:\n{piece}"
                for number, piece in enumerate(pieces, 1)
            )
    return parts


def _missing(state: RunState) -> str:
    gaps = {gap.name: gap.reason for gap in state.gaps}
    listed = listing("Missing from its results:", gaps, GAPS_TOLD, state.more_gaps)
    return f"The work is {state.status}.\n\n{listed}"


def _gap(state: RunState) -> str | None:
    """The files that could not be read come with the room, so only the work's gaps are named."""
    gaps = list(node_gaps({node.id: node for node in state.nodes}))
    if gaps:
        return f"The results of {state.id!r} have {counted(len(gaps), 'gap')}. {gaps[0]}"
    if state.status == "completed":
        return None
    return f"The results of {state.id!r} are not final, since it is {state.status}."


def _last_model(state: RunState) -> str | None:
    """The question goes to a model that has been trusted with this deal already."""
    models = (node.model for node in [*last_outputs(state), *reversed(state.nodes)])
    return next(filter(None, models), None)
