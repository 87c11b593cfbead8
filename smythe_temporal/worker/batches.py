"""Sends a batch, follows it to its end, and puts each call's outcome on a receipt.

No provider has an idempotency key for batches. So the sending has a receipt too, and whoever
follows the batch first makes sure that the sending is over or will never begin.
"""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from pydantic import TypeAdapter
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from smythe_temporal.providers._base import SdkProvider
from smythe_temporal.providers._batches import BatchApi, Ended, NotFound, Result, TooLarge
from smythe_temporal.spec.base import Model
from smythe_temporal.spec.batches import BatchedReply, BatchEnd, OpenBatch
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.lifecycle import BatchNews, FollowBatch, SendBatch
from smythe_temporal.spec.provider import (
    Message,
    ModelReply,
    ModelRequest,
    ProviderBusy,
    ProviderError,
    ProviderRejected,
    ProviderUnavailable,
)
from smythe_temporal.spec.steps import ModelStep
from smythe_temporal.spec.values import Ref
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.storage.values import Values
from smythe_temporal.tools.calling import describe_error
from smythe_temporal.worker import model_call, transcripts
from smythe_temporal.worker.call import Call, NotSent, failed, succeeded
from smythe_temporal.worker.models import Models

SLOWEST_POLL_S, WHILE_STOPPING_S = 60, 10
TO_APPEAR_S = 120
"""How long a batch whose sending was cut off may take to show in its provider's list."""
KEPT_BY_PROVIDERS = timedelta(days=31)
AT_ONCE = 16
FREE = Decimal(0)
_CALLS = TypeAdapter(dict[str, ModelStep])

log = logging.getLogger(__name__)


class Intent(Model):
    """What is stored before a batch is sent, so that any worker can find and read it."""

    calls: Ref
    account: str
    after: str
    """The provider's newest batch until then."""


class StoredBatch:
    """One batch's files among its run's values."""

    def __init__(self, values: Values, batch: OpenBatch) -> None:
        self._values, self._prefix = values, f"batch/{batch.name}"

    async def intent(self) -> Intent | None:
        """Returns what was stored before the batch was sent, if it got that far."""
        data = await self._values.read(f"{self._prefix}/intent")
        return Intent.model_validate_json(data) if data else None

    async def news(self) -> BatchNews:
        """Returns the batch's id, and its end once every outcome is on its receipt."""
        data = await self._values.read(f"{self._prefix}/news")
        return BatchNews.model_validate_json(data) if data else BatchNews()

    async def keep(self, fact: Intent | BatchNews) -> None:
        """Stores either."""
        name = "intent" if isinstance(fact, Intent) else "news"
        await self._values.write(f"{self._prefix}/{name}", fact.model_dump_json().encode())

    async def note_our_cancel(self) -> None:
        """Notes that the run itself is cancelling the batch, so that its calls have not failed."""
        await self._values.write(f"{self._prefix}/cancelled", b"1")

    async def was_cancelled_by_us(self) -> bool:
        """Whether that has been noted."""
        return await self._values.read(f"{self._prefix}/cancelled") is not None


async def send(call: Call, message: SendBatch) -> BatchNews:
    """Submits the batch. It goes on if its activity is cancelled, so that its id is not lost."""
    sending = asyncio.create_task(_send(call, message))

    async def finish() -> None:
        await asyncio.gather(sending, return_exceptions=True)

    call.site.outlive(finish())
    return await asyncio.shield(sending)


async def _send(call: Call, message: SendBatch) -> BatchNews:
    call.receipt, cap = message.batch.name, call.toolbox.budget_cap_usd
    earlier = await call.site.receipts.read(call.values, call.receipt)
    if earlier and (not earlier.outcome or earlier.outcome.sent):
        return BatchNews()
    if cap is not None and (message.budget_usd is None or message.budget_usd > cap):
        return BatchNews(end=BatchEnd(cap_usd=cap))
    outcome = Outcome.cut_off()
    try:
        news = await _submit(call, message)
        outcome = succeeded(news)
    except ProviderError as error:
        if not call.sent or error.usage is not None:
            outcome = Outcome.cut_off(sent=False)
            raise
        outcome.error = str(error)
        return BatchNews()
    except NotSent:
        outcome = Outcome.cut_off(sent=False)
        raise
    finally:
        await call.keep_outcome(outcome)
    return BatchNews(id=news.id)  # whoever follows it tidies up after any end


