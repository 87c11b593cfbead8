"""One throttle for each model in a worker. Calls wait there, unsent and free, in order of priority.

It knows the model's limits, and whether it is down. While it is, one call at a time probes it.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from smythe_temporal.spec.limits import Limit
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import (
    Limited,
    ModelReply,
    ProviderBusy,
    ProviderError,
    ProviderRejected,
    RateLimit,
)
from smythe_temporal.worker.pacing import MINUTE, Pace, ProbedPace, RecentCalls, ReportedPace

FAILURES_UNTIL_DOWN = 3
LONGEST_PAUSE_S = 15
LONGEST_BILLED_PAUSE_S = 120
"""Between probes that may each cost their worst case."""
PROBE_S = 5
"""A probe that has not failed by now is probably being answered, so another may go."""
FORGET_S = 180
"""An outage that no call has met for this long says nothing of the next one."""
BRIEF_S = 2
"""Refusals this soon after an answer, that ask for a shorter pause than this, are no outage."""
RECHECK_S = 0.25

Amounts = Counter[Limited]


@dataclass(eq=False)
class Place:
    """One call's place at a throttle."""

    run: str
    priority: tuple[int, int]
    input_tokens: int
    """An estimate."""
    admitted: asyncio.Event = field(default_factory=asyncio.Event)
    sent_at: float = 0
    is_probe: bool = False
    expected: Amounts = field(default_factory=Counter)
    spent_before: Amounts = field(default_factory=Counter)
    """All that the throttle had let through, up to and with this call."""


@dataclass
class Outage:
    """A run of calls that have failed, with no answer between them."""

    since: float
    last: float = 0
    error: str = ""
    failures: int = 0
    failed_probes: int = 0
    next_probe: float = 0


class Throttles:
    """A worker's throttles. Those of one provider share its given limit, and `max_calls`."""

    def __init__(self, limits: Mapping[str, Limit], max_calls: int | None) -> None:
        now = time.monotonic()
        self._given = {name: _paces(limit, now) for name, limit in limits.items()}
        self._max_calls = max_calls or math.inf
        self._providers: dict[str, Queue] = {}
        self._throttles: dict[str, Throttle] = {}

    def of(self, model: str) -> "Throttle":
        """Returns the throttle of a model, by its full name."""
        if model not in self._throttles:
            provider, _, id = model.partition(":")
            names = {model, id, provider, provider.partition("@")[0]} & self._given.keys()
            queue = self._providers.setdefault(provider, Queue(self._max_calls))
            given = [pace for name in names for pace in self._given[name]]
            self._throttles[model] = Throttle(model, given, queue)
        return self._throttles[model]


class Queue:
    """The calls that wait for one provider. Runs take turns, each with its most urgent call."""

    def __init__(self, slots: float) -> None:
        self.free_slots = slots
        self.waiting: dict[Place, Throttle] = {}
        self._last_served: dict[str, float] = {}
        self._timer: asyncio.TimerHandle | None = None

    def advance(self) -> None:
        """Admits every call that may go now, and sets a timer for the next."""
        if self._timer:
            self._timer.cancel()
        while self.waiting and self.free_slots:
            now = time.monotonic()
            waits = {each: each.wait_s(now) for each in set(self.waiting.values())}
            ready = [place for place, throttle in self.waiting.items() if not waits[throttle]]
            if not ready:
                soon = min(*waits.values(), RECHECK_S)
                self._timer = asyncio.get_running_loop().call_later(soon, self.advance)
                return
            place = min(ready, key=lambda x: (self._last_served.get(x.run, 0), x.priority))
            self._last_served[place.run] = now
            self.free_slots -= 1
            self.waiting.pop(place).admit(place, now)
        if not self.waiting:
            self._last_served.clear()


