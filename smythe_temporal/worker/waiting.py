"""How long a model step waits, at its throttle and after a failure, and what it does then."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from temporalio import activity

from smythe_temporal.spec.provider import ProviderBusy
from smythe_temporal.spec.steps import ModelStep
from smythe_temporal.worker.call import Call, NotSent
from smythe_temporal.worker.throttle import LONGEST_PAUSE_S, RECHECK_S, Place, Throttle

LONGEST_WAIT_S = 15 * 60
LONGEST_HOLD_S = 30
WORTH_TELLING_S = 3
"""A wait for a rate limit that is shorter than this is no news."""


class GaveUp(Exception):
    """The model has been busy for longer than the step may wait."""


@asynccontextmanager
async def admitted(
    call: Call, step: ModelStep, throttle: Throttle, input_tokens: int
) -> AsyncIterator[Place]:
    """Waits until the call may be sent. Raises `GaveUp`, or `NotSent` to leave it to others."""
    call.pulse.waited_s = max(call.pulse.waited_s, step.retry.waited_s)
    if activity.info().attempt == 1:
        until = time.monotonic() + step.retry.pause_s
        while time.monotonic() < until:
            _stay_on_this_worker()
            call.pulse.held = f"{step.model} failed in the middle of a call."
            await asyncio.sleep(RECHECK_S)
    with throttle.place(call.run_id, step.priority, input_tokens) as place:
        await _wait(call, step, throttle, place)
        _stay_on_this_worker()
        call.pulse.held = None
        yield place


def pause_after(call: Call, step: ModelStep, throttle: Throttle, busy: ProviderBusy) -> float:
    """How long the step waits before it is sent again. Raises `GaveUp` if it is not to be."""
    call.pulse.waited_s += call.seconds
    call.pulse.refusals += 1
    left = _patience_left(call, step, throttle)
    if left <= (busy.retry_after_s or 0):
        raise GaveUp(str(busy))
    failures = call.pulse.refusals + step.retry.failures
    backoff = min(2 ** min(failures - 1, 10), LONGEST_PAUSE_S) * random.uniform(0.5, 1)
    pause_s: float = max(busy.retry_after_s or min(backoff, left), 0.1)
    call.pulse.waited_s += pause_s
    return pause_s


async def _wait(call: Call, step: ModelStep, throttle: Throttle, place: Place) -> None:
    started = checked = time.monotonic()
    # Each time that a step comes back to a full worker it stays longer, since all may be full.
    hold_s = min(RECHECK_S * 2 ** min(activity.info().attempt - 1, 10), LONGEST_HOLD_S)
    while not place.admitted.is_set():
        _stay_on_this_worker()
        now, is_down = time.monotonic(), throttle.down_for_s is not None
        if is_down:
            call.pulse.waited_s += now - checked
            if _patience_left(call, step, throttle) <= 0:
                raise GaveUp(throttle.reason)
        if now - started >= hold_s and throttle.is_full:
            raise NotSent(throttle.reason, 0.01)
        call.pulse.held = throttle.reason if is_down or now - started > WORTH_TELLING_S else None
        checked = now
        with suppress(TimeoutError):
            async with asyncio.timeout(RECHECK_S):
                await place.admitted.wait()


def _patience_left(call: Call, step: ModelStep, throttle: Throttle) -> float:
    """A step that can fall back also counts the time for which others have found the model down."""
    waited_s = call.pulse.waited_s
    if step.fallback_after_s is not None:
        return step.fallback_after_s - max(waited_s, throttle.down_for_s or 0)
    return (step.patience_s or LONGEST_WAIT_S) - waited_s


def _stay_on_this_worker() -> None:
    if activity.is_worker_shutdown():
        raise NotSent("The worker was stopping, and left this step to another.", 0.1)
