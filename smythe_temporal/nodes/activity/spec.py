"""The step that runs one of the company's own activities."""

import json
from typing import Any

from smythe_temporal.spec.steps import Output, Step
from smythe_temporal.spec.values import Value


class ActivityStep(Step[Output]):
    """One call to an activity that the worker was given."""

    activity = "smythe.activity"
    returns = Output

    name: str
    args: list[Any] | dict[str, Any] = []
    values: dict[str, list[Value] | None] = {}
    """The pieces of each placeholder in `args`. None for a skipped node."""
    json_values: list[str] = []
    """The placeholders that, alone in an argument, are the JSON value and not its text."""
    idempotency_key: str
    idempotent: bool = False
    read_only: bool = False
    gives_a_verdict: bool = False
    """The workflow reads the result, so it must not become a reference."""

    @property
    def summary(self) -> str:
        return self.name

    @property
    def details(self) -> Value:
        return f"Arguments: {json.dumps(self.args)[:500]}\nIdempotency key: {self.idempotency_key}"

    @property
    def acts(self) -> bool:
        return not self.read_only

    @property
    def repeatable(self) -> bool:
        return self.idempotent or self.read_only
