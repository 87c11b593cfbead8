"""The engine's own housekeeping: free, safe to repeat, and retried by Temporal until it is done."""

from typing import Any, ClassVar, Literal

from smythe_temporal.spec.base import Model, Usd
from smythe_temporal.spec.batches import BatchEnd, OpenBatch
from smythe_temporal.spec.carry import Carry, Resume
from smythe_temporal.spec.coverage import Quotes
from smythe_temporal.spec.edits import Edited
from smythe_temporal.spec.gates import OpenGate, Vote
from smythe_temporal.spec.journal import ENGINE_REVISION
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.request import Plan, Reuse
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.steps import ModelStep, Step
from smythe_temporal.spec.values import Input, Ref, Value


class LifecycleCall(Model):
    """The request of one of the engine's own activities."""

    activity: ClassVar[str]


class Begin(LifecycleCall):
    """The first activity of every execution. It finds the one before, and checks the request.

    Its id holds the engine's revision, so no other revision replays the execution.
    """

    activity = "smythe.begin"
    id: ClassVar[str] = f"begin-{ENGINE_REVISION}"

    cause: Literal["submitted", "cron", "reset", "resumed", "continued"]
    generation: int = 0
    """Of the journal that the execution was given."""
    original: str | None = None
    """The execution that was reset or retried."""
    request: Any = None
    plan: Plan | None = None
    resume: Resume | None = None
    cancel: bool = False


class Begun(Model):
    """What an execution starts from."""

    generation: int = 0
    carry: Carry | None = None
    """In place of the execution's input, which a later journal has outdated."""
    plan: Plan | None = None
    error: str | None = None
    """Why the request cannot be run."""
    repeat: RunState | None = None
    """The answer to a submission whose id has been used."""

    def applied_to(self, carry: Carry) -> Carry:
        """The execution's input, with this taken in."""
        carry = self.carry or carry
        carry.journal.generation, carry.journal.version = self.generation, ENGINE_REVISION
        if self.plan:
            carry.journal.adopt(self.plan)
            carry.request = None
        carry.resume = None
        return carry


class SignalTime(LifecycleCall):
    """When a signal reached Temporal, which only history knows."""

    activity = "smythe.signal_time"

    number: int
    """Among the execution's signals of this name."""
    name: str = "decide"


class Shown(Model):
    """An output that a gate shows."""

    path: str
    text: Value
    gap: str | None = None
    node: Node | None = None
    """As the graph has it. None if a model made it."""
    is_a_remark: bool = False
    """It only comes beside the work that its node hands on, as a reviewer's verdict does."""


class ReuseEdit(Step[Edited]):
    """Finds an edit that a person made, in the run that is reused, to one of these very texts."""

    activity = "smythe.reuse_edit"
    returns = Edited

    reuse: Reuse
    shown: list[Shown]
    room: Ref | None = None


class CheckEdit(LifecycleCall):
    """Checks the edits in a vote, and returns `Edited`."""

    activity = "smythe.check_edit"

    vote: Vote
    shown: list[Shown]
    room: Ref | None = None
    quotes: Quotes | None = None
    """The counts for what the gate shows, if it has them."""


class Notify(LifecycleCall):
    """Posts to the webhook, and returns whether the worker has one."""

    activity = "smythe.notify"

    id: str
    state: RunState
    gate: OpenGate | None = None


class Close(LifecycleCall):
    """Joins the output and writes the run's record."""

    activity = "smythe.close"

    state: RunState
    fingerprint: str | None = None
    output: list[Input] | None = None
    watched: bool = False


class Closed(Model):
    """What closing a run came to."""

    output: Value | None = None
    quotes: Quotes = Quotes()
    notify: bool = False
    error: str | None = None
    """The run's, where the worker could add to it."""


class MakeWhole(LifecycleCall):
    """Reads a completed run's outputs from the store, for its parent workflow."""

    activity = "smythe.make_whole"

    state: RunState


class CountTokens(LifecycleCall):
    """Asks the calls' providers how many input tokens each has."""

    activity = "smythe.count_tokens"

    calls: list[ModelStep]


class TokenCounts(Model):
    """The most input tokens that calls have, by their places. Those with no count are left out."""

    bounds: dict[int, int] = {}


class SendBatch(LifecycleCall):
    """Submits a batch that the journal has reserved for. Alone here, it is never repeated."""

    activity = "smythe.send_batch"

    batch: OpenBatch
    calls: dict[str, ModelStep]
    """By id."""
    budget_usd: Usd | None = None
    """The run's, which a worker with a lower cap does not accept."""


class FollowBatch(LifecycleCall):
    """Finds a batch, waits for its end, collects it and deletes it. It cancels one that stops."""

    activity = "smythe.follow_batch"
    waiting: ClassVar[str] = "BatchUnfinished"
    """The type of the failure by which it has Temporal ask again later, with no new event."""

    batch: OpenBatch


class BatchNews(Model):
    """What has been found out about a batch."""

    id: str | None = None
    end: BatchEnd | None = None


LIFECYCLE_CALLS = {
    message.activity
    for message in (
        Begin,
        SignalTime,
        CheckEdit,
        Notify,
        Close,
        MakeWhole,
        SendBatch,
        FollowBatch,
        CountTokens,
    )
}
