"""One call to a model."""

import json
import re
import sys
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from smythe_temporal.providers import traits_of
from smythe_temporal.providers.refusals import remedy_for
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.provider import (
    NOTHING_USED,
    ContextTooLong,
    Message,
    ModelReply,
    ProviderBusy,
    ProviderError,
    ProviderRejected,
    ProviderUnavailable,
)
from smythe_temporal.spec.schemas import parse_json, violation
from smythe_temporal.spec.steps import ModelStep, Output, ToolUse
from smythe_temporal.spec.values import INLINE_BYTES, Value
from smythe_temporal.worker import transcripts, waiting
from smythe_temporal.worker.call import Call, NotSent, failed, succeeded
from smythe_temporal.worker.counting import check_count
from smythe_temporal.worker.reusing import earlier_run
from smythe_temporal.worker.streaming import streamed

FREE = Decimal(0)
MAX_GARBLED = 2
MAX_UNCONFIRMED = 5
"""How often a step is made again after failures that are each charged their worst case."""


async def run(call: Call, step: ModelStep) -> Outcome:
    """Calls the model, or takes an earlier run's reply, and keeps what it says."""
    earlier = await earlier_run(call, step.reuse)
    output, reuse = await earlier.reply(step) if earlier else (None, None)
    outcome = succeeded(output, model=step.model) if output else await _ask(call, step)
    outcome.reuse = reuse
    return outcome


async def _ask(call: Call, step: ModelStep) -> Outcome:
    if step.reuse_only:
        return Outcome.deferred()
    asked = await transcripts.new_message(call.values, step)
    try:
        reply = await _send(call, step, asked)
    except waiting.GaveUp as error:
        return _gave_up(call, step, error, cost_usd=FREE, model=step.model)
    except ProviderBusy as busy:
        return _after_busy(call, step, busy)
    except ProviderRejected as error:
        return after_rejection(call, step, error)
    except ProviderError as error:
        return failed(str(error), status="lost", **bill_for(step, error))
    return await after_reply(call, step, asked, reply)


async def after_reply(call: Call, step: ModelStep, asked: Message, reply: ModelReply) -> Outcome:
    """Checks a reply and stores it, and returns the step's outcome."""
    check_count(call.site, step, reply.usage)
    try:
        text = _accepted_text(step, reply)
    except ValueError as flaw:
        said = await _as_written(call, reply, "")
        return failed(str(flaw), reply=said, **_what_follows(step, reply), **bill_for(step, reply))
    output = await call.patiently(lambda: _kept(call, step, asked, reply, text))
    return succeeded(output, reply=await _as_written(call, reply, text), **bill_for(step, reply))


