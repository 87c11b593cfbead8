"""The most that a token may let one run spend."""

from dataclasses import dataclass
from decimal import Decimal

from smythe_temporal.spec.base import Budget, dollars
from smythe_temporal.spec.errors import BadInput

DEFAULT_USD = Decimal(1000)


@dataclass(frozen=True)
class Ceiling:
    """The limit on the budgets that callers ask for, at a start and at a resume."""

    max_budget: Budget | None = None
    """The operator's `--max-budget`, which lowers a larger budget, as a worker's does."""

    def most(self, *granted: Budget | None) -> Decimal:
        """Returns the limit. `granted` are budgets that the operator has given this work."""
        if self.max_budget is not None:
            return _amount(self.max_budget)
        return max([DEFAULT_USD, *(_amount(each) for each in granted if each is not None)])

    def applied_to(self, asked: Budget | None, *granted: Budget | None) -> Budget | None:
        """Returns the budget that the run gets, or refuses the one that was asked for."""
        most = self.most(*granted)
        if asked is None or _amount(asked) <= most:
            return asked
        if self.max_budget is None:
            raise BadInput(
                f"This server allows a run a budget of at most {dollars(most)}. Ask for that or "
                "less, or ask its operator to start `serve` with a higher --max-budget."
            )
        return most


def _amount(budget: Budget) -> Decimal:
    return Decimal("Infinity") if budget == "none" else budget
