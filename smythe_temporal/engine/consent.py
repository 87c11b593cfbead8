"""No side effect without a decision: what a call waits for, and who decides about it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from smythe_temporal.spec.base import digest
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gates import Gate, GateKind, Panel, Question
from smythe_temporal.spec.steps import Join
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.spec.values import Value

if TYPE_CHECKING:
    from smythe_temporal.engine.context import Context


@dataclass(frozen=True)
class Effect:
    """A step's call to a tool, an activity or a market callable, as a person is asked about it."""

    key: str
    """The key of its gate, which the steps of one call share."""
    name: str
    arguments: Sequence[Value]
    """The pieces of the text that is shown."""
    declared: Declaration
    kind: GateKind = "call"
    is_replaceable: bool = False
    """After a timeout its kind asks whether to call another, so it is not offered again."""


async def obtain(context: "Context[Any]", effect: Effect) -> None:
    """Returns once the call may be made. Raises `BadInput` for a tool call that is turned down."""
    await _wait_for_reviewers(context, effect)
    reason = _reason_to_ask(context, effect.declared)
    # A decision stands even if its reason has gone, or a call that was refused would now be made.
    if reason is None and not context.has_gate(effect.key):
        return
    details = effect.arguments[0]
    if len(effect.arguments) > 1:
        details = (await context.step(f"{effect.key}/shown", Join(pieces=effect.arguments))).text
    question = Question(
        name=f"{context.path}:{effect.name}",
        kind=effect.kind,
        text=f"May {context.path} call {effect.name} with these arguments? {reason or ''}".strip(),
        details=details,
        shown=digest(effect.name, details),
    )
    earlier = _earlier_panels(context) if context.is_redoing else []
    panels = [*_own_panels(context, [effect.declared]), *earlier]
    gate = await _ask_each(context, effect.key, question, panels)
    if gate.verdict != "approve":
        how = "asked for a change" if gate.verdict == "revise" else "rejected it"
        raise BadInput(f"This call was not made: {gate.by} {how}. {gate.comment}".strip())
    await _wait_for_reviewers(context, effect)  # a revision may have reset one meanwhile


async def ask_to_repeat(
    context: "Context[Any]", key: str, question: Question, declared: Iterable[Declaration]
) -> Gate:
    """Puts a call whose outcome is unknown to the people who let it be made."""
    panels = [*_own_panels(context, declared), *_earlier_panels(context)]
    return await _ask_each(context, key, question, panels)


def _reason_to_ask(context: "Context[Any]", declared: Declaration) -> str | None:
    """None where no gate is needed, and empty where the worker or the graph asked for one."""
    if not declared.read_only:
        if context.is_redoing and context.is_in_a_fork:
            return "The run is a fork, and this may repeat a side effect of the old run."
        if context.is_redoing:
            return "An earlier try at this work has had side effects, which this may repeat."
        if gate := next(filter(None, map(_bypassed_gate, context.lineage)), None):
            return f"It comes after {gate}, where nobody was asked."
        if context.plan.untrusted:
            return "The run's graph is not one of this service's own."
        if context.plan.sample:
            return "The run is a sample, so it has read only some of the documents."
        if any(each.node.panel is not None for each in context.lineage):
            return ""
    return "" if declared.needs_approval else None


def _bypassed_gate(context: "Context[Any]") -> str | None:
    return context.siblings.bypassed_gate(context.node)


async def _wait_for_reviewers(context: "Context[Any]", effect: Effect) -> None:
    if not effect.declared.read_only:
        await context.reviewed()


def _own_panels(context: "Context[Any]", declared: Iterable[Declaration]) -> list[Panel]:
    """The worker's come first, and a graph can only add to them."""
    in_the_graph = (each.node.panel for each in context.lineage)
    return [*(Panel(approvers=each.approvers) for each in declared), *filter(None, in_the_graph)]


def _earlier_panels(context: "Context[Any]") -> list[Panel]:
    records = (record for each in context.lineage for record in each.siblings.before(each.node))
    return [panel for record in records for panel in record.panels]


async def _ask_each(
    context: "Context[Any]", key: str, question: Question, panels: list[Panel]
) -> Gate:
    """Opens a gate for each panel in turn, but for those that the approvals so far satisfy."""
    # Any one person at the first gate can end the matter, so named people go first.
    panels = sorted((p for p in panels if not p.is_anyone), key=lambda p: not p.approvers)
    approved_by: list[str] = []
    for number, panel in enumerate(dict.fromkeys(panels or [Panel()])):
        if panel.is_met_by(approved_by):
            continue
        who = {"approvers": list(panel.approvers), "quorum": panel.quorum}
        asked = question.model_copy(update=who)
        gate = await context.gate(f"{key}/p{number}" if number else key, asked)
        # A gate that the journal holds with other approvers was the only one of its rule.
        if gate.verdict != "approve" or gate.question.panel != panel:
            break
        approved_by += gate.approved_by
    return gate
