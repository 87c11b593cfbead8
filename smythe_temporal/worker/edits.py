"""Checks what a person has changed at a gate. A worker and a client's `status` both do it here."""

import asyncio
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from operator import eq
from typing import TYPE_CHECKING, Any

from smythe_temporal.documents.activities import room_at
from smythe_temporal.documents.spec import Check, count_quotes
from smythe_temporal.nodes.agent.citing import NO_CITATION
from smythe_temporal.nodes.map.node import MapNode
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.spec.base import counted
from smythe_temporal.spec.coverage import Quotes
from smythe_temporal.spec.differences import stretches
from smythe_temporal.spec.edits import Edit, Edited, EditedOutput
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gates import Vote
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.lifecycle import CheckEdit, ReuseEdit, Shown
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.references import schema_of
from smythe_temporal.spec.schemas import parse_json, unfenced, violation
from smythe_temporal.storage.values import Values
from smythe_temporal.tables.corrections import correct
from smythe_temporal.tables.spec import Table
from smythe_temporal.worker.call import Call, succeeded
from smythe_temporal.worker.reusing import earlier_run

if TYPE_CHECKING:
    from smythe_temporal.documents import Room

PASSAGES_LOGGED = 50
PASSAGE_CHARS = 600
CONTEXT_WORDS = 6
FAILURES_TOLD = 3

log = logging.getLogger(__name__)


async def check_edit(call: Call, message: CheckEdit) -> Edited:
    """Checks a decision's edits, and stores the outputs that they make."""
    room = await room_at(call, message.room) if message.room else None
    return await _edited(call.values, message, room)


async def reuse_edit(call: Call, step: ReuseEdit) -> Outcome:
    """Gives the first text that has an earlier edit, which is checked as a new one would be."""
    earlier = await earlier_run(call, step.reuse)
    room = await room_at(call, step.room) if step.room else None
    for shown in step.shown:
        draft = await call.values.text(shown.text)
        if earlier and (text := await earlier.edit_of(shown.path, draft)) is not None:
            with suppress(BadInput):
                output = await asyncio.to_thread(rewritten, shown, draft, text, room)
                output.text = await call.keep(str(output.text))
                return succeeded(Edited(outputs={shown.path: output}))
    return succeeded(Edited())


async def check_without_a_worker(values: Values | None, message: CheckEdit) -> Edited:
    """Gives what `check_edit` will, since values are named by their content."""
    if values is None:
        return Edited(refusal="It is yet to be checked.")
    if message.room is None:
        return await _edited(values, message, None)
    from smythe_temporal.documents.room import room_of_bytes

    with await asyncio.to_thread(room_of_bytes, await values.get(message.room.ref)) as room:
        return await _edited(values, message, room)


async def _edited(values: Values, message: CheckEdit, room: "Room | None") -> Edited:
    texts = {each.path: await values.text(each.text) for each in message.shown}
    try:
        edited = await asyncio.to_thread(_applied, message, texts, room)
    except BadInput as error:
        return Edited(refusal=str(error))
    except Exception as error:  # it would fail each time, and hold up all of the run
        log.exception("An edit could not be checked")
        return Edited(refusal=f"The edit could not be checked ({error!r:.200}). Try another.")
    for output in edited.outputs.values():
        output.text = await values.put_text(str(output.text))
    for edit in (each for each in edited.edits if each.column is None):
        edit.after = edited.outputs[edit.node].text
    return edited


def _applied(message: CheckEdit, texts: dict[str, str], room: "Room | None") -> Edited:
    vote, edited = message.vote, Edited()
    work = [each for each in message.shown if _is_work(each)]
    maps = (each.path for each in work if isinstance(each.node, MapNode))
    tables = {path: table for path in maps if (table := Table.from_output(texts[path]))}
    if vote.cells:
        instead = "Only a map with `columns` has cells. Edit any other output whole."
        shown = _chosen([each for each in work if each.path in tables], vote, "table", instead)
        table = tables[shown.path]
        if edits := correct(table, shown.path, vote.cells, partial(verified, room=room)):
            edited.outputs[shown.path] = EditedOutput(text=table.as_output(), gap=shown.gap)
            edited.edits += edits
    if vote.edit is not None:
        instead = "Correct a table cell by cell." if tables else "Approve or reject it."
        shown = _chosen([each for each in work if each.path not in tables], vote, "text", instead)
        old, new = texts[shown.path], vote.edit.replace("\r\n", "\n")
        if new != old.replace("\r\n", "\n").strip():
            output = rewritten(shown, old, new, room)
            if output.text != old:
                edited.outputs[shown.path] = output
                edited.edits.append(_logged(shown, old, str(output.text)))
    edited.quotes = _recounted(message.quotes, texts, edited, room)
    return edited


def _recounted(
    counts: Quotes | None, texts: dict[str, str], edited: Edited, room: "Room | None"
) -> Quotes:
    """Only what has changed is checked again, since a table of thousands of rows takes minutes."""

    def count(text: str) -> Quotes:
        return count_quotes(_marked(text, room)[1])

    if counts is None:
        counts = sum(map(count, texts.values()), Quotes())
    for path, output in edited.outputs.items():
        old, new = texts[path], str(output.text)
        if (was := Table.from_output(old)) and (now := Table.from_output(new)):
            same = {row.model_dump_json() for row in was.rows}
            same &= {row.model_dump_json() for row in now.rows}
            for table in (was, now):
                table.rows = [row for row in table.rows if row.model_dump_json() not in same]
            old, new = was.as_output(), now.as_output()
        counts = counts + count(new) - count(old)
    return counts


