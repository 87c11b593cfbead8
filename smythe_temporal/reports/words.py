"""Figures, states and gaps in a reader's words, the same in every format."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from smythe_temporal.client.quotes import CitedText, Source, visible
from smythe_temporal.documents.spec import FileInfo
from smythe_temporal.reports.advice import advice_in
from smythe_temporal.spec.base import counted, dollars
from smythe_temporal.spec.gaps import UNFINISHED, Gap, file_gap, node_gaps, unfinished_files
from smythe_temporal.spec.gates import Decision
from smythe_temporal.spec.state import NodeState, RunState

VERDICTS = {
    "approve": "Approved",
    "reject": "Rejected",
    "revise": "Sent back",
    "answer": "Answered",
}
WHAT_A_CHECK_PROVES = (
    "Each quote was looked up in its file, and each figure beside it in that passage, with no "
    "model. That proves that they are there, not that they support the claim: read the passage."
)


def verdict(decision: Decision) -> str:
    """Words what was decided, as in `Edited and approved`."""
    return "Edited and approved" if decision.edits else VERDICTS[decision.decision]


def changes(decision: Decision) -> list[list[str]]:
    """Returns what a person changed, as rows of the place, what was there and what is."""
    rows = []
    for edit in decision.edits:
        rows += [[edit.place, old, new] for old, new in edit.changes]
        if edit.more_passages:
            rows.append([edit.place, f"And {edit.more_passages:,} more: see the JSON record.", ""])
    return [[visible(text) for text in row] for row in rows]


def moment(at: datetime) -> str:
    """Words a moment, as in `3 May 2026, 14:05 UTC`."""
    at = at.astimezone(UTC)
    return f"{at.day} {at:%b %Y, %H:%M} UTC"


def duration(seconds: float) -> str:
    """Words a time in its two largest units, as in `2 h 5 min`."""
    whole = round(seconds)
    for size, unit, part, smaller in (
        (86400, "d", 3600, "h"),
        (3600, "h", 60, "min"),
        (60, "min", 1, "s"),
    ):
        if whole >= size:
            return f"{whole // size} {unit} {whole % size // part} {smaller}"
    return f"{seconds:.1f} s"


def age(seconds: float) -> str:
    """Words how long something has waited, in its largest unit, as in `3 days`."""
    for size, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= size:
            return counted(int(seconds // size), unit)
    return "less than a minute"


def node_of(gate: str) -> str:
    """Returns the node that a gate's name begins with."""
    return gate.partition("#")[0].partition(":")[0]


def place(source: Source) -> str:
    """Words the file of a quote, and the place in it."""
    where = source.passage.place if source.passage else source.page and f"p.{source.page}"
    return f"{source.file}, {where}" if where else source.file or "No document"


def tally(nodes: Sequence[NodeState]) -> str:
    """Words how many of the nodes are done, not needed, failed and skipped."""
    statuses = Counter[str](node.status for node in nodes)
    others = ("not_needed", "failed", "rejected", "skipped")
    rest = [f", {statuses[each]:,} {each.replace('_', ' ')}" for each in others if statuses[each]]
    return f"{statuses['completed']:,} of {len(nodes):,} done{''.join(rest)}"


def verified(sources: Sequence[Source]) -> str:
    """Words how many of the quotes are verified."""
    return f"{sum(source.verified for source in sources):,} of {len(sources):,} verified"


def untraced(*texts: CitedText) -> str | None:
    """Returns the warning that stands above texts with untraced figures."""
    figures = [each.written for text in texts for each in text.untraced]
    listed = "; ".join(figures[:10]) + ("; and more" if figures[10:] else "")
    told = f"{counted(len(figures), 'figure')} could not be traced to the documents: {listed}."
    return visible(told) if figures else None


def warnings(state: RunState, sources: Sequence[Source], memo: Sequence[CitedText]) -> list[str]:
    """Returns all that a reader must know before the memo."""
    failed = sum(not source.verified for source in sources)
    doubts = failed and f"{counted(failed, 'quote')} of {len(sources):,} could not be verified."
    lacking = gaps_warning(state)
    found = [unfinished_warning(state), lacking and f"{lacking} See Coverage, below.", doubts]
    found += [untraced(*memo), visible(state.reuse.warning or "") if state.reuse else None]
    return [each for each in found if each]


