"""Takes an earlier run's answers in place of new calls.

A reply is taken when the request is the same. If files have been renamed, the request is also
looked up as it would have read under their old names, and the reply is given the new ones.
"""

import asyncio
import hashlib
import json
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Literal

from smythe_temporal.documents.changes import Changes
from smythe_temporal.nodes.map.spec import item_id
from smythe_temporal.spec.base import Model, Usd
from smythe_temporal.spec.provider import ModelReply
from smythe_temporal.spec.request import Reuse
from smythe_temporal.spec.reuse import Reason, Reused
from smythe_temporal.spec.steps import ModelStep, Output, Part, Retry, Transcript
from smythe_temporal.spec.values import Input, Ref, Value
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.worker import transcripts
from smythe_temporal.worker.call import Call

if TYPE_CHECKING:
    from smythe_temporal.documents.renaming import Renaming


class EarlierNode(Model):
    """What one node of the earlier run asked, and what it came to."""

    models: list[str] = []
    instructions: list[str] = []
    """The `instruction_key` of each conversation that it began."""
    output: Value | None = None
    drafts: list[Value] = []
    """The texts that people's edits have made that output of."""


class Outline(Model):
    """What a run knows of the one that it reuses, besides the replies."""

    version: Literal[1]
    keys: dict[str, str] = {}
    """Each reply's `exact_key`, by its `plain_key`."""
    costs: dict[str, Usd] = {}
    """By `exact_key`."""
    nodes: dict[str, EarlierNode] = {}


def exact_key(step: ModelStep) -> str:
    """Equal for two steps that ask the same, wherever their earlier turns came from."""
    transcript = step.transcript and step.transcript.model_copy(update={"reused": None})
    return step.model_copy(update={"transcript": transcript}).content_key()


def plain_key(step: ModelStep) -> str:
    """As `exact_key`, but blind to what a rename shifts: sizes, and the order of a map's items."""
    prompt: list[Part] = []
    for holder, parts in groupby(map(_hashed_part, step.prompt), _holder):
        run = list(parts)
        prompt += sorted(run, key=repr) if holder else run
    plain = {
        "system": list(map(_hashed, step.system)),
        "prompt": prompt,
        "results": [x.model_copy(update={"text": _hashed(x.text)}) for x in step.results],
        "transcript": step.transcript and Transcript(last_turn=step.transcript.last_turn, size=0),
    }
    return step.model_copy(update=plain).content_key()


def instruction_key(step: ModelStep) -> str:
    """Equal for two first turns that differ only in their model and their inputs."""
    own = [part for part in step.prompt if not isinstance(part, Input)]
    return plain_key(step.model_copy(update={"model": "", "prompt": own}))


class _Files:
    """How the documents have changed, in the forms that steps ask for."""

    def __init__(self, stored: bytes) -> None:
        self.changes = changes = Changes.model_validate_json(stored)
        self.moves = {old: new for new, old in changes.read_as.items() if new != old}
        self.old_names = {content.digest: name for name, content in changes.old.items()}
        self.reasons: dict[str, Reason] = {item_id(x): "new_document" for x in changes.added}
        self.reasons |= {item_id(name): "changed_document" for name in changes.changed}

    @cached_property
    def forth(self) -> "Renaming":
        from smythe_temporal.documents.renaming import Renaming

        return Renaming(self.moves, self.changes.old, self.changes.new)

    @cached_property
    def back(self) -> "Renaming":
        from smythe_temporal.documents.renaming import Renaming

        moves = {new: old for old, new in self.moves.items()}
        return Renaming(moves, self.changes.new, self.changes.old)


_NO_FILES = b'{"old": {}, "new": {}}'


