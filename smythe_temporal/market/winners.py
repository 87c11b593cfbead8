"""The winners of one auction at work: each is run, graded by someone else, and counted."""

import json
import re
from decimal import ROUND_UP, Decimal
from typing import TYPE_CHECKING

from smythe_temporal.documents.spec import CheckQuotes
from smythe_temporal.documents.workflow import room_of
from smythe_temporal.engine.consent import Effect
from smythe_temporal.engine.context import Cap, Context
from smythe_temporal.engine.failures import NodeFailure, StepFailure, Stop
from smythe_temporal.engine.siblings import Withheld
from smythe_temporal.engine.together import together
from smythe_temporal.market import judging
from smythe_temporal.market.bidding import profile_of
from smythe_temporal.market.spec import (
    PERSON,
    CallAgent,
    Counted,
    CountWork,
    Delivery,
    Grade,
    Held,
    MarketPolicy,
    Work,
)
from smythe_temporal.market.terms import price_of
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.node import AgentNode
from smythe_temporal.nodes.spec import ActingNode, ModelNode
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.gates import Gate, Question
from smythe_temporal.spec.journal import NodeRecord, SavedConversation
from smythe_temporal.spec.node import FailurePolicy, Node
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.spec.values import Input, Value, escape

if TYPE_CHECKING:
    from smythe_temporal.market.workflow import AuctionNode

ROUNDING = Decimal("1e-9")
"""Bids are floats, and the share of one that bid exactly its worst case must hold that."""


