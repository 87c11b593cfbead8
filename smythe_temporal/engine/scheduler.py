"""Starts each node the moment that its own inputs are done, and applies failure policies."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from typing import Any

from temporalio import workflow

from smythe_temporal.engine.caching import long_texts
from smythe_temporal.engine.conditions import End, run_if_needed
from smythe_temporal.engine.context import Context, Expansion, Priority
from smythe_temporal.engine.dispatcher import Dispatcher
from smythe_temporal.engine.failures import NodeFailure, Stop
from smythe_temporal.engine.gates import Gates
from smythe_temporal.engine.revision import plan_revision
from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.engine.siblings import Siblings, Withheld
from smythe_temporal.engine.waits import Waits
from smythe_temporal.spec.gaps import ancestors
from smythe_temporal.spec.journal import Note, Revision
from smythe_temporal.spec.node import FailurePolicy, Node
from smythe_temporal.spec.shape import leaves, ranks
from smythe_temporal.spec.state import NodeStatus
from smythe_temporal.spec.values import Input

MAX_RUN_NODES = 100_000


@dataclass(slots=True)
class Member:
    """One node of a family, with its place among the others."""

    node: Node
    path: str
    priority: Priority
    dependents: "list[Member]" = field(default_factory=list)
    missing: int = 0
    """Dependencies that have not finished."""


@dataclass(eq=False)
class Family:
    """The nodes of one `expand`."""

    parent: Context[Any] | None
    given: Expansion
    members: dict[str, Member]
    siblings: Siblings
    done: asyncio.Future[None]
    unfinished: int = 0
    tasks: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    failure: NodeFailure | None = None


class Scheduler:
    """Runs the tree of nodes of one execution."""

    def __init__(self, live: LiveRun) -> None:
        self.live = live
        self.dispatcher = Dispatcher(live)
        self.waits = Waits(live)
        self.gates = Gates(live, self.waits, self._revise)
        self._families: list[Family] = []
        self._arrivals = count()
        self.capacity = MAX_RUN_NODES
        """The nodes that one workflow task has time to open."""
        self.outgrown = 0
        """The nodes that the run is about to have, if only its next execution can open them."""

    @cached_property
    def _containers(self) -> set[str]:
        """The nodes that had children when the execution began."""
        return {each for path in self.live.journal.nodes for each in ancestors(path)}

    async def expand(self, parent: Context[Any] | None, given: Expansion) -> list[Input]:
        """Runs sibling nodes, and returns the outputs of those that no other depends on."""
        nodes = given.nodes
        prefix, known = f"{parent.path}/" if parent else "", self.live.journal.nodes
        total = len(known) + sum(prefix + node.id not in known for node in nodes)
        if total > MAX_RUN_NODES:
            limit = f"A run may grow to {MAX_RUN_NODES:,} nodes. Split the work into several runs."
            raise NodeFailure(limit, permanent=True)
        if total > self.capacity:
            self.outgrown = max(total, self.outgrown)
            await asyncio.Future()
        members, siblings = self._members(parent, nodes), Siblings(self.live, prefix, nodes)
        family = Family(parent, given, members, siblings, asyncio.Future())
        self._families.append(family)
        self._survey(family)
        await family.done
        last = leaves(nodes)
        if parent and not given.as_items:
            parent.last_children = [siblings.record(node.id) for node in last]
        outputs = self.live.outputs_of(prefix + node.id for node in last)
        if outputs or parent:
            return outputs
        return self.live.outputs_of(node.id for node in siblings.last_needed())

    def send_back(self, targets: list[str], comment: str, reviewer: str | None = None) -> None:
        """Revises these nodes: they, and all that came after them, run again."""
        self._revise(*plan_revision(self.live.journal, targets, comment, reviewer))

    def _revise(self, revision: Revision, affected: set[str]) -> None:
        self.gates.withdraw(affected)
        self.waits.withdraw(affected)
        self.live.note(Note(revision=revision))
        for path in [*revision.targets, *revision.downstream, *revision.reopened]:
            self.live.mark(path, "pending")
        for path in revision.edited:
            self.live.mark(path, "completed")  # so that those who watch get its new output
        for family in list(self._families):
            for path in [path for path in family.tasks if path in affected]:
                family.tasks.pop(path).cancel()
            if family.parent and family.parent.path in affected:
                family.done.cancel()
                self._families.remove(family)
            else:
                self._forget_failure_if_reset(family)
                self._survey(family)

    def _forget_failure_if_reset(self, family: Family) -> None:
        records = (self.live.journal.nodes[member.path] for member in family.members.values())
        if family.failure and all(each.status != "failed" for each in records):
            family.failure = None

    def _members(self, parent: Context[Any] | None, nodes: Sequence[Node]) -> dict[str, Member]:
        prefix, urgency = (f"{parent.path}/", parent.priority[0]) if parent else ("", 0)
        rank = ranks(nodes)
        members = {
            node.id: Member(node, prefix + node.id, (urgency - rank[node.id], next(self._arrivals)))
            for node in nodes
        }
        for member in members.values():
            record = self.live.journal.node(member.path)
            record.depends_on = member.node.depends_on
            if not record.finished:
                record.error = None
            self.live.mark(member.path, record.status if record.finished else "pending")
            for id in member.node.depends_on:
                members[id].dependents.append(member)
        return members

    def _survey(self, family: Family) -> None:
        """Counts afresh what each member waits for."""
        records = self.live.journal.nodes
        left = {id: each for id, each in family.members.items() if not records[each.path].finished}
        family.unfinished = len(left)
        family.siblings.reconsider(has_failed=bool(family.failure))
        for member in left.values():
            member.missing = sum(id in left for id in member.node.depends_on)
            self._offer(family, member)
        self._report_if_over(family)

    def _offer(self, family: Family, member: Member) -> None:
        if member.missing:
            return
        # A node that the journal knows may finish, or open its gate, without a slot.
        record = self.live.journal.nodes[member.path]
        is_new = not (
            record.steps or record.gates or record.waits or member.path in self._containers
        )
        start = partial(self._start, family, member)
        if is_new and member.node.needs_slot:
            self.dispatcher.when_free(member.priority, start)
        elif is_new and member.node.children and family.given.as_items:
            # An item that holds nodes opens only when those that are open leave a slot free.
            self.dispatcher.when_free((member.priority[0], member.priority[1] + 2**40), start)
        else:
            start()
            return
        self.dispatcher.cache.expect(member.path, self._long_texts(family, member), start)

    def _long_texts(self, family: Family, member: Member) -> list[str]:
        """Of an item, only its own: what all the items are given is their prefix."""
        node, given = member.node, family.given
        own = given.values.get(node.id, {})
        if given.as_items:
            return long_texts(own, [])
        inherited = family.parent.names if family.parent else self.live.plan.values
        needs = [family.members[id].path for id in node.depends_on]
        return long_texts(
            {**inherited, **own}, self.live.outputs_of(needs) if needs else given.inputs
        )

    def _start(self, family: Family, member: Member) -> None:
        record = self.live.journal.nodes[member.path]
        if member.missing or record.status != "pending" or family.done.done():
            return  # a revision came between the offer and the slot
        if family.failure or self.live.ending or member.path in family.tasks:
            return
        # A node that waits for a reviewer holds no slot, so all of many items would be started.
        start = partial(self._start, family, member)
        later = partial(self.dispatcher.when_free, member.priority, start)
        above = family.parent.lineage if family.parent else []
        if any(each.siblings.put_off(each.node, later) for each in above):
            return
        self.live.mark(member.path, "running")
        family.tasks[member.path] = asyncio.create_task(self._run(family, member))

    async def _run(self, family: Family, member: Member) -> None:
        context: Context[Any] = Context(self, family, member)
        try:
            end = await run_if_needed(context)
        except Withheld as withheld:
            self.live.mark(member.path, "pending")
            if withheld.among is not family.siblings:
                self._give_up(family, withheld)
        except Stop as stop:
            self.live.mark(member.path, "rejected" if stop.status == "rejected" else "pending")
            self.live.end(stop.status, str(stop))
        except NodeFailure as failure:
            self._fail(family, member, failure, context.node.failure_policy)
        except Exception as error:
            # Nobody awaits this task, so an exception that escaped would hang the run.
            workflow.logger.exception("Node %s raised", member.path)
            self.live.mark(member.path, "failed")
            self.live.end("failed", f"A fault in the engine at node {member.path!r}: {error!r}")
        else:
            self._finish(family, member, end)
            holds_nodes = context.has_children or (end.not_needed and not member.node.needs_slot)
            if holds_nodes and context.record.revision:
                status: NodeStatus = "not_needed" if end.not_needed else "skipped"
                self._drop_pending_children(member.path, status)
            if not context.has_children:  # else it may be opened again, for one of them
                context.record.steps, context.record.gates, context.record.waits = {}, {}, {}
        del family.tasks[member.path]
        self._start(family, member)  # if it was withheld for a failure that has since been reset
        self._report_if_over(family)

    def _drop_pending_children(self, parent: str, status: NodeStatus) -> None:
        """A revision reset them, and this time the node has had no use for them."""
        for path, record in self.live.journal.nodes.items():
            if record.status == "pending" and path.startswith(f"{parent}/"):
                self.live.mark(path, status)

    def _finish(self, family: Family, member: Member, end: End | None) -> None:
        status: NodeStatus = "not_needed" if end and end.not_needed else "completed"
        record = self.live.mark(member.path, status if end else "skipped")
        if end:
            done, record.reason, record.passage = end.done, end.not_needed, end.passage
            record.output, record.images, record.error = done.text, list(done.images), None
            record.hands_on = [each.source for each in done.hands_on]
            record.conversation = done.conversation
        family.unfinished -= 1
        family.siblings.finished(member.node.id)
        for dependent in member.dependents:
            dependent.missing -= 1
            self._offer(family, dependent)

    def _fail(
        self, family: Family, member: Member, failure: NodeFailure, policy: FailurePolicy
    ) -> None:
        self.live.mark(member.path, "failed").error = str(failure)
        if policy == FailurePolicy.SKIP and not failure.stops_the_run:
            self._finish(family, member, None)
            return
        message = f"Node {member.path!r} failed: {failure}"
        above = family.parent.lineage if family.parent else []
        has_a_policy = any(each.node.failure_policy != FailurePolicy.HALT for each in above)
        if has_a_policy and not failure.stops_the_run:
            self._give_up(family, NodeFailure(message, permanent=failure.permanent))
            return
        for ancestor in above:
            self.live.mark(ancestor.path, "failed")
        self.live.end("failed", message)

    def _give_up(self, family: Family, failure: NodeFailure) -> None:
        family.failure = family.failure or failure
        family.siblings.reconsider(has_failed=True)

    def _report_if_over(self, family: Family) -> None:
        if family.tasks or (family.unfinished and not family.failure):
            return
        self._families.remove(family)
        if family.failure:
            family.done.set_exception(family.failure)
        else:
            family.done.set_result(None)
