"""The blocks in which a model writes to its memory: taken out of its reply, read and checked."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from smythe_temporal.memory.spec import (
    OPERATIONS,
    SOUL,
    DomainTemplate,
    Layer,
    Operation,
    UpsertNode,
    folded,
)
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.schemas import parse_json

MOST_OPERATIONS = 100

TAGS = ("MEMORY_EXTRACT", "GRAPH_OPERATIONS")

_OPENINGS = [f"<{tag}>" for tag in TAGS]
_OPENING = re.compile("|".join(_OPENINGS))
_LONGEST_GAP = 40
_GAP = rf"\s{{0,{_LONGEST_GAP}}}"
_BODY = re.compile(rf"{_GAP}(?:[\[{{]|```|</)")
_MAY_BECOME_BODY = re.compile(rf"{_GAP}(?:`{{0,2}}|<)\Z")


@dataclass
class Extraction:
    """A reply, split into its text, its sound operations and why the others were refused."""

    text: str
    """The reply without its blocks."""
    operations: list[Operation] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def operation_of(given: Any) -> Operation:
    """Returns the operation that a mapping describes, or raises `BadInput`."""
    if isinstance(given, Operation):
        return given
    name = given.get("op") if isinstance(given, Mapping) else None
    if not isinstance(name, str) or name not in OPERATIONS:
        hint = did_you_mean(str(name), OPERATIONS) or f" Use one of {', '.join(OPERATIONS)}."
        raise BadInput(f"An operation's `op` cannot be {repr(name)[:40]}.{hint}")
    return parse(OPERATIONS[name][0], dict(given))


def extract(
    reply: str,
    layers: Collection[Layer],
    domain: DomainTemplate | None,
    asides: Sequence[str] = (),
) -> Extraction:
    """Splits a reply, and what the model wrote beside its tool calls, into text and operations.

    One bad operation costs neither the answer nor the other operations.
    """
    splitter = ExtractionFilter()
    *_, text = (splitter.feed(each) + splitter.flush() for each in [*asides, reply])
    found = Extraction(text.strip())
    asked = []
    for block in splitter.blocks:
        try:
            asked += _listed(parse_json(block)) if block.strip() else []
        except ValueError as error:
            found.refused.append(f"A block is not JSON: {error}")
    for each in asked[:MOST_OPERATIONS]:
        try:
            found.operations.append(_allowed(operation_of(_zoned(each)), layers, domain))
        except BadInput as error:
            found.refused.append(str(error)[:300])
    del found.refused[MOST_OPERATIONS:]
    if len(asked) > MOST_OPERATIONS:
        found.refused.append(f"Only the first {MOST_OPERATIONS} of {len(asked)} were read.")
    return found


def _listed(value: Any) -> list[Any]:
    if isinstance(value, dict) and "op" not in value:
        value = value.get("ops", value.get("operations", value or []))
    return value if isinstance(value, list) else [value]


def _zoned(given: Any) -> Any:
    """The model was told the worker's time, so "at three" with no offset means three there."""
    with suppress(TypeError, LookupError, ValueError, OverflowError):
        return {**given, "due_at": datetime.fromisoformat(given["due_at"]).astimezone()}
    return given


def _allowed(
    operation: Operation, layers: Collection[Layer], domain: DomainTemplate | None
) -> Operation:
    if (layer := OPERATIONS[operation.op][1]) not in layers:
        raise BadInput(f"{operation.op} needs the {layer} layer, which is not enabled.")
    if domain and isinstance(operation, UpsertNode) and folded(operation.label) == folded(SOUL):
        domain.check_soul(operation.properties)
    return operation


class ExtractionFilter:
    """A filter that takes memory's blocks out of a streamed reply, however the stream is cut.

    A block is a tag with JSON or a code fence after it. A tag that prose only mentions is text, and
    so is JSON with no tag. A block that the stream's end cuts short is still a block.
    """

    def __init__(self) -> None:
        self.blocks: list[str] = []
        """What stood between the tags."""
        self._held = ""
        self._closing: str | None = None
        self._body: list[str] = []

    def feed(self, chunk: str) -> str:
        """Takes the next chunk, and returns the text now known to be outside every block."""
        text, start, shown = self._held + chunk, 0, []
        while True:
            if self._closing:
                end = text.find(self._closing, start)
                if end < 0:
                    keep = max(start, len(text) - len(self._closing))
                    self._body.append(text[start:keep])
                    break
                self._body.append(text[start:end])
                start = end + len(self._closing)
                self._end_block()
            elif not (tag := _OPENING.search(text, start)):
                keep = _start_of_partial_tag(text, start)
                shown.append(text[start:keep])
                break
            elif _BODY.match(text, tag.end()):
                shown.append(text[start : tag.start()])
                start, self._closing = tag.end(), f"</{tag[0][1:]}"
            elif _MAY_BECOME_BODY.match(text, tag.end()):
                keep = tag.start()
                shown.append(text[start:keep])
                break
            else:
                shown.append(text[start : tag.end()])
                start = tag.end()
        self._held = text[keep:]
        return "".join(shown)

    def flush(self) -> str:
        """Ends the stream, and returns what was held back and turned out to be text."""
        rest, self._held = self._held, ""
        if not self._closing:
            return rest
        self._body.append(rest)
        self._end_block()
        return ""

    def _end_block(self) -> None:
        self.blocks.append("".join(self._body))
        self._closing, self._body = None, []


def visible(reply: str, whole: bool) -> str:
    """Returns a reply, or as much as has come of it, without its blocks. It only ever grows."""
    splitter = ExtractionFilter()
    return (splitter.feed(reply) + (splitter.flush() if whole else "")).strip()


def _start_of_partial_tag(text: str, start: int) -> int:
    last = text.rfind("<", start)
    partial = last >= 0 and any(opening.startswith(text[last:]) for opening in _OPENINGS)
    return last if partial else len(text)
