"""Asks providers to count requests' tokens, and makes of each count a bound for the budget.

Anthropic calls its count an estimate, and a gateway may count with another model's tokenizer.
"""

import asyncio
import logging
import math
import time

from smythe_temporal.providers._base import CloudProvider, SdkProvider
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.lifecycle import CountTokens, TokenCounts
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import ContextTooLong, ModelRequest, ProviderBusy
from smythe_temporal.spec.steps import FRAMING_TOKENS, IMAGE_TOKENS, ModelStep
from smythe_temporal.worker import transcripts
from smythe_temporal.worker.call import Call, Site

MARGIN = 1.25
FEWEST_BELIEVED = 0.5
"""Of the usual tokens for a request's bytes. A lower count has left something out."""
AT_ONCE = 8
PATIENCE_S, MORE_FOR_EACH_S = 10, 1
LEFT_ALONE_S = 60
"""How long a model that gave no count is not asked for another."""

log = logging.getLogger(__name__)


async def count(call: Call, message: CountTokens) -> TokenCounts:
    """Leaves out each call that it could not count in time, which then keeps its bound in bytes."""
    counts, turns = TokenCounts(), asyncio.Semaphore(AT_ONCE)
    deadline = asyncio.get_running_loop().time() + PATIENCE_S + MORE_FOR_EACH_S * len(message.calls)
    uncounted = call.site.uncounted_until

    async def count_one(number: int, step: ModelStep) -> None:
        async with turns:
            if uncounted.get(step.model, 0) > time.monotonic():
                return
            try:
                async with asyncio.timeout_at(deadline):
                    bound = await _bound(call, step)
            except ContextTooLong:
                pass  # which says nothing of the other calls
            except (SmytheError, TimeoutError) as error:
                log.info("%s gave no token count. %s", step.model, error)
                until = max(time.monotonic() + LEFT_ALONE_S, uncounted.get(step.model, 0))
                uncounted[step.model] = until
            else:
                counts.bounds |= {number: bound} if bound else {}

    await asyncio.gather(*(count_one(*each) for each in enumerate(message.calls)))
    return counts


def check_count(site: Site, step: ModelStep, usage: Usage | None) -> None:
    """Stops believing a model's counts once a bill has passed the bound that one of them gave."""
    if usage and step.counted and step.counted < min(usage.input_tokens, step.input_bound()):
        site.uncounted_until[step.model] = math.inf
        log.warning(
            "%s billed %d input tokens where its count allowed for %d. This worker now reserves "
            "a token for each byte of its requests.",
            *(step.model, usage.input_tokens, step.counted),
        )


async def _bound(call: Call, step: ModelStep) -> int | None:
    provider, model_id = await call.toolbox.models.ready(step.model)
    if not isinstance(provider, SdkProvider | CloudProvider):
        return None
    asked = await transcripts.new_message(call.values, step)
    request = await transcripts.request_for(call.values, step, asked, model_id)
    tokens, usual = await _once_it_answers(provider, request), transcripts.likely_tokens(request)
    if tokens is None or tokens < usual * FEWEST_BELIEVED:
        return None
    # A schema may yet be sent in words, and an estimate knows least of images and signed reasoning.
    schema = len(str(step.output_schema or "").encode())
    images = IMAGE_TOKENS * sum(len(message.images) for message in request.messages)
    return math.ceil(max(tokens, usual) * MARGIN) + FRAMING_TOKENS + schema + images


async def _once_it_answers(
    provider: SdkProvider | CloudProvider, request: ModelRequest
) -> int | None:
    while True:
        try:
            return await provider.count_tokens(request)
        except ProviderBusy as busy:
            if not busy.rate_limited:
                raise
            await asyncio.sleep(busy.retry_after_s or 1)
