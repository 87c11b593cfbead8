"""A stopped run's error, for readers who are not at a terminal."""

import re
from decimal import Decimal
from typing import NamedTuple

_COMMAND = re.compile(r" ?To (?:go on|ask again): smythe-temporal resume .*?(?= \(first |$)")
_BUDGET = re.compile(r" --budget (\d+(?:\.\d+)?)$")
_LONGER = re.compile(r"resume with --max-tokens (\d+)")


class Advice(NamedTuple):
    """Why a run stopped, and the values with which its error says to go on."""

    cause: str
    budget_usd: Decimal | None
    max_tokens: int | None


def advice_in(error: str | None) -> Advice:
    """Takes the command out of an error. Runs of every release store it only as this text."""
    text = error or ""
    command, longer = _COMMAND.search(text), _LONGER.search(text)
    budget = command and _BUDGET.search(command[0])
    cause = _LONGER.sub("resume with a longer limit on replies", _COMMAND.sub("", text))
    return Advice(cause, Decimal(budget[1]) if budget else None, int(longer[1]) if longer else None)
