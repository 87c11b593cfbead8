"""Checks the quotes in a run's texts against its documents, with no worker.

A mark in a text is the word of whoever wrote it, so each citation is checked afresh.
"""

import asyncio
import hashlib
import json
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

import pydantic_core
from pydantic import Field

from smythe_temporal.documents.spec import Check, FileInfo, Passage, Span, untraced_in
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.base import Frozen, Model
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.schemas import unfenced
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.values import Value
from smythe_temporal.tables.spec import Table

if TYPE_CHECKING:
    from smythe_temporal.documents import Room

MOST_NESTING = 10
_PLACING = {"span", "miscalculated"}
PLACEHOLDER = re.compile("\ue000([0-9]+)\ue001")
_UNSHOWN = re.compile("[\ue000\ue001\u202a-\u202e\u2066-\u2069]")
"""Would forge a placeholder, or make text read in another order than it is stored."""


@asynccontextmanager
async def room_of(connection: Connection, state: RunState) -> "AsyncIterator[Room | None]":
    """Opens the run's documents for the block, or gives None if it has none."""
    if state.coverage is None:
        yield None
        return
    from smythe_temporal.documents.room import room_of_bytes

    index = await connection.store.of(state.id).get(state.coverage.index.ref)
    with await asyncio.to_thread(room_of_bytes, index) as room:
        del index
        yield room


async def check_quotes(room: "Room | None", text: str) -> tuple[str, list[Check]]:
    """Returns the text with its failed quotes marked, and the verdict on each citation."""
    if room is None:
        return text, []
    from smythe_temporal.documents.verdicts import marked

    return await asyncio.to_thread(marked, text, room)


async def checks_at(connection: Connection, state: RunState, gate: OpenGate) -> list[Check]:
    """Returns the verdict on each citation in a gate's inputs."""
    values, checks = connection.store.of(state.id), []
    async with room_of(connection, state) as room:
        for node in state.nodes if room else []:
            if node.id in gate.about and node.output:
                checks += (await check_quotes(room, await values.text(node.output)))[1]
    return checks


class CitedPlace(Frozen):
    """Where a citation points in a PDF or a scan."""

    file: str
    page: int
    spans: tuple[Span, ...] = ()
    """The quote's stretches of the document's text. It has none if it was not found."""


class Source(Model):
    """One citation, however often it is made."""

    number: int
    file: str
    """Empty for a quotation that is in no document."""
    page: int | None
    quote: str
    verified: bool
    reason: str
    """Why it failed, or what was corrected."""
    passage: Passage | None
    marks: str = Field(default="", exclude=True)
    """What follows it in a checked text."""
    is_a_quotation: bool = Field(default=False, exclude=True)
    """Its words are part of a sentence, which cannot do without them."""
    pictured: CitedPlace | None = Field(default=None, exclude=True)
    """Set if its page can be shown."""


class UntracedFigure(Model):
    """A figure that no cited passage gives."""

    written: str
    reason: str
    claim: str


class CitedText(Model):
    """An output, with its citations picked out so that a page can link them."""

    node: str | None
    """None for the output of the run as a whole."""
    text: str
    sha256: str
    untraced: list[UntracedFigure] = []
    body: Any = Field(default="", exclude=True)
    """The text, or the JSON value that it spells, with a placeholder for each citation."""


class Sources:
    """Numbers citations in the order in which they are first made."""

    def __init__(self, room: "Room | None") -> None:
        self._room = room
        self._known: dict[tuple[str | None, int | None, str, bool], Source] = {}

    @property
    def all(self) -> list[Source]:
        """The citations that have been found so far, by number."""
        return list(self._known.values())

    async def read(self, node: str | None, text: str) -> CitedText:
        """Checks and numbers the citations in a node's text."""
        checks: list[Check] = []
        body = await asyncio.to_thread(self._placed, _parsed(text), checks)
        digest = hashlib.sha256(text.encode()).hexdigest()
        untraced = [UntracedFigure(**x.model_dump(exclude=_PLACING)) for x in untraced_in(checks)]
        return CitedText(node=node, text=text, sha256=digest, untraced=untraced, body=body)

    def _placed(self, value: Any, checks: list[Check]) -> Any:
        from smythe_temporal.documents.checks import check, figure_marks, spliced

        if isinstance(value, dict):
            return {
                self._placed(k, checks): self._placed(item, checks) for k, item in value.items()
            }
        if isinstance(value, list):
            return [self._placed(item, checks) for item in value]
        if not isinstance(value, str):
            return value
        if self._room is None:
            return visible(value)
        checks += (found := check(value, self._room))
        places = [
            (*each.span, f"\ue000{self._source(each, value[slice(*each.span)]).number}\ue001")
            for each in found
            if each.is_a_quote
        ]
        return spliced(visible(value), [*places, *figure_marks(value, found)])

    def _source(self, verdict: Check, written: str) -> Source:
        from smythe_temporal.documents.checks import marks_of, passage

        assert self._room
        # Something that only looks like a citation has no quote, and none of it may be lost.
        quote = verdict.quote or written.removesuffix(" [UNVERIFIED]")
        key = (verdict.file, verdict.page, quote, verdict.verified)
        if key not in self._known:
            self._known[key] = Source(
                number=len(self._known) + 1,
                file=verdict.file or "",
                quote=quote,
                passage=passage(self._room, verdict),
                marks=marks_of(verdict, written),
                pictured=_pictured(self._room, verdict),
                **verdict.model_dump(include={"page", "verified", "reason"}),
            )
        self._known[key].is_a_quotation |= not written.startswith("[")
        return self._known[key]


def _pictured(room: "Room", verdict: Check) -> CitedPlace | None:
    file, page, at = verdict.file, verdict.page, verdict.location
    if not (file and page and room.has_picture(file, page)):
        return None
    spans = room.spans(file, verdict.quote, at) if at else []
    return CitedPlace(file=file, page=page, spans=tuple(spans))


async def check_texts(
    connection: Connection, state: RunState, texts: Iterable[tuple[str | None, Value | None]]
) -> tuple[list[CitedText], list[Source], list[FileInfo] | None]:
    """Checks texts, given by node, together, so that their citations share one numbering.

    It returns them with those citations, and the run's files if it has any.
    """
    values = connection.store.of(state.id)
    async with room_of(connection, state) as room:
        sources = Sources(room)
        outputs = [
            await sources.read(node, await values.text(text))
            for node, text in texts
            if text is not None
        ]
        return outputs, sources.all, await asyncio.to_thread(room.files) if room else None


def visible(text: str) -> str:
    """Replaces the characters that could hide or reorder text with a visible mark."""
    return _UNSHOWN.sub("\ufffd", text)


def _parsed(text: str) -> Any:
    """Only JSON that can be shown without loss: numbers keep their spelling, keys are distinct."""
    if table := Table.from_output(text):
        from smythe_temporal.tables.records import as_records

        return as_records(table)
    if (bare := unfenced(text)).lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            pydantic_core.from_json(bare)  # refuses deep nesting and broken surrogates
            value = json.loads(bare, parse_float=str, parse_int=str, object_pairs_hook=_distinct)
            return value if _depth(value) <= MOST_NESTING else text
    return text


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a repeated key")
    return dict(pairs)
