"""The steps of an activity node."""

from typing import Any

from smythe_temporal.spec.base import Model
from smythe_temporal.spec.calls import OwnCall
from smythe_temporal.spec.steps import Step
from smythe_temporal.spec.values import Value


class ActivityStep(OwnCall):
    """One call to an activity that the worker was given."""

    values: dict[str, list[Value] | None] = {}
    """The pieces of each placeholder in `args`. None for a skipped node."""
    json_values: list[str] = []
    """The placeholders that, alone in an argument, are the JSON value and not its text."""
    gives_a_verdict: bool = False
    """The workflow reads the result, so it must not become a reference."""


class Arguments(Model):
    """A call's arguments, with nothing left in the store."""

    args: list[Any] | dict[str, Any] = []


class FillArguments(Step[Arguments]):
    """Fills in the arguments of a call whose worker cannot read the store."""

    activity = "smythe.arguments"
    returns = Arguments

    call: ActivityStep
