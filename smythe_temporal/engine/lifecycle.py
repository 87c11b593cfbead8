"""Starts the engine's housekeeping activities, which take no slot and cost nothing."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

from smythe_temporal.spec.lifecycle import LifecycleCall

HEARTBEAT_TIMEOUT = timedelta(seconds=10)
UNTIL_DONE = RetryPolicy(maximum_interval=timedelta(seconds=10))


def start_lifecycle_call(
    message: LifecycleCall,
    summary: str,
    returns: type | None = None,
    retry: RetryPolicy = UNTIL_DONE,
    id: str | None = None,
) -> workflow.ActivityHandle[Any]:
    """Starts one, and returns the handle that gives its result."""
    return workflow.start_activity(
        message.activity,
        message,
        activity_id=id,
        result_type=returns,
        start_to_close_timeout=timedelta(hours=6),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=retry,
        summary=summary[:190],
    )
