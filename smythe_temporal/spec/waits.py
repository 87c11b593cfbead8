"""What a node waits for, and the events that are sent to a run."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

from pydantic import Field

from smythe_temporal.spec.base import Model, View, digest
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.schemas import violation
from smythe_temporal.spec.values import split_template

MAX_NAME_CHARS = 200
MAX_EVENT_BYTES = 64_000
MAX_KEPT_EVENTS = 1000
MAX_KEPT_BYTES = 4_000_000
REMEMBERED_IDS = 10_000


class Send(Model):
    """The `send` signal."""

    event: str = Field(min_length=1, max_length=MAX_NAME_CHARS)
    data: Any = None
    id: str | None = Field(default=None, min_length=1, max_length=255)
    """The sender's name for it. An event that is sent again under the same id counts once."""

    @classmethod
    def of(cls, args: Sequence[Any]) -> Self:
        """Reads a signal's arguments, or raises `BadInput`."""
        if len(args) != 1 or not isinstance(args[0], dict):
            raise BadInput("An event is one JSON object with `event`, and any `data` and `id`.")
        return parse(cls, args[0])

    @property
    def key(self) -> str | None:
        """What tells a repeat, if it has an id. Senders of different events may share ids."""
        return self.id and digest(self.event, self.id)[:20]

    def as_json(self) -> str:
        """Returns the data as JSON. No data is `{}`, so that `null` can only mean a timeout."""
        try:
            data = {} if self.data is None else self.data
            text = json.dumps(data, ensure_ascii=False, allow_nan=False)
            size = len(text.encode())
        except (ValueError, TypeError, RecursionError) as error:
            raise BadInput(f"The event's data is not plain JSON: {error}.") from None
        if size > MAX_EVENT_BYTES:
            raise BadInput(
                f"The event's data is {size:,} bytes, and may be {MAX_EVENT_BYTES:,}. "
                "Send a reference to it, and fetch that in an activity."
            )
        return text


class Event(Model):
    """An event that a run has accepted."""

    number: int
    """How many the run had accepted before it."""
    name: str
    data: str
    """As JSON."""
    key: str | None = None
    at: datetime
    """It had reached Temporal by then."""


class Awaited(Model):
    """What a node waits for: an event, a length of time, or whichever comes first."""

    event: str | None = None
    data_schema: dict[str, Any] | None = None
    seconds: float | None = None
    reason: str = ""
    """What people are told of it."""

    def misfit(self, data: str) -> str | None:
        """How an event's JSON fails the schema, or None."""
        try:
            return violation(json.loads(data), self.data_schema) if self.data_schema else None
        except Exception as error:  # a schema may refer to nothing, or to itself without end
            return f"the schema cannot be applied ({type(error).__name__})"


class OpenWait(View):
    """A node's wait for an event or a time, as clients see it."""

    node: str
    event: str | None = None
    """None where it waits only for the time."""
    until: datetime | None = None
    reason: str = ""
    key: str = ""
    """Tells it from the node's earlier waits."""
    data_schema: dict[str, Any] | None = None
    """What the event's data must fit."""

    def __str__(self) -> str:
        event = f" for the event {self.event!r}" if self.event else ""
        until = f" until {self.until:%Y-%m-%d %H:%M:%S} UTC" if self.until else ""
        return f"{self.node} waits{event}{until}{f': {self.reason}' if self.reason else '.'}"


class Wait(Model):
    """One wait of one node, as the journal holds it."""

    node: str
    key: str
    awaited: Awaited
    until: datetime | None = None
    is_over: bool = False
    event: Event | None = None
    """The one that ended it. None if the time did."""
    epoch: int = 0
    """The one in which it ended."""

    def takes(self, event: Event) -> bool:
        """Whether the event is the awaited one, came in time, and fits."""
        in_time = self.until is None or event.at <= self.until
        return event.name == self.awaited.event and in_time and not self.awaited.misfit(event.data)

    def view(self) -> OpenWait:
        """Returns it as clients see it."""
        awaited = self.awaited
        return OpenWait(
            node=self.node,
            key=self.key,
            event=awaited.event,
            until=self.until,
            reason=awaited.reason,
            data_schema=awaited.data_schema,
        )


class Mailbox(Model):
    """The events of a run that no wait has taken yet."""

    kept: dict[int, Event] = {}
    """By number, oldest first."""
    accepted: int = 0
    keys: dict[str, bool] = {}
    """Those of the latest events that had ids, taken or not."""

    def add(self, event: Event) -> None:
        """Keeps an event, and remembers its id."""
        self.kept[event.number], self.accepted = event, event.number + 1
        if event.key:
            self.keys[event.key] = True
        if len(self.keys) > REMEMBERED_IDS:
            del self.keys[next(iter(self.keys))]

    def require_room(self, data: str) -> None:
        """Raises `BadInput` unless one more event can be kept."""
        size = sum(len(each.encode()) for each in [data, *(e.data for e in self.kept.values())])
        if len(self.kept) >= MAX_KEPT_EVENTS or size > MAX_KEPT_BYTES:
            raise BadInput(
                f"A run keeps {MAX_KEPT_EVENTS:,} events, or {MAX_KEPT_BYTES // 10**6} MB of them, "
                "that no wait has taken. Send it again once its wait is open."
            )


def require_awaited(name: str, data: str, awaited: Sequence[Awaited], is_all: bool) -> None:
    """Raises `BadInput` for an event that could end none of these waits.

    Their events' names may hold `${…}`. `is_all` says that the run will have no others.
    """
    named = [each for each in awaited if each.event and _could_be(each.event, name)]
    if is_all and not named:
        names = list(dict.fromkeys(each.event for each in awaited if each.event))
        known = (
            f" Its events are: {', '.join(names[:10])}." if names else " It has no wait for one."
        )
        raise BadInput(f"The run awaits no event {name!r}.{did_you_mean(name, names) or known}")
    misfits = [each.misfit(data) for each in named]
    if misfits and all(misfits):
        raise BadInput(f"The data does not fit the `output_schema` for {name!r}: {misfits[0]}.")


def _could_be(template: str, name: str) -> bool:
    first, *rest = (literal for literal, _ in split_template(template))
    return name.startswith(first) and name.endswith(rest[-1]) if rest else name == first
