"""What every route works with, and the limits on a token's requests and budgets."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from smythe_temporal.client.directory import Directory
from smythe_temporal.client.swarm import Swarm
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.base import Budget, dollars
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.tokens import Tokens
from smythe_temporal.web.held_uploads import HeldUploads
from smythe_temporal.web.rows import Grid
from smythe_temporal.web.snapshots import Snapshot
from smythe_temporal.web.sso import SingleSignOn

MAX_REQUESTS = 1000
WINDOW_S = 10
DEFAULT_CEILING_USD = Decimal(1000)


class RequestLimit:
    """Counts each token's requests to this server, in fixed windows."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._ends = 0.0

    def admit(self, token_id: str) -> None:
        """Counts a request, and raises a 429 if it is over the limit."""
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


@dataclass(frozen=True)
class Ceiling:
    """The limit on the budgets that callers ask for, at a start and at a resume."""

    max_budget: Budget | None = None
    """The operator's `--max-budget`, which lowers a larger budget, as a worker's does."""

    def most(self, *granted: Budget | None) -> Decimal:
        """Returns the limit. `granted` are budgets that the operator has given this work."""
        if self.max_budget is not None:
            return _amount(self.max_budget)
        return max([DEFAULT_CEILING_USD, *(_amount(each) for each in granted if each is not None)])

    def applied_to(self, asked: Budget | None, *granted: Budget | None) -> Budget | None:
        """Returns the budget that the run gets, or refuses the one that was asked for."""
        most = self.most(*granted)
        if asked is None or _amount(asked) <= most:
            return asked
        if self.max_budget is None:
            raise BadInput(
                f"This server allows a run a budget of at most {dollars(most)}. Ask for that or "
                "less, or ask its operator to start `serve` with a higher --max-budget."
            )
        return most


@dataclass
class Service:
    """What one server's routes share."""

    connection: Connection
    swarm: Swarm
    """Names the queue, and the model and limits that a submission leaves open."""
    tokens: Tokens
    model: str | None = None
    """For a submission that names none."""
    codec_origin: str = ""
    """Where Temporal's web UI is, if it may call the codec."""
    ceiling: Ceiling = field(default_factory=Ceiling)
    sso: SingleSignOn | None = None
    has_worker: bool = False
    """`serve` started a worker with this same Swarm, so a request can be checked here."""
    closing: bool = False
    """Ends the event streams, which would otherwise keep the server from stopping."""
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    """The runs that the console drew last, least recent first."""
    grids: dict[tuple[str, str], Grid] = field(default_factory=dict)
    """The same for tables, by run and version."""
    uploads: HeldUploads = field(default_factory=HeldUploads)
    rate: RequestLimit = field(default_factory=RequestLimit)

    @cached_property
    def directory(self) -> Directory:
        """What finds a tenant's runs."""
        return Directory(self.connection)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]


def _amount(budget: Budget) -> Decimal:
    return Decimal("Infinity") if budget == "none" else budget