class Winners:
    """Runs, grades and counts the winners of one attempt at an auction."""

    def __init__(self, context: Context["AuctionNode"], held: Held, attempt: int) -> None:
        self._context, self._node, self._timeout_s = context, context.node, context.node.timeout_s
        self._held, self._auction = held, held.auction
        self._policy = context.node.market or MarketPolicy()
        self._edition = f"{context.record.revision}.{attempt}"
        self._comments: list[str] = []
        self.half_done: list[str] = []
        """Winners that failed after their tools had acted, or that timed out and may yet act."""
        self._acted: set[str] = set()
        profiles = ((agent, profile_of(context.plan, agent)) for agent in context.node.agents)
        self._models = {profile.name: agent for agent, profile in profiles if profile}

    async def award(self, winners: list[str], budget: float, earlier: list[Work]) -> Counted:
        # Each gets a share of the budget in advance, so that none depends on who finishes first.
        costs = self._auction.costs
        spare = max(budget - sum(costs[id] for id in winners), 0) / len(winners)
        works = await together(self._work(id, costs[id] + spare) for id in winners)
        if self._node.judge == PERSON:
            for work in works:
                await self._ask_a_person(work)
        counted = await self._count(f"count/{winners[0]}", works, earlier)
        turned_down = (work.agent_id for work in counted.works if work.error and work.delivery)
        self._context.starts_over |= not self._acted.isdisjoint(turned_down)
        return counted

    def declaration_of(self, id: str) -> Declaration:
        """What the worker says of a callable."""
        return self._held.declared.get(id, Declaration())

    async def _work(self, id: str, allowance: float) -> Work:
        work = await (self._run_model(id, allowance) if id in self._models else self._call(id))
        if id in self._held.quoted:
            work.quoted = self._auction.bid_of(id).estimated_cost
        if work.delivery:
            work.price = price_of(self._auction, id, allowance)
            work.grade = self._node.grade or (None if self._node.judge else work.delivery.grade)
            if self._node.judge and self._node.judge != PERSON:
                work.verdict = await self._judge(self._node.judge, id, work.delivery.text)
        if id in self._models:  # a provider charges for what was used, whatever was bid
            work.price = work.cost or 0
        return work

    async def _call(self, id: str) -> Work:
        request = CallAgent(
            agent_id=id,
            task=[self._held.task, *(f"\n\n{each}" for each in self._feedback())],
            category=self._auction.task_category,
            kwargs=self._node.kwargs,
            timeout_s=self._timeout_s,
            idempotency_key=self._context.idempotency_key(id),
            idempotent=id in self._held.idempotent,
        )
        keywords = [f"\n\nKeywords: {json.dumps(request.kwargs)}"] if request.kwargs else []
        shown = [*request.task, *keywords]
        effect = Effect(f"call/{id}", id, shown, self.declaration_of(id), is_replaceable=True)
        try:
            delivery = await self._context.step(effect.key, request, effect)
        except Withheld:
            raise
        except NodeFailure as failure:
            timed_out = isinstance(failure, StepFailure) and failure.outcome.status == "timeout"
            self.half_done += [id] if timed_out and not request.repeatable else []
            return Work(agent_id=id, error=str(failure))
        if room := room_of(self._context):
            check = CheckQuotes(room=room, text=delivery.text)
            delivery.text = (await self._context.step(f"quotes/{id}", check)).text
        return Work(agent_id=id, delivery=delivery, cost=delivery.cost)

    async def _run_model(self, id: str, allowance: float) -> Work:
        # The auction's own keys on approval hold for all that is inside it, so those stay out.
        shared = ModelNode.model_fields.keys() - ActingNode.model_fields.keys() - {"model"}
        node = AgentNode.model_construct(
            agent=self._models[id],
            model=self._node.model or self._context.plan.agent(self._models[id]).model,
            label=escape("".join(self._feedback())) + self._node.instruction,
            **{key: getattr(self._node, key) for key in shared},
        )
        cap = Cap(Decimal(str(allowance)).quantize(ROUNDING, ROUND_UP), "budget_per_task")
        record = await self._child(id, node, self._context.inputs, cap=cap)
        self.half_done += [id] if record.output is None and record.acted else []
        self._acted |= {id} if record.acted else set()
        delivery = None if record.output is None else Delivery(text=record.output)
        return Work(agent_id=id, delivery=delivery, error=record.error, cost=float(record.cost_usd))

    async def _judge(self, judge: AgentProfile | str, id: str, answer: Value) -> Value | None:
        """It is not told whose answer it has. If it fails, the answer stands ungraded."""
        shown = {"task": self._held.task, "answer": answer}
        if profile := profile_of(self._context.plan, judge):
            own = {"output_schema": judging.SCHEMA, "agent": judge, "model": profile.model}
            node = Node(label=judging.INSTRUCTION, **own)
        else:
            args = ["${task}", "${answer}"]
            node = Node(kind="activity", activity=str(judge), args=args, read_only=True)
        inputs = [Input(source=name, text=text) for name, text in shown.items()]
        return (await self._child(id, node, inputs, shown)).output

    async def _child(
        self,
        id: str,
        node: Node,
        inputs: list[Input],
        judged: dict[str, Value] | None = None,
        cap: Cap | None = None,
    ) -> NodeRecord:
        plain = re.fullmatch(r"[^\W_][\w -]{0,60}", id)
        stem = id if plain else f"agent.{digest(id)[:8]}"
        name = stem + ("" if self._edition == "0.1" else f".{self._edition}")
        name += ".grade" * bool(judged)
        record = self._context.child(name)
        if self._context.record.acted_before and not judged and not record.finished:
            record.conversation = self._earlier_conversation(stem)
        own = {"id": name, "timeout_s": self._timeout_s, "failure_policy": FailurePolicy.SKIP}
        child = node.model_copy(update=own)
        await self._context.expand([child], inputs, {name: judged or {}}, cap=cap)
        return self._context.child(name)

    def _earlier_conversation(self, stem: str) -> SavedConversation | None:
        """The last one that this bidder saved before the auction was sent back."""
        named = re.compile(re.escape(f"{self._context.path}/{stem}") + r"(?:\.(\d+)\.(\d+))?")
        saved = {
            (int(found[1] or 0), int(found[2] or 1)): record.conversation
            for path, record in self._context.records.items()
            if record.conversation and (found := named.fullmatch(path))
        }
        earlier = [edition for edition in saved if edition[0] < self._context.record.revision]
        return saved[max(earlier)] if earlier else None

    async def _ask_a_person(self, work: Work) -> None:
        if not work.delivery:
            return
        work.answer_id = self._context.idempotency_key(f"{self._edition}/answer/{work.agent_id}")
        question = Question(
            name=f"{self._context.path}:grade",
            kind="grade",
            text=f"Does this answer do the task? {self._auction.task}",
            details=work.delivery.text,
            shown=digest(self._held.task, work.delivery.text),
            approvers=self._node.approvers,
            quorum=self._node.quorum,
        )
        try:
            gate = await self._context.gate(f"grade/{work.agent_id}", question)
        except Stop:
            gate = max(self._context.record.gates.values(), key=lambda each: each.stops_the_run)
            await self._count(f"rejected/{gate.round}", [_turned_down(work, gate)], [], True)
            raise
        if gate.verdict == "approve":
            work.grade = Grade(quality=1)
        else:
            self._comments.append(gate.comment)
            _turned_down(work, gate)

    async def _count(
        self, key: str, works: list[Work], earlier: list[Work], provisional: bool = False
    ) -> Counted:
        request = CountWork(
            tenant=self._context.plan.tenant,
            category=self._auction.task_category,
            policy=self._policy,
            key=self._context.idempotency_key(f"{self._edition}/{key}"),
            works=works,
            earlier=earlier,
            provisional=provisional,
        )
        return await self._context.step(key, request)

    def _feedback(self) -> list[str]:
        return [part for part in prompts.feedback(self._comments, None) if isinstance(part, str)]


def _turned_down(work: Work, gate: Gate) -> Work:
    work.error = f"{gate.by} turned it down" + (f": {gate.comment}" if gate.comment else "")
    return work
