"""How often a token may call one server."""

import math
import time
from collections import Counter

from fastapi import HTTPException

MAX_REQUESTS = 1000
WINDOW_S = 10


class RateLimit:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._ends = 0.0

    def admit(self, token_id: str) -> None:
        if (now := time.monotonic()) >= self._ends:
            self._counts.clear()
            self._ends = now + WINDOW_S
        self._counts[token_id] += 1
        if self._counts[token_id] > MAX_REQUESTS:
            wait = math.ceil(self._ends - now)
            raise HTTPException(
                429,
                f"A token may make {MAX_REQUESTS:,} requests in {WINDOW_S} seconds. "
                f"Try again in {wait} s.",
                {"Retry-After": str(wait)},
            )
