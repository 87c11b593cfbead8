"""A reviewer approves its node's output or sends it back, by the same path as a person."""

import asyncio
import json

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.node import FailurePolicy
from smythe_temporal.spec.values import Input, Value


def under_review(context: Context) -> list[Input]:
    return context.outputs_of(context.node.reviews or "")


def act_on(context: Context, verdict: Value) -> Done:
    said, work = json.loads(str(verdict)), under_review(context)
    if said["approved"]:
        return Done(verdict, hands_on=work)
    limit = context.node.max_revisions
    if context.record.sent_back.count(context.run.books.journal.epoch) >= limit:
        skips = any(each.node.failure_policy == FailurePolicy.SKIP for each in context.lineage)
        advice = "Raise" if skips else "Resume for more, or raise"
        raise NodeFailure(
            f"It still rejects {context.node.reviews!r} after {limit} revisions: "
            f"{said['feedback'][:1500].rstrip('.')}. {advice} max_revisions.",
            permanent=True,
        )
    sources = [each.source for each in work if each.text is not None]
    try:
        context.run.send_back(sources, said["feedback"], context.path)
    except BadInput as error:
        raise NodeFailure(str(error), permanent=True) from None
    # The revision has cancelled this task, and will start the node again.
    raise asyncio.CancelledError
