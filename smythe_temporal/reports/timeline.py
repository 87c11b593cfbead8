"""When each node worked, as bars along one axis.

A run may work for ten minutes and wait for a week, so a long wait is drawn short and marked.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from smythe_temporal.client.results import Span
from smythe_temporal.reports.words import node_of
from smythe_temporal.spec.state import RunState

LONGEST_PAUSE = 0.08
"""As a share of all the working time."""
_NEAREST_BARS = 0.3
"""In percent. Nearer bars are drawn as one."""

Bar = tuple[float, float]
"""From and to, in percent of the axis."""


@dataclass(frozen=True)
class Timeline:
    """Where each node's work and each decision lies along the axis."""

    bars: dict[str, list[Bar]]
    """By node, with the work of the nodes under it."""
    decisions: dict[str, list[float]]
    pauses: list[Bar]
    """The waits that were shortened."""
    seconds: float
    paused_s: float


def timeline_of(state: RunState, trace: Sequence[Span]) -> Timeline:
    """Places the run's steps and decisions on one axis."""
    now = datetime.now(UTC)
    steps = [
        (span.node, span.started_at.timestamp(), _end_of(span, now).timestamp())
        for span in trace
        if span.kind == "step"
    ]
    votes = [(node_of(each.gate), each.at.timestamp()) for each in state.decisions]
    busy = _merged([*((start, end) for _, start, end in steps), *((at, at) for _, at in votes)], 0)
    axis = _Axis(busy)
    bars, decisions = defaultdict(list), defaultdict(list)
    for node, start, end in steps:
        while node:
            bars[node].append((axis.at(start), axis.at(end)))
            node = node.rpartition("/")[0]
    for gate, at in votes:
        decisions[gate].append(axis.at(at))
    return Timeline(
        bars={node: _merged(each, _NEAREST_BARS) for node, each in bars.items()},
        decisions=dict(decisions),
        pauses=[(axis.at(start), axis.at(end)) for start, end in axis.pauses],
        seconds=busy[-1][1] - busy[0][0] if busy else 0,
        paused_s=sum(end - start for start, end in axis.pauses),
    )


class _Axis:
    def __init__(self, busy: list[Bar]) -> None:
        longest = max(sum(end - start for start, end in busy) * LONGEST_PAUSE, 0.001)
        self.pauses: list[Bar] = []
        self._starts, self._offsets, self._length = [start for start, _ in busy], [], 0.0
        for at, (start, end) in enumerate(busy):
            before = busy[at - 1][1] if at else start
            is_long = start - before > max(longest, 1)
            self.pauses += [(before, start)] if is_long else []
            self._offsets.append(self._length + (longest if is_long else start - before))
            self._length = self._offsets[-1] + end - start

    def at(self, moment: float) -> float:
        index = bisect_right(self._starts, moment) - 1
        along = self._offsets[index] + moment - self._starts[index]
        return round(100 * along / (self._length or 1), 2)


def _end_of(step: Span, now: datetime) -> datetime:
    return max(
        step.ended_at or (now if step.status == "running" else step.started_at), step.started_at
    )


def _merged(spans: Iterable[Bar], within: float) -> list[Bar]:
    merged: list[Bar] = []
    for start, end in sorted(spans):
        if merged and start - merged[-1][1] <= within:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