async def _submit(call: Call, message: SendBatch) -> BatchNews:
    """Raises a `ProviderError` only for what is worth trying again, or has left it unknown."""
    batch, stored = message.batch, StoredBatch(call.values, message.batch)
    try:
        provider, api, model_id = await _api_of(call.toolbox.models, batch)
    except BadInput as error:
        raise NotSent(str(error)) from None
    bodies = {}
    for id, step in message.calls.items():
        _, request = await _request(call, step, model_id)
        bodies[id] = provider.for_a_batch(request, set(step.retry.without))
        await asyncio.sleep(0)
    calls = await call.values.put(_CALLS.dump_json(message.calls, exclude_defaults=True))
    try:
        await stored.keep(Intent(calls=calls, account=api.account, after=await api.newest()))
        async with call.working():
            news = BatchNews(id=await api.create(batch.name, bodies))
    except NotFound as error:
        log.warning("%s takes no batches here, so its calls go live. %s", batch.model, error)
        news = BatchNews(end=BatchEnd(has_no_api=True))
    except TooLarge as error:
        news = BatchNews(end=BatchEnd(was_too_large=True, error=str(error)))
    except ProviderRejected as error:
        if call.sent and error.usage is None:
            raise
        refused = {
            id: model_call.after_rejection(call, x, error) for id, x in message.calls.items()
        }
        news = BatchNews(end=await call.patiently(lambda: _on_receipts(call, refused)))
    await call.patiently(lambda: stored.keep(news))
    return news


async def follow(call: Call, message: FollowBatch) -> BatchNews:
    """Returns once there is news. Until then it fails, which adds nothing to history."""
    batch = message.batch
    try:
        return await _follow(call, batch)
    except (BadInput, ProviderUnavailable) as error:
        text = f"{batch.title} cannot be reached. {error}"
        # A run that is ending leaves the batch to a resume. Any other waits for a better worker.
        raise (BadInput if batch.is_stopping else SmytheError)(text) from None


async def _follow(call: Call, batch: OpenBatch) -> BatchNews:
    stored = StoredBatch(call.values, batch)
    sent = None if batch.id else await call.recover(batch.name)
    news, intent = await stored.news(), await stored.intent()
    if intent is None:
        return news if news.end else BatchNews(end=BatchEnd())
    _, api, _ = await _api_of(call.toolbox.models, batch)
    if sent and not (news.id or news.end):
        id = await _look_for(api, batch, intent) if sent.sent else None
        unsent = BatchEnd(error=sent.error if sent.sent else "")
        news = BatchNews(id=id, end=None if id else unsent)
        await stored.keep(news)
    if news.id and not news.end:
        if news.id != batch.id:
            return news
        news = await _see_to_its_end(call, batch, intent, api)
    assert news.end
    news.end.is_erased = news.end.has_no_api or await _erase(api, batch, news.id)
    return news


async def _look_for(api: BatchApi, batch: OpenBatch, intent: Intent) -> str | None:
    """None only once it is sure that there is no such batch."""
    deadline = time.monotonic() + TO_APPEAR_S
    while True:
        search = await api.find(batch.name, batch.calls, intent.after)
        if search.is_unsure and batch.is_stopping:
            raise BadInput("The batch that may be this run's could be another's, so it is let be.")
        if search.is_unsure:
            raise _not_yet(batch)
        if search.id or time.monotonic() > deadline:
            return search.id
        await asyncio.sleep(TO_APPEAR_S / 20)


async def _see_to_its_end(call: Call, batch: OpenBatch, intent: Intent, api: BatchApi) -> BatchNews:
    assert batch.id
    stored = StoredBatch(call.values, batch)
    if batch.is_stopping:
        await stored.note_our_cancel()
    try:
        if not await api.has_ended(batch.id, cancel=batch.is_stopping):
            raise _not_yet(batch)
        end = await _collect(call, batch, intent, await api.results(batch.id))
    except TooLarge as error:
        end = BatchEnd(was_too_large=True, error=str(error))
    except NotFound:
        if (news := await stored.news()).end:  # another attempt has collected and deleted it
            return news
        _require_same_account(api, batch, intent)
        end = await _collect(call, batch, intent, Ended({}))
    await stored.keep(news := BatchNews(id=batch.id, end=end))
    return news


async def _collect(call: Call, batch: OpenBatch, intent: Intent, ended: Ended) -> BatchEnd:
    provider, _, model_id = await _api_of(call.toolbox.models, batch)
    steps = await asyncio.to_thread(_CALLS.validate_json, await call.values.get(intent.calls.ref))
    is_withdrawn = await StoredBatch(call.values, batch).was_cancelled_by_us()
    results = {id: ended.results.get(id, ended.others) for id in steps}
    call.sent, turns = True, asyncio.Semaphore(AT_ONCE)

    async def outcome_of(id: str) -> Outcome:
        async with turns:
            return await _outcome(call, batch, provider, model_id, steps[id], results[id])

    made = [id for id in steps if not (is_withdrawn and results[id].kind == "cancelled")]
    outcomes = await asyncio.gather(*map(outcome_of, made))
    return await _on_receipts(call, dict(zip(made, outcomes, strict=True)))


