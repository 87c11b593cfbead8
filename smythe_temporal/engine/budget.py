"""The budget. Each step's worst case is set aside before it starts, and settled when it ends."""

import re
from decimal import ROUND_UP, Decimal

from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.spec.base import dollars
from smythe_temporal.spec.journal import Outcome, Ticket

CENT = Decimal("0.01")
_ADVISED = re.compile(r"--budget (\d+\.\d+)(?: \(first raise [^)]*\))?$")


class Reservations:
    """The worst cases of the steps in flight. Parallel steps would all pass a check of spend."""

    def __init__(self, live: LiveRun) -> None:
        self._live = live

    @property
    def left(self) -> Decimal:
        """What the budget has beyond the spend so far and the reservations."""
        budget = self._live.plan.budget_usd
        if budget is None:
            return Decimal("Infinity")
        journal = self._live.journal
        reserved = self._live.reserved_usd + journal.batching.reserved_usd
        return max(budget - journal.cost_usd - reserved, Decimal(0))

    def reserve(self, ticket: Ticket) -> None:
        """Sets a step's worst case aside."""
        self._live.reserved_usd += ticket.reserved_usd

    def settle(self, ticket: Ticket, outcome: Outcome) -> None:
        """Frees a step's reservation, and journals its outcome and its charge."""
        if not ticket.recovers:
            self._live.reserved_usd -= ticket.reserved_usd
        self._live.journal.settle(ticket, outcome)

    def shortfall(self, node: str, needed: Decimal) -> str:
        """The message for a step that does not fit, with a budget that would do."""
        journal, cap = self._live.journal, self._live.plan.budget_cap_usd
        unfinished = sum(not record.finished for record in journal.nodes.values())
        least = _budget_option(journal.cost_usd + needed * unfinished, cap)
        advice = f"To go on: {self._live.resume_command} {least}"
        return (
            f"Node {node!r} may cost {dollars(needed)}, but only {dollars(self.left)} of the "
            f"budget is left: it needs {dollars(needed - self.left)} more. "
            f"Finished work is kept. {advice}"
        )


def advising_at_least(error: str, enough: Decimal, cap: Decimal | None) -> str:
    """Raises the budget that a shortfall's message advises, for one who knows what lies ahead."""
    return _ADVISED.sub(lambda found: _budget_option(max(Decimal(found[1]), enough), cap), error)


def _budget_option(usd: Decimal, cap: Decimal | None) -> str:
    option = f"--budget {usd.quantize(CENT, ROUND_UP)}"
    if cap is not None and usd > cap:
        return f"{option} (first raise the worker's --max-budget, which is {dollars(cap)})"
    return option
