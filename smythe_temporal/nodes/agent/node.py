"""A model answers the node's instruction, with whatever tools its agent has."""

import asyncio
import json
from functools import partial

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.memory.workflow import Remembering, withdraw_if_rejected
from smythe_temporal.nodes.agent import node as review
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.briefing import opening, shared_parts
from smythe_temporal.nodes.agent.citing import CheckedAnswer
from smythe_temporal.nodes.agent.conversation import Conversation, closing, speaker_for
from smythe_temporal.nodes.agent.delegation import Delegator
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.node import FailurePolicy
from smythe_temporal.spec.steps import Output
from smythe_temporal.spec.values import Input, Value
from smythe_temporal.tools.workflow import Shelf


async def run(context: Context) -> Done:
    node = context.node
    if node.reviews and not any(each.text for each in review.under_review(context)):
        return Done(hands_on=review.under_review(context))
    agent = context.plan.agent(node.agent) if node.agent else None
    speaker = speaker_for(context, agent, Shelf(context))
    if node.memory and context.record.conversation:
        # Reasoning that was signed under a system prompt with other memories is dropped.
        speaker.name += f"+{context.record.revision}"
    prompt = opening(context)
    speaker.request.shared_parts = shared_parts(context, prompt, speaker.request.system)
    if node.reviews:
        speaker.request.output_schema, speaker.request.inline = prompts.VERDICT, True
    delegator = node.delegate and Delegator(context, speaker, node.delegate)
    conversation = Conversation(context, prompt, goes_on=node.cite)
    memory = node.memory and Remembering(context, node.memory, speaker, conversation)

    async def said() -> Output:
        output = await conversation.answer(speaker)
        assert output
        return output

    async def reply() -> Output:
        output = await (memory.without_blocks(said) if memory else said())
        output.text = delegator.resolved(output.text) if delegator else output.text
        return output

    answer = CheckedAnswer(context, conversation, reply)
    async with closing([speaker]):
        output = await context.attempts(
            partial(memory.around, answer.get) if memory else answer.get
        )
    if node.reviews:
        await withdraw_if_rejected(context, output.text)
        return review.act_on(context, output.text)
    saved = conversation.saved(speaker, has_acted=bool(delegator and delegator.has_acted))
    return Done(output.text, output.images, conversation=saved)


def under_review(context: Context) -> list[Input]:
    return context.outputs_of(context.node.reviews or "")


def act_on(context: Context, verdict: Value) -> Done:
    said, work = json.loads(str(verdict)), under_review(context)
    if said["approved"]:
        return Done(verdict, hands_on=work)
    limit = context.node.max_revisions
    if context.record.sent_back.count(context.run.live.journal.epoch) >= limit:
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