async def _outcome(
    call: Call,
    batch: OpenBatch,
    provider: SdkProvider,
    model_id: str,
    step: ModelStep,
    result: Result,
) -> Outcome:
    if result.kind == "unknown":
        return failed(f"The batch {batch.id} has no result for its call.", model=step.model)
    if result.kind in ("expired", "cancelled"):
        how = "expired" if result.kind == "expired" else "was cancelled at its provider"
        text = f"The batch {batch.id} {how} before this call was made."
        return failed(text, cost_usd=FREE, model=step.model)
    asked, request = await _request(call, step, model_id)
    try:
        answer = provider.from_a_batch(result, request, set(step.retry.without))
        if isinstance(answer, ModelReply):
            return await model_call.after_reply(call, step, asked, answer)
    except StoreError:
        raise
    except Exception as error:  # one odd result must not hold back all the others
        log.exception("A result of the batch %s could not be read", batch.id)
        return failed(describe_error(error), model=step.model)
    if isinstance(answer, str):
        retry = step.retry.model_copy(update={"without": (*step.retry.without, answer)})
        text = f"{step.model} refuses {answer}, and is asked again without."
        return failed(text, retry=retry, cost_usd=FREE, model=step.model)
    if isinstance(answer, ProviderRejected):
        return model_call.after_rejection(call, step, answer)
    return failed(f"In the batch {batch.id}, {answer}", **model_call.bill_for(step, answer))


async def _on_receipts(call: Call, outcomes: dict[str, Outcome]) -> BatchEnd:
    turns = asyncio.Semaphore(AT_ONCE)

    async def write(id: str) -> None:
        async with turns:
            await call.site.receipts.write(call.values, id, outcomes[id])

    await asyncio.gather(*map(write, outcomes))
    return BatchEnd(costs={id: outcome.cost_usd for id, outcome in outcomes.items()})


async def _erase(api: BatchApi, batch: OpenBatch, id: str | None) -> bool:
    """The results are not held up for long: the run's state lists a batch that is left."""
    for pause_s in (1, 4, 0):
        try:
            with suppress(NotFound):
                await api.erase(batch.name, id)
            return True
        except ProviderError as error:
            log.warning("%s could not be deleted at its provider. %s", batch.title, error)
            await asyncio.sleep(pause_s if isinstance(error, ProviderBusy) else 0)
    return False


async def hand_out(call: Call, step: BatchedReply) -> Outcome:
    """Returns the outcome that a call's batch has left on its receipt."""
    receipt = await call.site.receipts.read(call.values, call.receipt)
    return receipt.outcome if receipt and receipt.outcome else Outcome.cut_off()


async def delete_at_provider(models: Models, values: Values, batch: OpenBatch) -> bool:
    """Cancels and deletes a batch that its run has left. False if it has to end first."""
    stored = StoredBatch(values, batch)
    intent, id = await stored.intent(), batch.id or (await stored.news()).id
    if intent is None or _is_past_keeping(batch):
        return True
    _, api, _ = await _api_of(models, batch)
    try:
        if not id:
            search = await api.find(batch.name, batch.calls, intent.after)
            if not (id := search.id) and search.is_unsure:
                return False
        await stored.note_our_cancel()
        if id and not await api.has_ended(id, cancel=True):
            return False
        await api.erase(batch.name, id)
    except NotFound:
        _require_same_account(api, batch, intent)
    return True


def _require_same_account(api: BatchApi, batch: OpenBatch, intent: Intent) -> None:
    """To another workspace's key, a batch that is well looks like one that is gone."""
    if api.account != intent.account and not _is_past_keeping(batch):
        raise BadInput(
            "This key does not see it. Use one of the workspace or project that sent it."
        )


def _is_past_keeping(batch: OpenBatch) -> bool:
    return datetime.now(UTC) - batch.sent_at > KEPT_BY_PROVIDERS


async def _api_of(models: Models, batch: OpenBatch) -> tuple[SdkProvider, BatchApi, str]:
    provider, model_id = await models.ready(batch.model)
    if not (isinstance(provider, SdkProvider) and provider.batches):
        raise BadInput(f"This worker's provider of {batch.model} takes no batches.")
    return provider, provider.batches, model_id


async def _request(call: Call, step: ModelStep, model_id: str) -> tuple[Message, ModelRequest]:
    asked = await transcripts.new_message(call.values, step)
    return asked, await transcripts.request_for(call.values, step, asked, model_id)


def _not_yet(batch: OpenBatch) -> ApplicationError:
    slowest_s = WHILE_STOPPING_S if batch.is_stopping else SLOWEST_POLL_S
    return ApplicationError(
        "The batch has not ended.",
        type=FollowBatch.waiting,
        next_retry_delay=timedelta(seconds=min(activity.info().attempt, slowest_s)),
        category=ApplicationErrorCategory.BENIGN,
    )
