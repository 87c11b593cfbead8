"""The rates at which a model may be called: given, read from headers, or found by refusals.

Every method takes the time as an argument, so none of this reads a clock or waits.
"""

from collections import deque

from smythe_temporal.spec.provider import RateLimit

MINUTE = 60


class Pace:
    """A token bucket that holds one second's worth. A call goes while it is not in debt."""

    def __init__(self, per_s: float, now: float) -> None:
        self._per_s, self._level, self._at = per_s, per_s, now

    def wait_s(self, now: float) -> float:
        """How long until the next call may go."""
        per_s = self._rate(now)
        self._level = max(self._level, min(self._level + (now - self._at) * per_s, per_s))
        self._at = now
        return max(-self._level / per_s, 0)

    def spend(self, amount: float) -> None:
        """Takes a call's requests or tokens out, or with a negative amount gives some back."""
        self._level = min(self._level - amount, max(self._level, self._per_s))

    def _rate(self, now: float) -> float:
        return self._per_s


class ReportedPace(Pace):
    """Follows a limit that the provider's headers report for the whole account.

    The emptier the account's allowance, the slower each worker goes. However many share it, it
    settles where together they use exactly what comes in, so they need not know of each other.
    """

    def __init__(self, now: float) -> None:
        super().__init__(0, now)
        self._limit_per_s, self._as_of, self._heard = 0.0, float("-inf"), now

    def report(self, seen: RateLimit, as_of: float, spent_since: float, now: float) -> None:
        """Takes what the headers said of a call that was sent at `as_of`."""
        if as_of < self._as_of:
            return
        if self._per_s:
            self.wait_s(now)
        self._limit_per_s, self._as_of, self._heard = seen.limit / MINUTE, as_of, now
        remaining = max(seen.remaining, 0)
        # A provider may hold an account to a share of the minute's limit at any one time.
        missing = seen.limit if seen.reset_s is None else seen.reset_s * self._limit_per_s
        capacity = max(min(remaining + missing, seen.limit), 1)
        self._per_s = self._limit_per_s * max(2 * remaining / capacity, 0.05)
        spare = (remaining - capacity / 2) / 2 - spent_since
        self._level = spare if spare > 0 else min(self._level, self._per_s)

    def _rate(self, now: float) -> float:
        return self._per_s if now - self._heard < MINUTE else self._limit_per_s


class ProbedPace(Pace):
    """Finds a limit that only refusals show: it starts at a rate, and goes ever faster."""

    def __init__(self, per_s: float, starts: float) -> None:
        super().__init__(per_s, starts)
        self._level, self._starts = 0, starts
        self._doubles_in_s = min(max(MINUTE / per_s, 6), 20)

    def after_refusal(self, accepted_per_s: float, sent_at: float, now: float) -> "ProbedPace":
        """Returns a slightly slower pace, unless the call was sent before this one began.

        Refusals that only come of uneven timing lower what is accepted, so that is just a floor.
        """
        if sent_at < self._starts:
            return self
        return ProbedPace(max(accepted_per_s, 0.93 * self._rate(now)), now)

    def wait_s(self, now: float) -> float:
        return super().wait_s(max(now, self._at))

    def is_outdated(self, now: float) -> bool:
        """Whether it has grown so fast, with no refusal, that it limits nothing."""
        return now - self._starts > 3 * self._doubles_in_s

    def _rate(self, now: float) -> float:
        return float(self._per_s * 2 ** (((now - self._starts) / self._doubles_in_s) ** 2))


class RecentCalls:
    """When calls were sent in the last minute, and which of them a rate limit refused."""

    def __init__(self) -> None:
        self._accepted: deque[float] = deque()
        self._refused: deque[float] = deque(maxlen=3)

    def sent(self, at: float) -> None:
        """Counts a call as accepted, until it is refused."""
        self._accepted.append(at)
        while self._accepted[0] < at - MINUTE:
            self._accepted.popleft()

    def refused(self, sent_at: float, now: float, pause_s: float) -> float | None:
        """Returns the calls a second that were accepted, unless this is a stray refusal."""
        if sent_at in self._accepted:
            self._accepted.remove(sent_at)
        self._refused.append(now)
        if len(self._refused) < 3 or self._refused[0] < now - MINUTE or not self._accepted:
            return None
        times = list(self._accepted)
        window = max(now - times[-20:][0], 5, 2 * pause_s)
        recent = [at for at in times if now - at <= window]
        return len(recent) / min(window, now - recent[0] + pause_s)