async def _as_written(call: Call, reply: ModelReply, kept: str) -> Value | None:
    """The reply for the node's transcript, unless its result holds just that."""
    if reply.text == kept:
        return None
    return await call.patiently(lambda: call.values.put_text(reply.text, INLINE_BYTES // 4))


async def _send(call: Call, step: ModelStep, asked: Message) -> ModelReply:
    try:
        provider, model_id = await call.toolbox.models.ready(step.model)
    except BadInput as error:
        raise NotSent(str(error)) from None
    sees_images = getattr(provider, "sees_images", True)
    request = await transcripts.request_for(
        call.values, step, asked, model_id, sees_images, call.site.turns
    )
    tokens, window = transcripts.likely_tokens(request), step.price and step.price.context_tokens
    if step.may_shrink and window and tokens > window:
        raise ContextTooLong(f"About {tokens:,} tokens are more than {step.model} can read.")
    throttle = call.site.throttles.of(step.model)
    async with (
        waiting.admitted(call, step, throttle, tokens) as place,
        streamed(call) as on_text,
        streamed(call, thinking=True) as on_thinking,
        call.working(),
    ):
        try:
            reply = await provider.complete(
                replace(request, node=call.node, on_text=on_text, on_thinking=on_thinking)
            )
        except ProviderError as error:
            throttle.learn(place, error)
            raise
        throttle.learn(place, reply)
        return reply


def bill_for(step: ModelStep, result: ModelReply | ProviderError) -> dict[str, Any]:
    """An outcome's fields for what a call used. With no cost, it is charged its worst case."""
    usage, named = result.usage, {"model": step.model, "request_id": result.request_id}
    if isinstance(result, ProviderError) and usage == NOTHING_USED:
        return {"cost_usd": FREE, **named}
    cost = step.price.at(datetime.now(UTC)).cost(usage) if step.price and usage else None
    return {"cost_usd": cost, "usage": usage, **named}


def _after_busy(call: Call, step: ModelStep, busy: ProviderBusy) -> Outcome:
    """A failure that cost nothing is left to Temporal to retry. Any other has to be charged."""
    bill, unconfirmed = bill_for(step, busy), step.retry.unconfirmed + (busy.usage is None)
    call.sent = busy.usage != NOTHING_USED
    try:
        pause_s = waiting.pause_after(call, step, call.site.throttles.of(step.model), busy)
    except waiting.GaveUp as error:
        return _gave_up(call, step, error, **bill)
    if not call.sent:
        raise NotSent(str(busy), pause_s)
    call.seconds = 0  # waiting out a provider does not count against `timeout_s`
    if unconfirmed > MAX_UNCONFIRMED:
        return failed(f"{busy} That has happened {unconfirmed} times.", status="busy", **bill)
    tries = {"failures": step.retry.failures + 1, "unconfirmed": unconfirmed}
    waits = {"waited_s": round(call.pulse.waited_s, 3), "pause_s": round(pause_s, 3)}
    retry = step.retry.model_copy(update=tries | waits)
    return failed(str(busy), status="busy", retry=retry, **bill)


def _gave_up(call: Call, step: ModelStep, error: waiting.GaveUp, **bill: Any) -> Outcome:
    call.seconds = 0
    if step.fallback_after_s is None and step.patience_s is None:
        return failed(f"{error} It would take over 15 minutes to wait out.", status="busy", **bill)
    return failed(str(error), status="busy", cause="busy", **bill)


def after_rejection(call: Call, step: ModelStep, error: ProviderRejected) -> Outcome:
    """Returns the outcome of a request that its provider has refused."""
    text, bill = str(error), bill_for(step, error)
    if isinstance(error, ContextTooLong):
        window = error.context_tokens or (step.price.context_tokens if step.price else None)
        why = {"cause": "too_long", "context_tokens": window, "sent": call.sent}
        return failed(text, status="rejected", **why, **bill)
    # A user's own provider may say so in words alone.
    if isinstance(error, ProviderUnavailable) or remedy_for(text):
        return failed(text, status="unavailable", **bill)
    if step.retry.cut_at:
        text = f"The reply was cut off at {step.retry.cut_at} tokens. Asked for more, {text}"
    return failed(text, status="rejected", **bill)


def _what_follows(step: ModelStep, reply: ModelReply) -> dict[str, Any]:
    """An outcome's fields that tell the workflow what to do about a reply that is no answer."""
    if reply.stop == "refused":
        return {"cause": "refused", "category": reply.category}
    if reply.stop == "garbled" and step.retry.garbled < MAX_GARBLED:
        again = {"garbled": step.retry.garbled + 1, "pause_s": 0}
        return {"retry": step.retry.model_copy(update=again)}
    if reply.stop == "truncated" and step.squeezed:
        return {"status": "squeezed"}
    if reply.stop == "truncated" and (room := _more_room(step, reply)):
        more = {"room": room, "cut_at": step.allowed_tokens, "pause_s": 0}
        return {"retry": step.retry.model_copy(update=more)}
    return {}


def _more_room(step: ModelStep, reply: ModelReply) -> int | None:
    """Four times as much, or twice where the model's own limit is not known."""
    if step.max_tokens or step.retry.room or not step.may_grow:
        return None
    had = step.allowed_tokens
    room = min(4 * had, traits_of(step.model).max_output_tokens or 2 * had)
    if step.price and step.price.context_tokens and reply.usage:
        room = min(room, step.price.context_tokens - reply.usage.input_tokens)
    return room if room > had else None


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
        malformed = use.malformed is not None
        output.calls.append(ToolUse(id=use.id, name=use.name, arguments=kept, malformed=malformed))
    if step.speaker:
        output.transcript = await transcripts.extended(values, step, asked, reply)
    return output


def _accepted_text(step: ModelStep, reply: ModelReply) -> str:
    """Raises `ValueError` with the reason why dependents must not get this reply."""
    category = "" if (reply.category or "") in reply.detail else reply.category
    said = [reply.detail, category, reply.request_id and f"request {reply.request_id}"]
    detail = f" ({', '.join(filter(None, said))})" if any(said) else ""
    if reply.stop == "truncated":
        raise ValueError(
            f"The reply was cut off at {step.allowed_tokens} tokens{detail}. Raise the node's "
            f"max_tokens, or resume with --max-tokens {2 * step.allowed_tokens}."
        )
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