@dataclass
class EarlierRun:
    """The run that is being reused, as one step of the new run sees it."""

    _call: Call
    _reuse: Reuse
    _outline: Outline
    _files: _Files

    def old_name(self, file: str) -> str | None:
        """Returns the name of the earlier run's file with this one's text, if it had one."""
        changes = self._files.changes
        content = changes.new.get(file)
        renamed = self._files.old_names.get(content.digest) if content else None
        return changes.same.get(file) or renamed

    def is_unchanged(self, file: str) -> bool:
        """Whether the earlier run had a file with this one's text, under any name."""
        return self.old_name(file) is not None

    async def output(self, node: str) -> str | None:
        """Returns a node's last output, after any edits, with its files under today's names."""
        return await self._text(self._node(node).output)

    async def edit_of(self, node: str, draft: str) -> str | None:
        """Returns what people made of this very draft, if they edited it."""
        drafts = [await self._text(each) for each in self._node(node).drafts]
        return await self.output(node) if draft in drafts else None

    async def _text(self, output: Value | None) -> str | None:
        if output is None:
            return None
        try:
            text = await self._call.site.store.of(self._reuse.run).text(output)
        except StoreError:
            return None
        return await asyncio.to_thread(self._files.forth.text, text) if self._files.moves else text

    async def reply(self, step: ModelStep) -> tuple[Output | None, Reused]:
        """Returns the earlier reply to this request, kept among the run's own values, if any."""
        replies = await self._call.cached(self._reuse.index, json.loads)
        key, as_before = exact_key(step), step
        if is_renamed := key not in replies and bool(self._files.moves):
            as_before = await self._under_old_names(step)
            key = self._outline.keys.get(plain_key(as_before), "")
        if not (by_node := replies.get(key)):
            return None, _not_reused(step, self._why_not(as_before))
        own = by_node.get(self._old_path(self._call.node))
        earlier = Output.model_validate(own or next(iter(by_node.values())))
        try:
            output = await (self._renamed(step, earlier) if is_renamed else self._copied(earlier))
        except StoreError:
            return None, _not_reused(step, "gone")
        if output is None:
            return None, _not_reused(step, "name")
        if output.transcript and earlier.transcript:
            came_from = {"reused": earlier.transcript.last_turn}
            output.transcript = output.transcript.model_copy(update=came_from)
        return output, Reused(replies=1, saved_usd=self._outline.costs.get(key, Decimal(0)))

    def _old_path(self, node: str) -> str:
        return self._files.back.path(node) if self._files.moves else node

    def _node(self, path: str) -> EarlierNode:
        return self._outline.nodes.get(self._old_path(path), EarlierNode())

    def _why_not(self, step: ModelStep) -> Reason:
        for part in self._call.node.split("/")[1:]:
            if reason := self._files.reasons.get(part.partition("~")[0]):
                return reason
        node = self._node(self._call.node)
        if step.model not in node.models:
            return "model" if node.models else "new_work"
        is_same = step.transcript or instruction_key(step) in node.instructions
        return "inputs" if is_same else "instruction"

    async def _under_old_names(self, step: ModelStep) -> ModelStep:
        back, forth = self._files.back, self._files.forth

        def rewritten(text: str) -> str:
            # A text that uses an old name itself would have meant something else back then.
            return before if forth.text(before := back.text(text)) == text else f"\0{text}"

        async def value(value: Value) -> Value:
            return await asyncio.to_thread(rewritten, await self._call.values.text(value))

        async def part(part: Part) -> Part:
            if not isinstance(part, Input):
                return await value(part)
            text = part.text if part.span or part.text is None else await value(part.text)
            return part.model_copy(update={"source": back.path(part.source), "text": text})

        turn = step.transcript and (step.transcript.reused or step.transcript.last_turn)
        update = {
            "system": [await value(each) for each in step.system],
            "prompt": [await part(each) for each in step.prompt],
            "results": [x.model_copy(update={"text": await value(x.text)}) for x in step.results],
            "transcript": turn and Transcript(last_turn=turn, size=0),
        }
        return step.model_copy(update=update)

    async def _copied(self, output: Output) -> Output:
        held = [output.text, *output.images, *(use.arguments for use in output.calls)]
        # Earlier turns are here already: the key covers the transcript that leads up to this one.
        held += [output.transcript.last_turn] if output.transcript else []
        await self._copy(held)
        return output

    async def _copy(self, held: list[Value]) -> None:
        old = self._call.site.store.of(self._reuse.run)
        for data in [await old.get(value.ref) for value in held if isinstance(value, Ref)]:
            await self._call.values.put(data)

    async def _renamed(self, step: ModelStep, earlier: Output) -> Output | None:
        """None if the reply would mislead even with its files' new names."""
        old, values = self._call.site.store.of(self._reuse.run), self._call.values
        forth, said = self._files.forth, list[str]()

        async def kept(value: Value) -> Value:
            said.append(text := forth.text(await old.text(value)))
            is_read_by_workflow = isinstance(value, str) and (step.inline or step.inline_calls)
            return text if is_read_by_workflow else await values.put_text(text)

        calls = [x.model_copy(update={"arguments": await kept(x.arguments)}) for x in earlier.calls]
        output = Output(text=await kept(earlier.text), images=earlier.images, calls=calls)
        asked = await transcripts.new_message(values, step)
        told = [await values.join(step.system), asked.text, *(x.text for x in asked.tool_results)]
        if forth.speaks_of_the_past("\n".join(said), "\n".join(told)):
            return None
        await self._copy(list(earlier.images))
        if earlier.transcript:
            turn = await old.get(earlier.transcript.last_turn.ref)
            answer = transcripts.StoredTurn.model_validate_json(turn).answer
            uses = (
                use.model_copy(update={"arguments": forth.value(use.arguments)})
                for use in answer.tool_calls
            )
            # Its signed reasoning is left out, since that holds only under the old request.
            reply = ModelReply(text=forth.text(answer.text), tool_calls=tuple(uses))
            output.transcript = await transcripts.extended(values, step, asked, reply)
        return output


async def earlier_run(call: Call, reuse: Reuse | None) -> EarlierRun | None:
    """Returns the run that is being reused, if one is."""
    if reuse is None:
        return None
    outline, files = Outline(version=1), _Files(_NO_FILES)
    if reuse.outline:
        outline = await call.cached(reuse.outline, Outline.model_validate_json)
    if reuse.changes:
        files = await call.cached(reuse.changes, _Files)
    return EarlierRun(call, reuse, outline, files)


def _not_reused(step: ModelStep, reason: Reason) -> Reused:
    """Only the turn at which a conversation parts from the earlier one is counted."""
    has_parted = (step.transcript and not step.transcript.reused) or step.retry != Retry()
    return Reused(why_not=None if has_parted else reason)


def _hashed(value: Value) -> str:
    """The same for a text, whether it is inline or stored."""
    if isinstance(value, Ref):
        return value.ref
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()


def _hashed_part(part: Part) -> Part:
    if isinstance(part, Input):
        return part if part.text is None else part.model_copy(update={"text": _hashed(part.text)})
    return _hashed(part)


def _holder(part: Part) -> str:
    """The path of the node that an input's source is inside, if any."""
    return part.source.rpartition("/")[0] if isinstance(part, Input) else ""
