"""The steps of an auction. Users' agents and the reputation store are reached only from here."""

import asyncio
import json
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from smythe_temporal.market.auction import Auctioneer, category_of
from smythe_temporal.market.bidders import LocalAgentClient, MarketServices
from smythe_temporal.market.reputation import OVERALL, TaskOutcome
from smythe_temporal.market.spec import (
    AgentMetadata,
    Bid,
    Bidding,
    CallAgent,
    Counted,
    CountWork,
    Delivery,
    Grade,
    HoldAuction,
    MarketPolicy,
    Work,
)
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.schemas import parse_json
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.spec.values import Value
from smythe_temporal.tools.calling import describe_error, using_idempotency_key
from smythe_temporal.worker.call import Call, NotSent, failed, succeeded
from smythe_temporal.worker.transcripts import text_of

BID_TIMEOUT_S = 30
TITLE_LENGTH = 200

log = logging.getLogger(__name__)


async def hold(call: Call, step: HoldAuction) -> Outcome:
    """Holds an auction."""
    services = call.toolbox.market
    task = "".join([await text_of(call.values, part) for part in step.task])
    instruction = await call.values.join(step.instruction)
    bidding = await take_bids(
        services, step, task, instruction, await call.values.join(step.category)
    )
    bidding.task = await call.keep(task)
    auction = bidding.auction
    labels = {"tenant": step.tenant, "category": auction.task_category}
    _measure(services, labels, bids=len(auction.bids), latency_ms=auction.latency_ms)
    return succeeded(bidding)


async def take_bids(
    services: MarketServices, step: HoldAuction, task: str, instruction: str, category: str
) -> Bidding:
    """Asks the callable agents for their bids, and ranks them with the models'."""
    started = time.monotonic()
    category = " ".join(category.replace("\0", " ").split())[:200] or category_of(instruction)
    clients = {id: _client(services, id) for id in step.callables}
    alive = {agent.id: agent for agent in await asyncio.to_thread(services.registry.discover)}
    excluded = dict.fromkeys(clients.keys() - alive, "it is unregistered, or its heartbeat stopped")
    bids: dict[str, tuple[AgentMetadata, Bid | None]] = {
        **{each.id: (each, Bid(estimated_cost=each.cost_multiplier)) for each in step.models},
        **{id: (alive[id], None) for id in clients if id in alive},
    }

    async def ask(id: str) -> None:
        try:
            bids[id] = alive[id], await _bid(clients[id], task, category, step.kwargs)
        except Exception as error:
            del bids[id]
            excluded[id] = str(error) if isinstance(error, BadInput) else _raised("its bid", error)

    def repeatable(id: str) -> bool:
        return alive[id].idempotent or clients[id].declared.idempotent

    def auctioneer() -> Auctioneer:
        store = services.reputation
        here, overall = (store.standings(each, tenant=step.tenant) for each in (category, OVERALL))
        return Auctioneer(step.policy, category, here, overall, services.former)

    await asyncio.gather(*(ask(id) for id in clients if id in alive and clients[id].bids))
    auction = await asyncio.to_thread(lambda: auctioneer().hold(task, list(bids.values())))
    auction.task = instruction[:TITLE_LENGTH]
    auction.excluded |= sorted(excluded.items())
    auction.latency_ms = round((time.monotonic() - started) * 1000, 1)
    return Bidding(
        auction=auction,
        task=task,
        quoted=[id for id, (_, b) in bids.items() if b and "estimated_cost" in b.model_fields_set],
        idempotent=[id for id in bids if id in clients and repeatable(id)],
        declared={id: c.declared for id, c in clients.items() if c.declared != Declaration()},
    )


async def _bid(client: LocalAgentClient, task: str, category: str, kwargs: dict[str, Any]) -> Bid:
    try:
        async with asyncio.timeout(BID_TIMEOUT_S):
            said = await client.bid(task, **{**kwargs, "task_category": category})
    except TimeoutError:
        raise BadInput(f"it did not bid within {BID_TIMEOUT_S} s") from None
    if said is None:
        raise BadInput("it declined")
    return parse(Bid, said)


