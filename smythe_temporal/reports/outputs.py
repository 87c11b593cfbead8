"""What nodes wrote, read from the store, with each citation checked afresh.

A mark in a text is the word of whoever wrote it, so none is trusted.
"""

import asyncio
import hashlib
import json
import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pydantic_core
from pydantic import Field

from smythe_temporal.client.evidence import room_of
from smythe_temporal.documents import Room, check, passage
from smythe_temporal.documents.spec import Check, FileInfo, Passage
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.base import Model
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.schemas import unfenced
from smythe_temporal.spec.state import NodeState, RunState
from smythe_temporal.spec.values import Value
from smythe_temporal.storage.values import Values

MOST_NESTING = 10
PLACEHOLDER = re.compile("\ue000([0-9]+)\ue001")
_UNSHOWN = re.compile("[\ue000\ue001\u202a-\u202e\u2066-\u2069]")
"""Would forge a placeholder, or make text read in another order than it is stored."""


class Source(Model):
    """One citation, however often it is made."""

    number: int
    file: str
    page: int | None
    quote: str
    verified: bool
    reason: str
    """Why it failed, or what was corrected."""
    passage: Passage | None


class Image(Model):
    node: str
    media_type: str
    data: str
    """Base64."""


class Output(Model):
    node: str | None
    """None for the output of the run as a whole."""
    text: str
    sha256: str
    body: Any = Field(default="", exclude=True)
    """The text, or the JSON value that it spells, with a placeholder for each citation."""


class Sources:
    """Numbers citations in the order in which they are first made."""

    def __init__(self, room: Room | None) -> None:
        self._room = room
        self._known: dict[tuple[str, int | None, str], Source] = {}

    @property
    def all(self) -> list[Source]:
        return list(self._known.values())

    async def read(self, node: str | None, text: str) -> Output:
        body = await asyncio.to_thread(self._placed, _parsed(text))
        digest = hashlib.sha256(text.encode()).hexdigest()
        return Output(node=node, text=text, sha256=digest, body=body)

    def _placed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._placed(key): self._placed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._placed(item) for item in value]
        if not isinstance(value, str):
            return value
        pieces, done = [], 0
        for verdict in check(value, self._room) if self._room else []:
            start, end = verdict.span
            number = self._source(verdict, value[start:end]).number
            pieces += [visible(value[done:start]), f"\ue000{number}\ue001"]
            done = end
        return "".join([*pieces, visible(value[done:])])

    def _source(self, verdict: Check, written: str) -> Source:
        assert self._room
        # Something that only looks like a citation has no quote, and none of it may be lost.
        quote = verdict.quote or written.removesuffix(" [UNVERIFIED]")
        key = (verdict.file, verdict.page, quote)
        if key not in self._known:
            self._known[key] = Source(
                number=len(self._known) + 1,
                quote=quote,
                passage=passage(self._room, verdict),
                **verdict.model_dump(include={"file", "page", "verified", "reason"}),
            )
        return self._known[key]


class Checked(NamedTuple):
    outputs: list[Output]
    sources: list[Source]
    files: list[FileInfo] | None


async def checked(
    connection: Connection, state: RunState, texts: Iterable[tuple[str | None, Value | None]]
) -> Checked:
    """Texts by node, read together so that their citations share one numbering."""
    values = connection.store.of(state.id)
    async with room_of(connection, state) as room:
        sources = Sources(room)
        outputs = [
            await sources.read(node, await values.text(text))
            for node, text in texts
            if text is not None
        ]
        return Checked(outputs, sources.all, await asyncio.to_thread(room.files) if room else None)


def asked_about(state: RunState, gate: OpenGate) -> list[NodeState]:
    nodes = {node.id: node for node in state.nodes}
    return [nodes.get(id) or NodeState(id=id) for id in gate.about]


def visible(text: str) -> str:
    return _UNSHOWN.sub("\ufffd", text)


async def images_of(nodes: Sequence[NodeState], values: Values) -> list[Image]:
    """Each once, under the first node that holds it."""
    makers = {image: node.id for node in reversed(nodes) for image in node.images}
    return [
        Image(
            node=makers[image],
            media_type=image.media_type or "",
            data=b64encode(await values.get(image.ref)).decode(),
        )
        for image in dict.fromkeys(image for node in nodes for image in node.images)
    ]


def _parsed(text: str) -> Any:
    """Only JSON that can be shown without loss: numbers keep their spelling, keys are distinct."""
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
