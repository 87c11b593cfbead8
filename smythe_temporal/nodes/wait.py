"""The run waits for an event from outside, or for a length of time."""

from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.spec.base import AnySpelling, Seconds
from smythe_temporal.spec.errors import Mistake, Place
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.request import DEFAULT_MAX_TOKENS, Plan
from smythe_temporal.spec.schemas import OutputSchema, schema_mistake
from smythe_temporal.spec.steps import Join
from smythe_temporal.spec.values import INLINE_BYTES, Value, fill, preview, size_of
from smythe_temporal.spec.waits import MAX_NAME_CHARS, Awaited

REASON_CHARS = 300


class WaitNode(Node):
    """The run waits for an event, whose data is the output, or for a length of time."""

    kind: Literal["wait"]
    event: str | None = Field(default=None, min_length=1, max_length=MAX_NAME_CHARS)
    """The name under which the event is sent. It may hold an input, `${id.field}` or `${item}`."""
    output_schema: OutputSchema | None = None
    """A JSON Schema that the event's data must satisfy. Other data is logged and ignored."""
    on_timeout: Annotated[Literal["fail", "continue"], AnySpelling] = "fail"
    """With no event by `timeout_s`, the node fails, or it continues with the output `null`."""
    for_s: Seconds | None = None
    """In place of `event`: how long to wait before the node's inputs go on."""

    needs_slot = False

    @property
    def awaits(self) -> Awaited:
        seconds = self.timeout_s if self.event else self.for_s
        return Awaited(event=self.event, data_schema=self.output_schema, seconds=seconds)

    @property
    def texts(self) -> dict[str, list[str]]:
        return {**super().texts, "event": [self.event or ""]}

    @property
    def remarks(self) -> list[str]:
        return [self.kind, f"for {self.event}" if self.event else f"{self.for_s or 0:.10g} s"]

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        if bool(self.event) == bool(self.for_s):
            text = f"The wait {self.id!r} needs either an `event`, or a time as `for_s`."
            yield Mistake(at, f"{text} An event's deadline is `timeout_s`.")
        elif self.for_s:
            for key in ("timeout_s", "output_schema"):
                if getattr(self, key) is not None:
                    yield Mistake((*at, key), f"`{key}` goes with an `event`. Remove it.")
        if self.on_timeout == "continue" and self.event and not self.timeout_s:
            yield Mistake((*at, "on_timeout"), "It has no deadline to pass. Add `timeout_s`.")
        if self.output_schema is not None and (wrong := schema_mistake(self.output_schema)):
            yield Mistake((*at, "output_schema"), f"This is not a usable JSON Schema: {wrong}")

    def worst_case(self, plan: Plan, reads: int) -> tuple[Decimal, int]:
        return Decimal(0), DEFAULT_MAX_TOKENS if self.event else reads

    async def run(self, context: Context[Self]) -> Done:
        async def attempt() -> Done:
            awaited = self.awaits
            awaited.event = self.event and _name(fill(self.event, context.values))
            awaited.reason = preview(self.label, context.values)[:REASON_CHARS]
            wait = await context.wait("wait", awaited)
            if wait.event and size_of(wait.event.data) > INLINE_BYTES:
                return Done((await context.step("store", Join(pieces=[wait.event.data]))).text)
            if wait.event:
                return Done(wait.event.data)
            if not self.event:
                return Done(hands_on=context.inputs)
            if self.on_timeout == "continue":
                return Done("null")
            raise NodeFailure(
                f"No event {awaited.event!r} came by {wait.until:%Y-%m-%d %H:%M:%S} UTC."
            )

        return await context.attempts(attempt)


def _name(pieces: list[Value]) -> str:
    name = "".join(piece for piece in pieces if isinstance(piece, str))
    if not 0 < len(name) <= MAX_NAME_CHARS or not all(isinstance(each, str) for each in pieces):
        text = f"The name of its event must come to 1 to {MAX_NAME_CHARS} characters."
        raise NodeFailure(text, permanent=True)
    return name