async def call_agent(call: Call, step: CallAgent) -> Outcome:
    """Gives the task to a callable agent."""
    client, task = _client(call.toolbox.market, step.agent_id), await call.values.join(step.task)
    limit = asyncio.timeout(step.timeout_s)
    try:
        async with call.working(), limit:
            with using_idempotency_key(step.idempotency_key):
                result = await client.run(task, **{**step.kwargs, "task_category": step.category})
        data = to_jsonable_python(result, bytes_mode="base64", fallback=str)
    except Exception as error:
        log.info("The agent %r raised", step.agent_id, exc_info=True)
        if limit.expired():
            return failed("it ran past its timeout_s", status="timeout", cost_usd=Decimal(0))
        return failed(_raised("it", error), cost_usd=Decimal(0))
    return succeeded(await _delivery(call, data))


async def _delivery(call: Call, data: Any) -> Delivery:
    if isinstance(data, str):
        return Delivery(text=await call.keep(data))
    whole, fields = json.dumps(data, ensure_ascii=False), data if isinstance(data, dict) else {}
    answer = next((fields[key] for key in ("answer", "output") if key in fields), data)
    text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    return Delivery(
        text=await call.keep(text),
        data=await call.keep(whole),
        cost=_number_in(fields, "cost"),
        grade=_grade_in(fields),
    )


async def count(call: Call, step: CountWork) -> Outcome:
    """Settles the winners' grades, adds them to their reputation, and joins their answers."""
    services = call.toolbox.market
    for work in step.works:
        if work.verdict is not None:
            work.grade = _read_verdict(await call.values.text(work.verdict))
            if work.grade and work.grade.quality == 0:
                work.error = "its judge graded it 0"
    output = await _combined(call, [*step.earlier, *step.works])
    outcomes = [_outcome_of(work, step.policy, step.provisional) for work in step.works]
    is_new = await asyncio.to_thread(
        lambda: services.reputation.record(
            step.category, outcomes, step.policy, tenant=step.tenant, key=step.key
        )
    )
    for work, outcome in zip(step.works, outcomes, strict=True):
        figures = {"quality": outcome.quality, "reward": outcome.reward}
        work.grade = work.grade and Grade(**figures)
        if is_new:
            labels = {"tenant": step.tenant, "category": step.category, "agent": work.agent_id}
            _measure(services, labels, **figures, cost=work.spent, failed=not outcome.won)
    return succeeded(Counted(works=step.works, output=output))


async def _combined(call: Call, works: list[Work]) -> Value | None:
    answers = {w.agent_id: w.delivery.text for w in works if w.delivery and not w.error}
    if len(answers) <= 1:
        return next(iter(answers.values()), None)
    sections = [f"## {id}\n\n{await call.values.text(text)}" for id, text in answers.items()]
    return await call.keep("\n\n".join(sections))


def _client(services: MarketServices, id: str) -> LocalAgentClient:
    if id not in services.clients:
        raise NotSent(f"A worker lacks the market agent {id!r}. Start each with the same --app.")
    return services.clients[id]


def _raised(who: str, error: BaseException) -> str:
    return f"{who} raised {describe_error(error)}".encode(errors="replace").decode()[:500]


def _measure(services: MarketServices, labels: Mapping[str, str], **figures: float) -> None:
    try:
        for name, value in figures.items():
            if services.metrics is not None:
                services.metrics.record(f"market.{name}", float(value), labels)
    except Exception:
        log.exception("The market's metrics recorder raised")


def _read_verdict(text: str) -> Grade | None:
    """A judge gives a number, true or false, or an object with `quality`."""
    with suppress(ValueError):
        verdict = parse_json(text)
        return _grade_in(verdict if isinstance(verdict, dict) else {"quality": verdict})
    return None


def _grade_in(result: dict[str, object]) -> Grade | None:
    figures = {key: _number_in(result, key) for key in Grade.model_fields}
    return Grade.model_validate(figures) if any(n is not None for n in figures.values()) else None


def _number_in(result: dict[str, object], key: str) -> float | None:
    """Anything else under that key, NaN included, is part of the answer."""
    value = result.get(key)
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else None


def _outcome_of(work: Work, policy: MarketPolicy, provisional: bool = False) -> TaskOutcome:
    grade = Grade(quality=0) if work.error else work.grade or Grade()
    quality = policy.cold_start_quality if grade.quality is None else grade.quality
    return TaskOutcome(
        agent_id=work.agent_id,
        won=not work.error,
        quality=quality,
        reward=quality if grade.reward is None else grade.reward,
        cost=work.cost if work.delivery else None,
        quoted=work.quoted,
        answer_id=work.answer_id,
        provisional=provisional,
    )