def gaps_warning(state: RunState) -> str | None:
    """Returns the warning that stands above a result with gaps."""
    if not state.gap_count:
        return None
    names = list(dict.fromkeys(gap.name for gap in state.gaps))
    listed = ", ".join(names[:3]) + (" and more" if names[3:] or state.more_gaps else "")
    sample = "This is a sample of the documents. " * bool(state.coverage and state.coverage.sample)
    return visible(f"{sample}This work has {counted(state.gap_count, 'gap')}: {listed}.")


def unfinished_warning(state: RunState) -> str | None:
    """Returns why the text is not a finished memo, if it is not."""
    if state.status == "completed":
        return None
    if state.waiting_for:
        gates = ", ".join(gate.gate for gate in state.waiting_for[:5])
        return f"This is a draft. It is waiting for a decision at {gates}."
    if state.status == "paused":
        return "This is work in progress. The run is paused."
    if state.waits:
        return f"This is work in progress. {visible(str(state.waits[0]))}"
    if state.is_open:
        return "This is work in progress. The run has not finished."
    ending = f"This work is unfinished. The run ended as {state.status.replace('_', ' ')}."
    return f"{ending} {advice_in(state.error).cause}".strip()


def spend(state: RunState) -> str:
    """Words the run's cost, with its budget and whatever is uncertain."""
    budget = "" if state.budget_usd is None else f" of a budget of {dollars(state.budget_usd)}"
    sentences = [f"Spent: {dollars(state.cost_usd)}{budget}."]
    sentences += state.reuse.lines()[:1] if state.reuse else []
    if state.unconfirmed_usd:
        lost = dollars(state.unconfirmed_usd)
        sentences.append(f"That counts {lost} for calls that were cut off, at their worst case.")
    if state.unpriced_models:
        sentences.append(f"It leaves out {', '.join(state.unpriced_models)}: no price is known.")
    return " ".join(sentences)


def done_by(node: NodeState) -> str:
    """Words a node's agents, in the order in which they worked, and its model."""
    return visible(" · ".join(filter(None, [" → ".join(node.route), node.model])))


def title(goal: str) -> str:
    """Returns a title from the first line of a goal, which may be a long brief."""
    line = goal.strip().partition("\n")[0].rstrip(".")
    return visible(line if len(line) <= 140 else f"{line[:140].rpartition(' ')[0] or line[:140]}…")


def files_read(files: Sequence[FileInfo], state: RunState) -> list[FileInfo]:
    """Returns the files that gave text, and whose readers have finished."""
    unfinished = unfinished_files(_by_id(state))
    if state.coverage and (sample := set(state.coverage.sample)):
        files = [file for file in files if file.name in sample]
    return [file for file in files if file.chars and (file.copy_of or file.name) not in unfinished]


def files_tally(files: Sequence[FileInfo], state: RunState) -> str:
    """Words how many of the files were read."""
    done = files_read(files, state)
    partly = sum(bool(file.problems) for file in done)
    counts = f"{len(done):,} of {len(files):,} read"
    counts += f", {partly:,} only in part" if partly else ""
    count = len(copies(files))
    return counts + ("", "; 1 is a copy", f"; {count:,} are copies")[min(count, 2)]


def copies(files: Sequence[FileInfo] | None) -> dict[str, str]:
    """What to say of each file that is identical to another, by its name."""
    return {file.name: f"A copy of {file.copy_of}." for file in files or [] if file.copy_of}


def not_read(files: Sequence[FileInfo] | None, state: RunState) -> list[Gap]:
    """Returns every file's gaps, and the files that a stopped or open run has yet to read."""
    readers = (n for n in state.nodes if n.status in ("pending", "running", "waiting"))
    to_come = (file for node in readers for file in node.group or [node.file or ""])
    return [
        *(file_gap(problem) for file in files or [] for problem in file.problems),
        *(Gap(file=file, reason=UNFINISHED) for file in dict.fromkeys(to_come) if file),
    ]


def not_done(state: RunState) -> list[Gap]:
    """Returns every node's gap, however many there are, and the nodes at which the run failed."""
    failed = (node for node in state.nodes if node.status == "failed")
    stopped_at = (Gap(node=node.id, reason=node.error or "It failed.") for node in failed)
    return [*node_gaps(_by_id(state)), *stopped_at]


def _by_id(state: RunState) -> dict[str, NodeState]:
    return {node.id: node for node in state.nodes}
