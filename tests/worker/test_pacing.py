"""Workers that know nothing of each other share one account's limit, in simulated time."""

import heapq

import pytest

from smythe_temporal.spec.provider import RateLimit
from smythe_temporal.worker.pacing import ProbedPace, RecentCalls, ReportedPace

PER_S, TICK, SECONDS = 10, 0.01, 300


@pytest.mark.parametrize(
    ("workers", "holds_s", "reply_s"), [(1, 60, 1), (2, 60, 20), (8, 60, 3), (2, 2, 0.3)]
)
def test_headers_bring_workers_to_the_limit_with_few_refusals(workers, holds_s, reply_s):
    capacity = level = holds_s * PER_S
    paces, sent, replies = [ReportedPace(0) for _ in range(workers)], [0] * workers, []
    accepted = refused = 0
    for pace in paces:
        pace.report(RateLimit(limit=60 * PER_S, remaining=level, reset_s=0), 0, 0, 0)
    for now in (tick * TICK for tick in range(int(SECONDS / TICK))):
        level = min(level + PER_S * TICK, capacity)
        while replies and replies[0][0] <= now:
            _, at, worker, before, seen = heapq.heappop(replies)
            paces[worker].report(seen, at, sent[worker] - before, now)
        for worker, pace in enumerate(paces):
            if not pace.wait_s(now):
                pace.spend(1)
                sent[worker] += 1
                passes = level >= 1
                level, accepted, refused = level - passes, accepted + passes, refused + (not passes)
                reset_s = (capacity - level) / PER_S
                seen = RateLimit(limit=60 * PER_S, remaining=int(level), reset_s=reset_s)
                heapq.heappush(replies, (now + reply_s * passes, now, worker, sent[worker], seen))
    assert accepted >= 0.95 * PER_S * SECONDS and refused < 0.05 * sum(sent)


def test_refusals_set_a_pace_at_what_was_accepted_which_then_lapses():
    recent = RecentCalls()
    for tick in range(100):
        recent.sent(tick / 10)
    rates = []
    for at in (10.01, 10.02, 10.03):
        recent.sent(at)
        rates.append(recent.refused(at, at, 1))
    assert rates == [None, None, pytest.approx(10, rel=0.05)]
    pace = ProbedPace(10, 0)
    pace.spend(1)
    assert pace.wait_s(0) == pytest.approx(1 / 10)
    assert pace.after_refusal(5, sent_at=-1, now=0) is pace
    slower = pace.after_refusal(5, sent_at=0, now=0)
    slower.spend(1)
    assert slower.wait_s(0) == pytest.approx(1 / 9.3)
    assert not pace.is_outdated(10) and pace.is_outdated(20)
