"""The engine's own housekeeping: free, safe to repeat, and retried by Temporal until it is done."""

from typing import Any, ClassVar

from smythe_temporal.spec.base import Model
from smythe_temporal.spec.documents import Quotes
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.values import Input, Value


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


class Lesson(Model):
    """What the planner's memory keeps of a run, besides its state."""

    key: str
    goal: list[Value]
    topology: list[str]
    shape: list[str]
    kinds: list[str] = []
    model: str | None
    model_nodes: int
    revisions: list[str]


class Retractions(Model):
    """Which of a run's answers do not stand at its close, so that memory gives them to no other."""

    sent_back: dict[str, int] = {}
    """The nodes that have not answered since, each with its revision."""
    rejected: list[str] = []
    reinstate: bool = False
    """The run has completed after a resume, so what a gate had rejected stands after all."""


class Close(Chore):
    """Joins the output and writes the run's record."""

    activity = "smythe.close"

    state: RunState
    fingerprint: str | None = None
    output: list[Input] | None = None
    structured: bool = False
    lesson: Lesson | None = None
    retractions: Retractions | None = None
    watched: bool = False


class Closed(Model):
    output: Value | None = None
    quotes: Quotes = Quotes()
    notify: bool = False


CHORES = {chore.activity for chore in (Check, SignalTime, Notify, Close)}
