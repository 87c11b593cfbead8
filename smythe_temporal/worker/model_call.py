"""One call to a model."""

import json
import random
import re
import sys
from decimal import Decimal

from temporalio import activity

from smythe_temporal.providers.refusals import remedy_for
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.provider import (
    Message,
    ModelReply,
    ModelRequest,
    ProviderBusy,
    ProviderRejected,
    ProviderUnavailable,
    StreamBroken,
    ToolSpec,
)
from smythe_temporal.spec.schemas import parse_json, violation
from smythe_temporal.spec.steps import DEFAULT_MAX_TOKENS, ModelStep, Output, ToolUse
from smythe_temporal.spec.values import INLINE_BYTES, Ref
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.worker import transcripts
from smythe_temporal.worker.call import Call, NotSent, failed, succeeded
from smythe_temporal.worker.streaming import streamed

LONGEST_WAIT_S = 15 * 60
FREE = Decimal(0)


async def run(call: Call, step: ModelStep) -> Outcome:
    """Calls the model, or takes an earlier run's reply, and keeps what it says."""
    if earlier := await reused(call, step):
        return succeeded(earlier, model=step.model)
    if step.reuse_only:
        return Outcome.deferred()
    asked = await transcripts.new_message(call.values, step)
    try:
        reply = await _send(call, step, asked)
    except ProviderBusy as busy:
        return _wait_out(call, step, busy)
    except ProviderRejected as error:
        # A user's own provider may say so in words alone.
        for_all = isinstance(error, ProviderUnavailable) or remedy_for(str(error))
        status = "unavailable" if for_all else "rejected"
        return failed(str(error), status=status, cost_usd=FREE, model=step.model)
    except StreamBroken as error:
        return failed(str(error), status="lost", model=step.model)
    cost = step.price.cost(reply.usage) if step.price and reply.usage else None
    bill = {"cost_usd": cost, "usage": reply.usage, "model": step.model}
    try:
        text = _accepted_text(step, reply)
    except ValueError as flaw:
        squeezed = step.squeezed and reply.stop == "truncated"
        return failed(str(flaw), status="squeezed" if squeezed else "failed", **bill)
    return succeeded(await call.patiently(lambda: _kept(call, step, asked, reply, text)), **bill)


async def _send(call: Call, step: ModelStep, asked: Message) -> ModelReply:
    try:
        provider, model_id = await call.toolbox.models.ready(step.model)
    except BadInput as error:
        raise NotSent(str(error)) from None
    async with call.site.provider_slots[step.model.partition(":")[0]], streamed(call) as on_text:
        if activity.is_worker_shutdown():
            raise NotSent("The worker was stopping, and left this step to another.", 0.1)
        sees_images = getattr(provider, "sees_images", True)
        toolsets = [json.loads(await call.values.text(each)) for each in step.toolsets]
        request = ModelRequest(
            model=model_id,
            system=(await call.values.join(step.system)).lstrip(),
            messages=await transcripts.messages_for(call.values, step, asked, sees_images),
            max_tokens=step.max_tokens or DEFAULT_MAX_TOKENS,
            tools=tuple(ToolSpec(**spec) for specs in toolsets for spec in specs),
            output_schema=step.output_schema,
            output=step.output,
            cache="conversation" if step.toolsets else "system" if step.shared_parts else None,
            on_text=on_text,
        )
        async with call.working():
            return await provider.complete(request)


async def _kept(
    call: Call, step: ModelStep, asked: Message, reply: ModelReply, text: str
) -> Output:
    def limit(read_by_workflow: bool) -> int:
        return sys.maxsize if read_by_workflow else INLINE_BYTES

    values = call.values
    output = Output(text=await values.put_text(text, limit(step.inline)))
    output.images = [await values.put(image.data, image.media_type) for image in reply.images]
    for use in reply.tool_calls if step.toolsets else ():
        arguments = json.dumps(use.arguments, ensure_ascii=False)
        kept = await values.put_text(arguments, limit(use.name in step.inline_calls))
        output.calls.append(ToolUse(id=use.id, name=use.name, arguments=kept))
    if step.speaker:
        output.transcript = await transcripts.extended(values, step, asked, reply)
    return output


def _wait_out(call: Call, step: ModelStep, busy: ProviderBusy) -> Outcome:
    call.sent = False
    backoff = min(2 ** min(activity.info().attempt - 1, 6), 60) * random.uniform(0.5, 1)
    delay = max(busy.retry_after_s or backoff, 0.1)
    call.pulse.waited_s += delay + call.seconds
    if call.pulse.waited_s <= LONGEST_WAIT_S:
        raise NotSent(str(busy), delay)
    call.seconds = 0
    gave_up = f"{busy} It would take over 15 minutes to wait out."
    return failed(gave_up, status="busy", cost_usd=FREE, model=step.model)


def _accepted_text(step: ModelStep, reply: ModelReply) -> str:
    """Raises `ValueError` with the reason why dependents must not get this reply."""
    detail = f" ({reply.detail})" if reply.detail else ""
    if reply.stop == "truncated":
        allowed = step.max_tokens or DEFAULT_MAX_TOKENS
        raise ValueError(f"The reply was cut off at {allowed} tokens{detail}. Raise max_tokens.")
    if reply.stop != "done":
        verb = "refused" if reply.stop == "refused" else "could not finish"
        raise ValueError(f"{step.model} {verb}{detail}. Reword the node, or try another model.")
    if reply.tool_calls and step.toolsets:
        return reply.text
    if step.output == "image":
        if not reply.images:
            raise ValueError(f"{step.model} drew no image. Give the node a model that draws.")
        return reply.text.strip() or "(an image)"
    if not reply.text.strip():
        raise ValueError(f"{step.model} gave an empty reply. Set `failure_policy: retry`.")
    text = _without_last_word(reply.text, step.end_marker) if step.end_marker else reply.text
    if step.output_schema is None or step.lenient:
        return text
    try:
        value = parse_json(text)
    except ValueError as error:
        raise ValueError(
            f"The reply is not the JSON that output_schema asks for: {error}"
        ) from None
    if wrong := violation(value, step.output_schema):
        raise ValueError(f"The reply does not fit output_schema: {wrong}")
    return json.dumps(value, ensure_ascii=False)


def _without_last_word(text: str, word: str) -> str:
    start = max(len(text) - 100, 0)
    found = re.compile(rf"(?<!\S)[*`]*{word}[*`.!]*\s*\Z").search(text, start)
    return text[: found.start()].rstrip() if found else text


async def reused(call: Call, step: ModelStep) -> Output | None:
    """The reply of the run that is being reused, if it asked the same thing."""
    if step.reuse is None:
        return None
    index = await call.cached(step.reuse.index, json.loads)
    by_node = index.get(step.content_key())
    if not by_node:
        return None
    output = Output.model_validate(by_node.get(call.node) or next(iter(by_node.values())))
    old = call.site.store.of(step.reuse.run)
    held = [output.text, *output.images, *(use.arguments for use in output.calls)]
    # Earlier turns are here already: the key covers the transcript that leads up to this one.
    held += [output.transcript.last_turn] if output.transcript else []
    try:
        copies = [await old.get(value.ref) for value in held if isinstance(value, Ref)]
    except StoreError:
        return None  # the old run has been deleted since
    for data in copies:
        await call.values.put(data)
    return output
