"""What every reviewer does with its verdict, whether a model or a function gave it."""

import asyncio
import json
from typing import Any

from pydantic import Field

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.memory.workflow import withdraw_if_rejected
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.node import FailurePolicy, Node, Review, walk
from smythe_temporal.spec.values import Input, Value


class ReviewingNode(Node):
    """A node whose output may be a verdict on another's."""

    reviews: str | None = None
    """The node whose output this one approves or sends back."""
    max_revisions: int = Field(default=2, ge=0, le=100)
    """How often a reviewer may send the work back."""

    @property
    def reads(self) -> str | None:
        return self.reviews

    @property
    def review(self) -> Review | None:
        return Review(self.reviews, self.max_revisions) if self.reviews else None


def under_review(context: Context[ReviewingNode]) -> list[Input]:
    """The outputs that the node reviews."""
    return context.outputs_of(context.node.reviews or "")


def has_nothing_to_review(context: Context[ReviewingNode]) -> bool:
    """Whether the node is a reviewer, and was given no text."""
    return bool(context.node.reviews) and not any(each.text for each in under_review(context))


async def act_on(context: Context[ReviewingNode], verdict: Value) -> Done:
    """Hands the work on with the verdict, or sends it back while revisions are left."""
    work = under_review(context)
    said: dict[str, Any] = json.loads(str(verdict))
    if any(getattr(node, "memory", None) for node in walk(context.plan.graph.nodes)):
        await withdraw_if_rejected(context, work, verdict)
    if said["approved"]:
        return Done(verdict, hands_on=work)
    limit = context.node.max_revisions
    if context.times_sent_back >= limit:
        skips = any(each.node.failure_policy == FailurePolicy.SKIP for each in context.lineage)
        advice = "Raise" if skips else "Resume for more, or raise"
        raise NodeFailure(
            f"It still rejects {context.node.reviews!r} after {limit} revisions: "
            f"{said['feedback'][:1500].rstrip('.')}. {advice} max_revisions.",
            permanent=True,
        )
    sources = [each.source for each in work if each.text is not None]
    try:
        context.send_back(sources, said["feedback"])
    except BadInput as error:
        raise NodeFailure(str(error), permanent=True) from None
    # The revision has cancelled this task, and will start the node again.
    raise asyncio.CancelledError
