"""A run's state in words."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Sequence

from smythe_temporal.cli.common import columns
from smythe_temporal.client.status import most_urgent
from smythe_temporal.spec.answers import described
from smythe_temporal.spec.base import counted, dollars
from smythe_temporal.spec.gates import Decision, OpenGate
from smythe_temporal.spec.state import NodeState, RunState
from smythe_temporal.spec.waits import OpenWait

MOST_NODES = 40
MOST_GAPS = 5
MOST_CHANGES = 5
MOST_WAITS = 10


def spend(state: RunState) -> str:
    """Words the run's cost, with its budget and whatever is reserved or uncertain."""
    text = dollars(state.cost_usd)
    if state.budget_usd is not None:
        text += f" of {dollars(state.budget_usd)}"
    if state.reserved_usd:
        text += f" ({dollars(state.reserved_usd)} reserved for calls in flight)"
    if state.unconfirmed_usd:
        text += f" ({dollars(state.unconfirmed_usd)} unconfirmed)"
    if state.unpriced_models:
        text += f" plus calls to {', '.join(state.unpriced_models)}, whose price is unknown"
    return text


def duration(seconds: float) -> str:
    """Words a time, as in `4.2s` or `3m 05s`."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{seconds:.1f}s"


def ending(state: RunState, resume: str) -> str:
    """Words how an attached run ended, and the command that would take it further."""
    ended = f"{state.status}{with_gaps(state)}"
    lines = [*coverage(state), f"Run {state.id}: {ended}. Cost: {spend(state)}.", state.error]
    lines += [batch.described(state.is_open) for batch in state.batches]
    if state.is_open:
        lines.append(f"The run stays open. Decide at its gate, then go on: {resume}")
    elif state.status != "completed" and "smythe-temporal resume" not in (state.error or ""):
        lines.append(f"Finished work is kept. To go on: {resume}")
    elif state.status == "completed" and state.has_skipped_work:
        lines.append(f"To try the skipped work again: {resume} --retry-skipped")
    if state.coverage and state.coverage.sample:
        reuse = f"--reuse {shlex.quote(state.id)}"
        lines.append(f"This was a sample. For the whole, put {reuse} in place of --sample.")
    return "\n".join(filter(None, lines))


def with_gaps(state: RunState) -> str:
    """Returns what follows a status, so that `completed` never stands alone for less than all."""
    return f" with {counted(state.gap_count, 'gap')}" if state.gap_count else ""


def coverage(state: RunState) -> list[str]:
    """Returns the lines that say what was read, how the quotes fared, and what is missing."""
    lines = []
    if room := state.coverage:
        lines.append(f"Documents: {room.files - room.unread_files:,} of {room.files:,} files read.")
    if state.quotes.total:
        lines.append(f"Quotes: {state.quotes}.")
    return [*lines, *(state.reuse.lines() if state.reuse else []), *gaps(state)]


def gaps(state: RunState) -> list[str]:
    """Returns the first few gaps under a heading, or no lines if there are none."""
    shown = state.gaps[:MOST_GAPS]
    lines = ["Gaps:"] if shown else []
    lines += [f"  {'Not done' if gap.node else 'Not read'}: {gap}" for gap in shown]
    if more := state.gap_count - len(shown):
        lines.append(f"  … and {more:,} more, which the report lists")
    return lines


def question(gate: OpenGate) -> str:
    """Words what a gate asks, who may answer, and by when."""
    lines = [f"Gate {gate.gate}: {gate.question}"]
    if gate.quotes and gate.quotes.total:
        lines.append(f"  Quotes: {gate.quotes}")
    if gate.output_schema:
        lines.append(f"  Answer with: {described(gate.output_schema)}")
    if gate.edited_by:
        lines.append(f"  Edited by: {gate.edited_by}")
    if gate.approvers:
        lines.append(f"  Approvers: {', '.join(gate.approvers)}")
    if gate.quorum:
        so_far = f" ({', '.join(gate.approved_by)})" if gate.approved_by else ""
        lines.append(f"  Approvals: {len(gate.approved_by)} of {gate.quorum}{so_far}")
    if gate.deadline:
        lines.append(f"  Deadline: {gate.deadline:%Y-%m-%d %H:%M:%S} UTC")
    return "\n".join(lines)


def how_to_decide(run_id: str, gate: OpenGate) -> str:
    """Words a gate's question, and the commands that answer it."""
    where = shlex.join([run_id, gate.gate])
    by = " --by NAME" if gate.approvers or gate.quorum else ""
    lines = [question(gate)]
    if gate.about or gate.details:
        read = shlex.join(["result", run_id, "--gate", gate.gate])
        lines.append(f"  smythe-temporal {read}")
    lines += [f"  {gate.command(run_id)}{by}", f"  smythe-temporal reject {where}{by}"]
    if gate.can_revise:
        lines.append(f"  smythe-temporal revise {where}{by} --comment TEXT")
    if gate.can_edit:
        lines.append("  To correct it, approve with --edit FILE, or --set ITEM/COLUMN=VALUE.")
    return "\n".join(lines)


