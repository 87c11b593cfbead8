"""A step that is yet to start, and what Temporal may retry of an activity that can be billed."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from temporalio.common import RetryPolicy

from smythe_temporal.engine.context import Priority
from smythe_temporal.spec.caching import Document
from smythe_temporal.spec.journal import Outcome, Ticket
from smythe_temporal.spec.steps import WORKER_LOST, Step

# Temporal would retry these unseen, and the workflow must see every attempt to charge it.
ONLY_RETRY_UNSENT = RetryPolicy(
    non_retryable_error_types=[
        "TemporalTimeout:Heartbeat",
        "TemporalTimeout:StartToClose",
        "WorkerShutdown",
        "ActivityPause",
        "ActivityReset",
        "CancelledError",
        WORKER_LOST,
    ]
)
NO_DEADLINE = timedelta(days=365)
"""The activity enforces `timeout_s` itself, and heartbeats find a lost worker."""


@dataclass
class Order:
    """A step that waits for a slot or a batch, and the future that its node waits on."""

    priority: Priority
    ticket: Ticket
    request: Step[Any]
    worst_case: Decimal
    outcome: asyncio.Future[Outcome]
    document: Document | None = None
    cache_key: str = ""
    """Of the entry for its document, or else for the prefix that it shares with a map's items."""
