"""Works out the arithmetic that follows a computed figure: `$1.25m [= 1,000,000 + 250,000]`."""

import ast
import calendar
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, timedelta
from fractions import Fraction

from smythe_temporal.documents.figures import Figure, figures_in, gives, rounds_to, same_unit

ARITHMETIC = re.compile(r"\\?\[=(?P<sum>[^\[\]]{1,400})\]")
CONVERSIONS = {4, 12, 52, 100, 360, 365, 1000}
"""Factors that need no source, since they only change a unit."""

_OPERATOR = re.compile(r"[-+*/()\u2212\u2013\u00d7\u00f7^]|\b(?:x|of)\b")
_SPELLINGS = {"\u2212": "-", "\u2013": "-", "\u00d7": "*", "x": "*", "of": "*", "\u00f7": "/"}
_OPERATIONS: dict[type, Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


class Unreadable(Exception):
    """The arithmetic is not of a kind that can be worked out."""


class Sum:
    """The arithmetic that an author shows."""

    def __init__(self, written: str) -> None:
        # Parted at the operators first, or `5 - 10%` would be read as a range.
        parts = re.split(rf"(\d{{4}}-\d\d-\d\d|\d+-[a-z]+)|({_OPERATOR.pattern})", written)
        self.operands: list[Figure] = []
        self.written: list[str] = []
        self._tokens: list[str] = []
        for part in filter(None, parts):
            if _OPERATOR.fullmatch(part):
                self._tokens.append(_SPELLINGS.get(part, part))
            for figure in figures_in(part):
                self._tokens.append(f"n{len(self.operands)}")
                self.operands.append(figure)
                self.written.append(part[figure.start : figure.end])

    def is_constant(self, number: int) -> bool:
        """Whether an operand needs no source: 1, 100%, or a factor that changes a unit."""
        operand, at = self.operands[number], self._tokens.index(f"n{number}")
        is_a_factor = bool({"*", "/"} & set(self._tokens[max(at - 1, 0) : at + 2]))
        if operand.kind == "share":
            return operand.value == 100
        value = operand.value / (operand.scale if operand.kind == "period" else 1)
        return operand.kind != "amount" and (value == 1 or (is_a_factor and value in CONVERSIONS))

    def mistake(self, result: Figure, sources: Sequence[Figure]) -> str | None:
        """Returns what is wrong with a result, if anything, given each operand's source."""
        if result.kind == "date" and self.operands and self.operands[0].days:
            day = self._day()
            is_right = gives(replace(result, days=((day.year, day.month, day.day),)), result)
            return None if is_right else f"Its arithmetic comes to {day}."
        units = {each.unit for each in sources if each.kind == "amount"}
        if result.kind == "amount" and units and not any(same_unit(x, result.unit) for x in units):
            return "Its operands are in another currency."
        # A bare operand has its source's scale, and 41 may or may not stand for 41%.
        pairs = list(zip(self.operands, sources, strict=True))
        scaled = [replace(operand, value=source.value) for operand, source in pairs]
        shares = [
            source if source.kind == "share" else x
            for x, source in zip(scaled, sources, strict=True)
        ]
        readings = [shares, scaled, *[self.operands] * (result.kind != "amount")]
        values = [abs(self._value(operands, result)) for operands in readings]
        factors = [100, 1] if result.kind == "share" else [1]
        values = [each * (result.scale if result.kind == "period" else 1) for each in values]
        number = replace(result, kind="number")  # so that a period may be rounded
        if any(rounds_to(value * factor, number) for value in values for factor in factors):
            return None
        shown = values[0] * factors[0] / (result.scale if result.kind == "period" else 1)
        return f"Its arithmetic comes to {f'{float(shown):,.4f}'.rstrip('0').rstrip('.')}."

    def _value(self, operands: Sequence[Figure], result: Figure) -> Fraction:
        def value(node: ast.expr) -> Fraction:
            match node:
                case ast.Name(name):
                    return _worth(operands[int(name[1:])], result)
                case ast.UnaryOp(ast.USub(), inner):
                    return -value(inner)
                case ast.BinOp(left, operation, right) if type(operation) in _OPERATIONS:
                    return _OPERATIONS[type(operation)](value(left), value(right))
            raise Unreadable

        try:
            return value(ast.parse(" ".join(self._tokens), mode="eval").body)
        except (SyntaxError, ZeroDivisionError):
            raise Unreadable from None

    def _day(self) -> date:
        """A date, plus or minus periods. Working days would need a calendar of holidays."""
        first, *periods = self.operands
        try:
            day = date(*(part or 0 for part in first.days[0]))
            for sign, period in zip(self._tokens[1::2], periods, strict=True):
                count = {"+": 1, "-": -1}[sign] * int(period.value)
                day = {"day": _days_on, "month": _months_on}[period.unit](day, count)
        except (ValueError, KeyError, OverflowError):
            raise Unreadable from None
        return day


def _worth(operand: Figure, result: Figure) -> Fraction:
    if operand.kind == "period":
        return operand.value / (result.scale if operand.unit == result.unit else operand.scale)
    return operand.value / (100 if operand.kind == "share" else 1)


def _days_on(day: date, count: int) -> date:
    return day + timedelta(count)


def _months_on(day: date, count: int) -> date:
    year, month = divmod(12 * day.year + day.month - 1 + count, 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))
