"""What a fork of a run keeps, and what it does again."""

from decimal import Decimal

from smythe_temporal.spec.base import Money, View, counted, dollars

NAMED = 10


class ForkOrigin(View):
    """The run that a fork was made from, and the node at which it was."""

    run: str
    node: str


class Repeat(View):
    """A node that a fork runs though the old run had begun it, or that is new or changed."""

    node: str
    reason: str


class ForkPreview(View):
    """What a fork would keep and repeat, known before anything is spent."""

    kept: int = 0
    """How many finished nodes it takes over."""
    repeats: list[Repeat] = []
    """Each stands for all the nodes inside it."""
    repeated_usd: Money = Decimal(0)
    """What the work that it drops cost the old run."""
    gates: list[str] = []
    """The nodes at which a person had decided, and is asked again."""
    side_effects: list[str] = []
    """The nodes that have acted. None acts again without a decision."""

    def __str__(self) -> str:
        lines = [f"Keeps {counted(self.kept, 'finished node')}, and runs:"]
        lines += [f"  {each.node}: {each.reason}" for each in self.repeats[:NAMED]]
        if more := len(self.repeats[NAMED:]):
            lines.append(f"  … and {more:,} more, which --dry-run --json lists")
        if self.repeated_usd:
            lines.append(f"That work had cost {dollars(self.repeated_usd)}.")
        if self.gates:
            lines.append(f"Asks again at: {_some(self.gates)}.")
        if self.side_effects:
            lines.append(f"Asks before it repeats the side effects of: {_some(self.side_effects)}.")
        return "\n".join(lines)


def _some(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED:,} more" * (len(names) > NAMED))
