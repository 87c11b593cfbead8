"""The messages between the workflow and its activities.

A step is journaled, budgeted and takes a slot. A chore is the engine's own housekeeping: free,
safe to repeat, and retried by Temporal until it is done.
"""

import json
from decimal import Decimal
from typing import Any, ClassVar, Generic, Self, TypeVar

from smythe_temporal.spec.base import Model
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.node import DEFAULT_MAX_TOKENS
from smythe_temporal.spec.prices import Price
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.values import Input, Ref, Value, size_of

WORKER_LOST = "WorkerLost"

FRAMING_TOKENS = 1000
"""What a provider may add to a request, unseen."""
LEAST_USEFUL_TOKENS = 1024

R = TypeVar("R", bound=Model)


class Pulse(Model):
    """A step's heartbeat."""

    waited_s: float = 0
    """For a busy provider, over all attempts."""
    trouble: str | None = None


class Step(Model, Generic[R]):
    activity: ClassVar[str]
    returns: ClassVar[type[Model]]

    @property
    def summary(self) -> str:
        return self.activity.removeprefix("smythe.")

    @property
    def details(self) -> Value | None:
        """What a person needs in order to decide about it."""
        return None

    @property
    def acts(self) -> bool:
        return False

    @property
    def repeatable(self) -> bool:
        """Whether it may run again when its outcome is unknown."""
        return True

    def worst_case(self) -> Decimal | None:
        """None when no price is known."""
        return Decimal(0)

    def squeezed_into(self, usd: Decimal) -> Self | None:
        """A smaller request that costs at most `usd`, if there is a useful one."""
        return None


class Output(Model):
    text: Value
    images: list[Ref] = []


Part = str | Ref | Input


class ModelStep(Step[Output]):
    activity = "smythe.model"
    returns = Output

    model: str
    price: Price | None = None
    system: list[Value] = []
    prompt: list[Part] = []
    max_tokens: int | None = None
    squeezed: bool = False
    output_schema: dict[str, Any] | None = None

    @property
    def summary(self) -> str:
        return self.model

    def input_bound(self) -> int:
        """No token is shorter than a byte."""
        parts = sum(_bytes_in(part) for part in [*self.system, *self.prompt])
        return FRAMING_TOKENS + parts + 2 * len(str(self.output_schema or "").encode())

    def worst_case(self) -> Decimal | None:
        allowed = self.max_tokens or DEFAULT_MAX_TOKENS
        return self.price.worst_case(self.input_bound(), allowed) if self.price else None

    def squeezed_into(self, usd: Decimal) -> Self | None:
        if self.max_tokens or not self.price:
            return None
        allowed = self.price.output_tokens_for(usd, self.input_bound())
        if allowed < LEAST_USEFUL_TOKENS:
            return None
        return self.model_copy(update={"max_tokens": allowed, "squeezed": True})


def _bytes_in(part: Part) -> int:
    if not isinstance(part, Input):
        return size_of(part)
    return 120 + 6 * size_of(part.source) + size_of(part.text or "")


class ActivityStep(Step[Output]):
    activity = "smythe.activity"
    returns = Output

    name: str
    args: list[Any] | dict[str, Any] = []
    values: dict[str, list[Value] | None] = {}
    """The pieces of each placeholder in `args`. None for a skipped node."""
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


class Chore(Model):
    activity: ClassVar[str]


class Check(Chore):
    """Makes a plan of a request, or checks again the plan of a run that is resumed."""

    activity = "smythe.check"

    request: Any = None
    plan: Plan | None = None


class SignalTime(Chore):
    """When a decision reached Temporal, which only history knows."""

    activity = "smythe.signal_time"

    number: int


class Notify(Chore):
    activity = "smythe.notify"

    id: str
    state: RunState
    gate: OpenGate | None = None


class Close(Chore):
    """Joins the output and writes the run's record."""

    activity = "smythe.close"

    state: RunState
    fingerprint: str | None = None
    output: list[Input] | None = None


class Closed(Model):
    output: Value | None = None
    notify: bool = False


CHORES = {chore.activity for chore in (Check, SignalTime, Notify, Close)}
