"""What nodes wrote, read from the store, with each citation checked afresh.

A mark in a text is the word of whoever wrote it, so none is trusted.
"""

import asyncio
import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import pydantic_core
from pydantic import ConfigDict, Field

from smythe_temporal.documents import Room, check, passage
from smythe_temporal.spec.base import Model
from smythe_temporal.spec.documents import Check, Passage
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.state import NodeState, RunState
from smythe_temporal.storage.values import Values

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
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    node: str
    media_type: str
    data: bytes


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

    async def outputs_of(self, nodes: Iterable[NodeState], values: Values) -> list[Output]:
        return [
            await self.read(node.id, await values.text(node.output))
            for node in nodes
            if node.output is not None
        ]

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
            node=makers[image], media_type=image.media_type or "", data=await values.get(image.ref)
        )
        for image in dict.fromkeys(image for node in nodes for image in node.images)
    ]


def _parsed(text: str) -> Any:
    """Only JSON that can be shown without loss: numbers keep their spelling, keys are distinct."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            pydantic_core.from_json(text)  # refuses deep nesting and broken surrogates
            return json.loads(text, parse_float=str, parse_int=str, object_pairs_hook=_distinct)
    return text


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a repeated key")
    return dict(pairs)
