"""The steps that call a company's own code, in our worker or in one of theirs."""

import json
from typing import Any

from smythe_temporal.spec.steps import Output, Step
from smythe_temporal.spec.values import Value


class OwnCall(Step[Output]):
    """One call to a company's activity, with what is declared of it."""

    activity = "smythe.activity"
    returns = Output

    name: str
    args: list[Any] | dict[str, Any] = []
    idempotency_key: str
    idempotent: bool = False
    read_only: bool = False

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


class OutsideCall(OwnCall):
    """A call to a worker that knows nothing of us. It is sent `args` as they are, and no ticket."""

    queue: str