class Throttle:
    """What one worker knows of one model's limits and health."""

    def __init__(self, model: str, given: list[tuple[Limited, Pace]], queue: Queue) -> None:
        self._model, self._given, self._queue = model, given, queue
        self._reported: dict[Limited, ReportedPace] = {}
        self._probed: ProbedPace | None = None
        self._recent = RecentCalls()
        self._spent: Amounts = Counter()
        self._usual_output = 200
        self._outage: Outage | None = None
        self._paused_until = self._answered_at = 0.0

    @contextmanager
    def place(self, run: str, priority: tuple[int, int], input_tokens: int) -> Iterator[Place]:
        """Queues a call, which may be sent once it is `admitted`, until the block is left."""
        place, queue = Place(run, priority, input_tokens), self._queue
        queue.waiting[place] = self
        try:
            queue.advance()
            yield place
        finally:
            if not queue.waiting.pop(place, None):
                queue.free_slots += 1
                queue.advance()

    @property
    def is_full(self) -> bool:
        """Whether only the worker's `max_calls` holds calls back."""
        return not self._queue.free_slots and not self.wait_s(time.monotonic())

    @property
    def down_for_s(self) -> float | None:
        """How long the model has been down, with any pause that it has asked for. None if up."""
        now = time.monotonic()
        down = self._down(now)
        return max(now, self._paused_until) - down.since if down else None

    @property
    def reason(self) -> str:
        """Why calls wait, as a sentence."""
        if down := self._down(time.monotonic()):
            return down.error
        if self.is_full:
            return "Its worker is at its --max-calls. Raise that, or start another worker."
        return f"{self._model} is being called as fast as its rate limit allows."

    def wait_s(self, now: float) -> float:
        """How long until the next call may go."""
        if self._probed and self._probed.is_outdated(now):
            self._probed = None
        down = self._down(now)
        opens = max(self._paused_until, down.next_probe if down else 0)
        return max(opens - now, 0, *(pace.wait_s(now) for _, pace in self._paces()))

    def admit(self, place: Place, now: float) -> None:
        """Lets a call go, and counts what it is expected to use."""
        place.expected = _amounts(place.input_tokens, self._usual_output)
        for counted, pace in self._paces():
            pace.spend(place.expected[counted])
        self._spent.update(place.expected)
        place.sent_at, place.spent_before = now, self._spent.copy()
        self._recent.sent(now)
        if down := self._down(now):
            place.is_probe, down.next_probe = True, now + PROBE_S
        place.admitted.set()

    def learn(self, place: Place, result: ModelReply | ProviderError) -> None:
        """Takes in how a call ended."""
        now = time.monotonic()
        if result.usage is not None:
            self._correct(place, result.usage)
        for counted, seen in result.limits.items():
            if seen.limit > 0:
                since = self._spent[counted] - place.spent_before[counted]
                pace = self._reported.setdefault(counted, ReportedPace(now))
                pace.report(seen, place.sent_at, since, now)
        if isinstance(result, ModelReply | ProviderRejected):
            self._outage, self._answered_at = None, now
            return
        if isinstance(result, ProviderBusy) and result.rate_limited:
            self._slow_down(place, result, now)
            if self._probed and max(now - self._answered_at, result.retry_after_s or 0) < BRIEF_S:
                return
        self._count_failure(place, result, now)

    def _paces(self) -> list[tuple[Limited, Pace]]:
        probed: list[tuple[Limited, Pace]] = [("requests", self._probed)] if self._probed else []
        return [*self._given, *self._reported.items(), *probed]

    def _down(self, now: float) -> Outage | None:
        if self._outage and now - max(self._outage.last, self._paused_until) > FORGET_S:
            self._outage = None
        outage = self._outage
        return outage if outage and outage.failures >= FAILURES_UNTIL_DOWN else None

    def _correct(self, place: Place, usage: Usage) -> None:
        used = _amounts(usage.input_tokens, usage.output_tokens)
        for counted, pace in self._paces():
            pace.spend(used[counted] - place.expected[counted])
        if usage.output_tokens:
            self._usual_output = (3 * self._usual_output + usage.output_tokens) // 4

    def _slow_down(self, place: Place, busy: ProviderBusy, now: float) -> None:
        accepted_per_s = self._recent.refused(place.sent_at, now, busy.retry_after_s or 1)
        if not accepted_per_s or _explain_refusal(busy.limits, place.expected):
            return
        if self._probed:
            self._probed = self._probed.after_refusal(accepted_per_s, place.sent_at, now)
        else:
            self._probed = ProbedPace(accepted_per_s, max(now, self._paused_until))

    def _count_failure(self, place: Place, error: ProviderError, now: float) -> None:
        self._down(now)  # forgets an old outage
        outage = self._outage = self._outage or Outage(since=now)
        outage.last, outage.error = now, str(error)
        outage.failures += 1
        outage.failed_probes += place.is_probe
        if outage.failures < FAILURES_UNTIL_DOWN:
            return
        if outage.failed_probes > 1:  # going slowly has not helped
            self._probed = None
        longest = LONGEST_BILLED_PAUSE_S if error.usage is None else LONGEST_PAUSE_S
        asked = error.retry_after_s if isinstance(error, ProviderBusy) else None
        outage.next_probe = now + (asked or min(2 ** min(outage.failed_probes, 10), longest))
        if asked:
            self._paused_until = now + asked


def _paces(limit: Limit, now: float) -> list[tuple[Limited, Pace]]:
    """With the second's worth that a pace holds, each comes to the limit in any one minute."""
    given: dict[Limited, int | None] = {"requests": limit.rpm, "tokens": limit.tpm}
    return [(counted, Pace(n / (MINUTE + 1), now)) for counted, n in given.items() if n]


def _amounts(input: int, output: int) -> Amounts:
    tokens: dict[Limited, int] = {"input_tokens": input, "output_tokens": output}
    return Counter({"requests": 1, "tokens": input + output, **tokens})


def _explain_refusal(limits: Mapping[Limited, RateLimit], needed: Amounts) -> bool:
    return any(seen.remaining < 2 * needed[counted] for counted, seen in limits.items())
