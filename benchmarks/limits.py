"""Two workers behind one account's rate limit: python -m benchmarks.limits

The simulator keeps a token bucket of requests or of tokens, which holds five seconds' worth, and
says so in Anthropic's headers or only by refusing. The share of the limit leaves out what the
bucket held at the start. Neither worker is given a limit.
"""

import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.support.graphs import until
from tests.support.product import Product
from tests.support.simulator import Simulator, error, text_of

CALLS, HOLDS_S, REPLY_S = 400, 5, 0.5
LIMITS = {"requests": 600, "input-tokens": 300_000}


class Account:
    def __init__(self, counted: str, tells: bool) -> None:
        self.counted, self.tells, self.per_s = counted, tells, LIMITS[counted] / 60
        self.capacity = self.level = self.per_s * HOLDS_S
        self.at, self.used, self.refused, self.times = time.monotonic(), 0, 0, []

    def intercept(self, request: dict) -> tuple | None:
        now = time.monotonic()
        self.level, self.at = min(self.level + (now - self.at) * self.per_s, self.capacity), now
        needed = 1 if self.counted == "requests" else len(text_of(request["messages"])) // 4
        if needed > self.level:
            self.refused += 1
            status, headers, body = error(429, retry_after=1)
            return status, headers | self.headers(), body
        self.level, self.used = self.level - needed, self.used + needed
        self.times.append(now)
        return None

    def headers(self) -> dict:
        reset = datetime.now(UTC) + timedelta(seconds=(self.capacity - self.level) / self.per_s)
        told = {
            "limit": LIMITS[self.counted],
            "remaining": int(self.level),
            "reset": f"{reset + timedelta(seconds=0.5):%Y-%m-%dT%H:%M:%SZ}",
        }
        prefix = f"anthropic-ratelimit-{self.counted}"
        return {f"{prefix}-{name}": value for name, value in told.items() if self.tells}


def measure(counted: str, tells: bool) -> str:
    sim, account = Simulator(), Account(counted, tells)
    sim.intercept, sim.headers = account.intercept, account.headers
    sim.brain = lambda request: {"id": "item", "sleep": REPLY_S}
    items = [f"{n} " + "word " * (100 + n * 37 % 600) for n in range(CALLS)]
    nodes = [{"id": "m", "kind": "map", "over": items, "each": {"label": "Read ${item}"}}]
    with tempfile.TemporaryDirectory() as folder:
        app = Product(Path(folder), sim)
        try:
            for _ in range(2):
                app.worker("--max-calls", 16)
            app.ok("run", app.graph(nodes, max_concurrency=32), "--id", "r", "--detach")
            until(lambda: len(account.times) == CALLS, 240)
        finally:
            app.crash()
            sim.close()
    allowed = (account.times[-1] - account.times[0]) * account.per_s
    share = (account.used - account.capacity) / allowed
    refused = account.refused / (account.refused + CALLS)
    return f"{share:.0%} of the limit, {refused:.1%} of requests refused"


if __name__ == "__main__":
    for counted, tells in (("requests", True), ("input-tokens", True), ("requests", False)):
        print(f"{counted:<13} {'headers' if tells else 'no headers':<11} {measure(counted, tells)}")
