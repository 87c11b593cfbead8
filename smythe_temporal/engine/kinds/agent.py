"""A model answers the node's instruction, with whatever tools its agent has."""

from functools import partial

from smythe_temporal.engine import review
from smythe_temporal.engine.briefing import opening, shared_parts
from smythe_temporal.engine.citing import CheckedAnswer
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.conversation import Conversation, closing, speaker_for
from smythe_temporal.engine.delegation import Delegator
from smythe_temporal.engine.remembering import Remembering, withdraw_if_rejected
from smythe_temporal.engine.tooling import Shelf
from smythe_temporal.planning import prompts
from smythe_temporal.spec.steps import Output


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