def _is_work(shown: Shown) -> bool:
    """A reviewer's verdict is not, and an answer is only its own approvers' to give."""
    return not shown.is_a_remark and not (shown.node and shown.node.is_a_gate)


def _chosen(among: list[Shown], vote: Vote, what: str, instead: str) -> Shown:
    if not among:
        raise BadInput(f"This gate shows no {what} that can be changed. {instead}")
    names_the_other = vote.cells and vote.edit is not None
    for each in among:
        if each.path == vote.node or (len(among) == 1 and (not vote.node or names_the_other)):
            return each
    paths = ", ".join(each.path for each in among[:20])
    raise BadInput(f"Name the node whose {what} is changed, one of: {paths}.")


def rewritten(shown: Shown, old: str, new: str, room: "Room | None") -> EditedOutput:
    """Returns the new text with its marks, or raises `BadInput` if it may not be used."""
    _require_fit(shown, old, new)
    new, checks = _marked(unfenced(new) if _is_json(old) else new, room)
    # A quote that had failed before stays marked, so that a typo beside it can still be mended.
    known = {(each.file, each.quote) for each in _marked(old, room)[1] if not each.verified}
    _require_verified([each for each in checks if (each.file, each.quote) not in known])
    gap = None if shown.gap == NO_CITATION else shown.gap
    if isinstance(shown.node, ModelNode) and shown.node.cite and not count_quotes(checks).total:
        gap = NO_CITATION
    return EditedOutput(text=new, gap=gap)


def _require_fit(shown: Shown, old: str, new: str) -> None:
    schema = _schema_of(shown.node)
    if schema is None and not _is_json(old):
        return
    try:
        value = parse_json(new)
    except ValueError as error:
        raise BadInput(f"{shown.path} gives JSON, and the edit is not: {error}. Mend it.") from None
    if schema is not None and (wrong := violation(value, schema)):
        raise BadInput(f"The edit does not fit the schema of {shown.path}: {wrong}. Mend it.")


def _schema_of(node: Node | None) -> dict[str, Any] | None:
    if isinstance(node, MapNode) and (each := _schema_of(node.each)):
        # A row holds its item too, and lacks the answers that its node did not give.
        row = {"type": "object", "required": ["item"], "properties": each.get("properties", {})}
        return {"type": "array", "items": row, "$defs": each.get("$defs", {})}
    return schema_of(node, {}) if node else None


def _is_json(text: str) -> bool:
    with suppress(ValueError):
        return isinstance(parse_json(unfenced(text)), dict | list)
    return False


def _marked(text: str, room: "Room | None") -> tuple[str, list[Check]]:
    if room is None:
        return text, []
    from smythe_temporal.documents.verdicts import marked

    return marked(text, room)


def verified(citations: str, room: "Room | None") -> str:
    """Returns a person's citations as they are kept, or raises `BadInput` if one fails."""
    if room is None:
        raise BadInput("The run has no documents to cite. Give the value alone.")
    citations, checks = _marked(citations, room)
    _require_verified(checks)
    return citations


def _require_verified(checks: list[Check]) -> None:
    if failed := [each for each in checks if not each.verified]:
        told = (f'"{each.quote[:100]}": {each.reason}' for each in failed[:FAILURES_TOLD])
        heading = f"{counted(len(failed), 'new quote')} failed the check against the documents."
        raise BadInput("\n".join([heading, *told]))


def _logged(shown: Shown, old: str, new: str) -> Edit:
    passages = [(was, now) for was, now in _passages(old, new) if was != now]
    return Edit(
        node=shown.path,
        before=shown.text,
        after=new,
        passages=passages[:PASSAGES_LOGGED],
        more_passages=len(passages[PASSAGES_LOGGED:]),
    )


def _passages(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Each stretch of lines that differs, cut down to the words round the change."""
    for same, before, after in stretches(old.splitlines(), new.splitlines()):
        if not same and len(before) == len(after):
            yield from (_trimmed(*x) for x in zip(before, after, strict=True))
        elif not same:
            yield _trimmed("\n".join(before), "\n".join(after))


def _trimmed(old: str, new: str) -> tuple[str, str]:
    both = [re.findall(r"\s*\S+", text) for text in (old, new)]
    head = _in_common(*both)
    tail = _in_common(*(words[head:][::-1] for words in both))
    head, tail = max(head - CONTEXT_WORDS, 0), max(tail - CONTEXT_WORDS, 0)

    def cut(words: list[str]) -> str:
        text = "".join(words[head : len(words) - tail]).strip()
        is_cut = tail or len(text) > PASSAGE_CHARS
        return f"{'… ' if head else ''}{text[:PASSAGE_CHARS]}{' …' if is_cut else ''}"

    return cut(both[0]), cut(both[1])


def _in_common(old: list[str], new: list[str]) -> int:
    """How many words the two begin with alike."""
    return len(list(takewhile(bool, map(eq, old, new))))
