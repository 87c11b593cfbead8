"""Steps that a company's own worker does, in any language.

Such a worker takes no ticket, keeps no receipt and returns no outcome. So the ticket enters history
as a note just before the activity, and the workflow and the reader of histories both work out the
outcome here, from how the activity ended.
"""

from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

from pydantic_core import from_json, to_json
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ApplicationError, TimeoutError

from smythe_temporal.spec.calls import OutsideCall
from smythe_temporal.spec.journal import NOTE_MEMO, Note, Notes, Outcome, Ticket
from smythe_temporal.spec.payloads import OUTSIDE, USE

DEFAULT_TIMEOUT_S = 600
"""Only a timeout finds that such a worker has died, since it need send no heartbeats."""
LONGEST_ERROR = 2000
INTERRUPTIONS = ("WorkerShutdown", "ActivityPause", "ActivityReset", "CancelledError")
"""The types of the errors with which an SDK reports an activity that it has cut off."""


def start(ticket: Ticket, call: OutsideCall, id: str) -> workflow.ActivityHandle[Any]:
    """Writes the ticket into history, with its notes, and starts the activity."""
    own = Note(outside=ticket.model_copy(update={"notes": []}))
    workflow.upsert_memo({NOTE_MEMO: Notes(notes=[*ticket.notes, own])})
    metadata = {"encoding": b"json/plain", USE: OUTSIDE}
    args = [call.args] if isinstance(call.args, dict) else call.args
    return workflow.start_activity(
        call.name,
        args=[RawValue(Payload(metadata=metadata, data=to_json(each))) for each in args],
        activity_id=f"{call.idempotency_key}.{id}",
        result_type=RawValue,
        task_queue=call.queue,
        start_to_close_timeout=timedelta(seconds=ticket.timeout_s or DEFAULT_TIMEOUT_S),
        retry_policy=RetryPolicy(maximum_attempts=1),
        summary=f"{ticket.node}: {call.name}"[:190],
    )


def outcome_of_result(result: RawValue | None) -> Outcome:
    """A string is the text itself, and any other JSON is its own text."""
    payload = result.payload if result else Payload()
    encoding = payload.metadata.get("encoding", b"binary/null")
    if encoding == b"binary/null" or encoding.startswith(b"json/"):
        with suppress(ValueError):
            data = payload.data or b"null"
            value = from_json(data)
            text = value if isinstance(value, str) else data.decode()
            return Outcome(status="ok", result={"text": text}, cost_usd=Decimal(0))
    error = "It ran, but its result is not JSON. If its worker has a codec, use swarm.plugin()."
    return Outcome(status="lost", error=error, cost_usd=Decimal(0))


def outcome_of_failure(cause: BaseException | None) -> Outcome:
    """Only an error that the activity itself raised says that it is over."""
    if isinstance(cause, TimeoutError):
        error = "It ran past its timeout_s, or its worker was lost."
        return Outcome(status="timeout", error=error, cost_usd=Decimal(0))
    if not isinstance(cause, ApplicationError) or cause.type in INTERRUPTIONS:
        return Outcome.cut_off()
    return Outcome(
        status="rejected" if cause.non_retryable else "failed",
        error=f"It raised {cause.type or 'an error'}: {cause.message}"[:LONGEST_ERROR],
        cost_usd=Decimal(0),
    )