def waits(state: RunState, most: int = MOST_WAITS) -> list[str]:
    """Returns the lines that say what the run waits for, its gates aside, and how to go on."""
    id = shlex.quote(state.id)
    lines = [f"Paused. To go on: smythe-temporal resume {id}"] if state.status == "paused" else []
    lines += [how_to_send(state.id, wait) for wait in state.waits[:most]]
    lines += [batch.described(state.is_open) for batch in state.batches[:most]]
    return lines + ([f"… and {more:,} more waits"] if (more := len(state.waits[most:])) else [])


def how_to_send(run_id: str, wait: OpenWait) -> str:
    """Words a wait, and the command that ends it if there is one."""
    command = shlex.join(["smythe-temporal", "send", run_id, wait.event or ""])
    return f"{wait}\n  {command} JSON" if wait.event else str(wait)


def changes(decision: Decision) -> list[str]:
    """Words the first few things that a person changed before approving."""
    pairs = [(edit.place, *change) for edit in decision.edits for change in edit.changes]
    lines = [
        f"  {place}: {_brief(old)} → {_brief(new)}" for place, old, new in pairs[:MOST_CHANGES]
    ]
    more = len(pairs[MOST_CHANGES:]) + sum(edit.more_passages for edit in decision.edits)
    return [*lines, f"  … and {more:,} more, which the report has"] if more else lines


def _brief(text: str) -> str:
    return textwrap.shorten(text, 100, placeholder=" …") or "(nothing)"


def tally(nodes: Sequence[NodeState]) -> str:
    """Words how many of the nodes are done."""
    statuses = Counter(node.status for node in nodes)
    skipped = f", {statuses['skipped']} skipped" if statuses["skipped"] else ""
    idle = f", {statuses['not_needed']} not needed" if statuses["not_needed"] else ""
    return f"{statuses['completed']} of {len(nodes)} nodes done{idle}{skipped}"


def overview(state: RunState) -> str:
    """Returns all that `status` prints."""
    status = f"{state.status}{with_gaps(state)}"
    lines = [f"Run {state.id}: {status}, {tally(state.nodes)}. Cost: {spend(state)}."]
    lines += [f"Name: {state.name}"] if state.name else []
    lines += [state.error] if state.error else []
    if origin := state.forked_from:
        lines.append(f"Forked from {origin.run} at {origin.node}. That run paid for what was kept.")
    lines += [f"Stalled: {state.stalled}"] if state.stalled else []
    lines += coverage(state)
    shown = most_urgent(state.nodes, MOST_NODES)
    lines += ["", *columns([_node_row(node) for node in shown])] if shown else []
    if len(shown) < len(state.nodes):
        lines.append(f"  … and {len(state.nodes) - len(shown)} more; --json lists all")
    lines += [f"\n{how_to_decide(state.id, gate)}" for gate in state.waiting_for]
    lines += [f"\n{each}" for each in waits(state)]
    if kept := [f"{name} ({count:,})" for name, count in state.kept_events.items()]:
        lines.append(f"\nEvents that no wait has taken: {', '.join(kept[:MOST_WAITS])}")
    lines += ["\nDecisions:"] if state.decisions or state.ignored_decisions else []
    lines += columns(
        [
            [
                f"  {each.at:%Y-%m-%d %H:%M} UTC",
                each.gate,
                each.decision,
                each.by,
                each.remark,
            ]
            for each in state.decisions
        ]
    )
    for each in (each for each in state.decisions if each.edits):
        lines += [f"Changed by {each.by} at {each.gate}:", *changes(each)]
    lines += [f"  ignored {each.received}: {each.reason}" for each in state.ignored_decisions]
    return "\n".join(lines)


def _node_row(node: NodeState) -> list[str]:
    time = duration(node.seconds) if node.seconds else ""
    cost = dollars(node.cost_usd) if node.cost_usd else ""
    attempts = f"{node.attempts} attempts" if node.attempts > 1 else ""
    why = node.error or node.gap or node.reason
    remark = why or node.progress or " → ".join(node.route) or attempts
    return [f"  {node.id}", node.status, time, cost, remark[:120]]
