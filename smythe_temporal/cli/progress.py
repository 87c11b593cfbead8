"""A run as it goes: a live table on a terminal, plain lines in a pipe."""

import math
import time

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from smythe_temporal.cli import display
from smythe_temporal.cli.common import columns, printable, say
from smythe_temporal.client.status import most_urgent
from smythe_temporal.spec.base import dollars
from smythe_temporal.spec.state import NodeState, RunState

COUNT_EVERY_S = 10
MARKS = {
    "pending": ("·", "dim"),
    "running": ("▶", "cyan"),
    "waiting": ("?", "yellow"),
    "completed": ("✓", "green"),
    "not_needed": ("○", "dim"),
    "skipped": ("-", "yellow"),
    "failed": ("✗", "red"),
    "rejected": ("✗", "red"),
}


class ProgressView:
    """What shows a run as it goes. This base only keeps the state."""

    def __init__(self, run_id: str) -> None:
        self.state = RunState(id=run_id)
        self.nodes: dict[str, NodeState] = {}

    def show(self, state: RunState) -> None:
        """Shows the state, which need hold only the nodes that changed."""
        self.state = state
        self.nodes.update({node.id: node for node in state.nodes})

    def pause(self) -> None:
        """Leaves the terminal to a question."""

    def resume(self) -> None:
        """Takes the terminal back after a question."""

    def close(self) -> None:
        """Leaves the final state on the screen."""


class PlainLines(ProgressView):
    """A line for each change, for a pipe or a log."""

    def __init__(self, run_id: str) -> None:
        super().__init__(run_id)
        self._counted_at = -math.inf
        say(f"Run {run_id}")

    def show(self, state: RunState) -> None:
        lines = [
            _line(node)
            for node in state.nodes
            if node.status not in ("pending", getattr(self.nodes.get(node.id), "status", None))
        ]
        if time.monotonic() - self._counted_at > COUNT_EVERY_S:
            counts = [f"{node.id}: {node.progress}" for node in state.nodes if node.progress]
            self._counted_at = time.monotonic() if counts else self._counted_at
            lines += counts
        told = set(map(str, self.state.waits))
        lines += [display.how_to_send(state.id, w) for w in state.waits if str(w) not in told]
        known = {(each.id, each.is_stopping) for each in self.state.batches}
        news = (x for x in state.batches if x.id and (x.id, x.is_stopping) not in known)
        lines += [batch.described() for batch in news if state.is_open]
        if state.status == "paused" != self.state.status:
            lines += display.waits(state, most=0)[:1]
        if state.stalled and state.stalled != self.state.stalled:
            lines.append(f"Stalled: {state.stalled}")
        if lines:
            say("\n".join(lines))
        super().show(state)


def _line(node: NodeState) -> str:
    text = f"{node.id}: {node.status}"
    if node.status == "completed" and (node.cost_usd or node.seconds > 0.05):
        text += f" in {display.duration(node.seconds)} for {dollars(node.cost_usd)}"
    return f"{text} ({node.error})" if node.status == "skipped" else text


class LiveTable(ProgressView):
    """A table that is drawn again in place, for a terminal."""

    def __init__(self, run_id: str) -> None:
        super().__init__(run_id)
        self._running_since: dict[str, float] = {}
        self._console = Console(stderr=True)
        self._live: Live | None = None
        self.resume()

    def show(self, state: RunState) -> None:
        super().show(state)
        for node in state.nodes:
            if node.status == "running":
                self._running_since.setdefault(node.id, time.monotonic())
            else:
                self._running_since.pop(node.id, None)
        if self._live:
            self._live.update(self._render(), refresh=True)

    def resume(self) -> None:
        self._live = Live(
            self._render(),
            console=self._console,
            auto_refresh=False,
            redirect_stdout=False,
            transient=True,
        )
        self._live.start()

    def pause(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def close(self) -> None:
        self.pause()
        self._console.print(self._render())

    def _render(self) -> RenderableType:
        nodes = list(self.nodes.values())
        notes = [display.how_to_decide(self.state.id, gate) for gate in self.state.waiting_for[:1]]
        notes = "\n".join(
            [*notes, *display.waits(self.state, 2), self.state.stalled or ""]
        ).splitlines()
        shown = most_urgent(nodes, max(self._console.height - 6 - len(notes), 3))
        # A narrow terminal cuts each line at its end, so state, time and cost stay whole.
        rows = [
            Text(printable(line), MARKS[node.status][1], no_wrap=True, overflow="ellipsis")
            for node, line in zip(shown, columns([*map(self._row, shown)]), strict=True)
        ]
        title = f"{self.state.id}  {display.tally(nodes)}  {display.spend(self.state)}"
        below = [Text(printable(note), "yellow") for note in notes]
        return Group(Text(printable(title), "bold"), *rows, *below)

    def _row(self, node: NodeState) -> list[str]:
        since = self._running_since.get(node.id)
        seconds = node.seconds if since is None else time.monotonic() - since
        half = self._console.width // 4 - 2
        name = node.id if len(node.id) <= 2 * half + 1 else f"{node.id[:half]}…{node.id[-half:]}"
        after = f"← {', '.join(node.depends_on[:20])}" if node.depends_on else ""
        return [
            f"{MARKS[node.status][0]} {name}",
            node.status,
            display.duration(seconds) if seconds else "",
            dollars(node.cost_usd) if node.cost_usd else "",
            " ".join((node.error or node.progress or after).split()),
        ]
