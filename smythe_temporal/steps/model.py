"""One call to a model."""

import json
import random
from collections.abc import Sequence
from decimal import Decimal

from temporalio import activity

from smythe_temporal.planning.prompts import quoted
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.node import DEFAULT_MAX_TOKENS
from smythe_temporal.spec.provider import (
    Message,
    ModelReply,
    ModelRequest,
    ProviderBusy,
    ProviderRejected,
    StreamBroken,
)
from smythe_temporal.spec.schemas import parse_json, violation
from smythe_temporal.spec.steps import ModelStep, Output, Part
from smythe_temporal.spec.values import Input
from smythe_temporal.steps.call import Call, NotSent, failed, succeeded

LONGEST_WAIT_S = 15 * 60
FREE = Decimal(0)


async def run(call: Call, step: ModelStep) -> Outcome:
    try:
        reply = await _send(call, step)
    except ProviderBusy as busy:
        return _wait_out(call, step, busy)
    except ProviderRejected as error:
        return failed(str(error), status="rejected", cost_usd=FREE, model=step.model)
    except StreamBroken as error:
        return failed(str(error), status="lost", model=step.model)
    cost = step.price.cost(reply.usage) if step.price and reply.usage else None
    bill = {"cost_usd": cost, "usage": reply.usage, "model": step.model}
    try:
        text = _accepted_text(step, reply)
    except ValueError as flaw:
        squeezed = step.squeezed and reply.stop == "truncated"
        return failed(str(flaw), status="squeezed" if squeezed else "failed", **bill)
    return succeeded(Output(text=await call.keep(text)), **bill)


async def _send(call: Call, step: ModelStep) -> ModelReply:
    try:
        provider, model_id = await call.toolbox.models.ready(step.model)
    except BadInput as error:
        raise NotSent(str(error)) from None
    async with call.site.provider_slots[step.model.partition(":")[0]]:
        if activity.is_worker_shutdown():
            raise NotSent("The worker was stopping, and left this step to another.", 0.1)
        request = ModelRequest(
            model=model_id,
            system=await call.values.join(step.system),
            messages=(Message(role="user", text=await _join(call, step.prompt)),),
            max_tokens=step.max_tokens or DEFAULT_MAX_TOKENS,
            output_schema=step.output_schema,
        )
        async with call.working():
            return await provider.complete(request)


async def _join(call: Call, parts: Sequence[Part]) -> str:
    pieces = []
    for part in parts:
        if isinstance(part, Input):
            text = None if part.text is None else await call.values.text(part.text)
            pieces.append(quoted(part.source, text))
        else:
            pieces.append(await call.values.text(part))
    return "".join(pieces)


def _wait_out(call: Call, step: ModelStep, busy: ProviderBusy) -> Outcome:
    backoff = min(2 ** min(activity.info().attempt - 1, 6), 60) * random.uniform(0.5, 1)
    delay = max(busy.retry_after_s or backoff, 0.1)
    call.pulse.waited_s += delay + call.seconds
    if call.pulse.waited_s <= LONGEST_WAIT_S:
        raise NotSent(str(busy), delay)
    call.seconds = 0
    gave_up = f"{busy} It would take over 15 minutes to wait out. Resume later."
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
    if not reply.text.strip():
        raise ValueError(f"{step.model} gave an empty reply. Set `failure_policy: retry`.")
    if step.output_schema is None:
        return reply.text
    try:
        value = parse_json(reply.text)
    except ValueError as error:
        raise ValueError(
            f"The reply is not the JSON that output_schema asks for: {error}"
        ) from None
    if wrong := violation(value, step.output_schema):
        raise ValueError(f"The reply does not fit output_schema: {wrong}")
    return json.dumps(value, ensure_ascii=False)
