"""Draws the pages that a run's citations name, from its own copy of the files.

No picture is stored or cached, so none outlasts its run.
"""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from smythe_temporal.client.asking import subject_of
from smythe_temporal.client.quotes import CitedPlace, room_of
from smythe_temporal.client.submission import digests_taken_in
from smythe_temporal.documents.pictures.spec import (
    Area,
    DrawnPage,
    PageToDraw,
    Picture,
    pages_to_draw,
)
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.state import RunState
from smythe_temporal.storage.errors import MissingValue

if TYPE_CHECKING:
    from smythe_temporal.documents import Room

PAGES_OF_A_QUOTE = 3
MOST_PAGES, MOST_BYTES, MOST_SECONDS = 60, 10_000_000, 60
"""The limits on all the pictures that are asked for together."""

_NOT_KEPT = "This run no longer has the file, so the page cannot be shown."
_DAMAGED = "The page could not be drawn. Look at it in the file."
_LEFT_OUT = "Its picture was left out, at the limit on pictures."
_NOT_PLACED = "The quote could not be placed on this page, so nothing is highlighted."
_NOT_FOUND = "This is the page that was cited. The quote was not verified, so it is not marked."
_REPEATED = "The page has these words more than once. Those of the passage are highlighted."
_GOES_ON = "The quote goes on past this page."


@dataclass(frozen=True)
class CitedPage:
    """One page of one citation. Its note says what is missing from it, if anything is."""

    number: int
    picture: Picture | None = None
    areas: list[Area] = field(default_factory=list)
    note: str = ""

    @property
    def is_left_out(self) -> bool:
        """Whether only the limits kept it from being drawn."""
        return self.note == _LEFT_OUT


async def pages_of(
    connection: Connection, state: RunState, places: Sequence[CitedPlace]
) -> dict[CitedPlace, list[CitedPage]]:
    """Returns the pages of each place. Past the limits, those that are cited first are drawn."""
    if not places:
        return {}
    async with room_of(connection, state) as room:
        cited, originals = await asyncio.to_thread(_look_up, room, places) if room else ({}, {})
    wanted = _merged((place.file, x) for place in cited for x in cited[place][:PAGES_OF_A_QUOTE])
    drawn: dict[tuple[str, int], DrawnPage | str] = {}
    with suppress(TimeoutError):
        async with asyncio.timeout(MOST_SECONDS):
            for file, pages in wanted.items():
                if _size(drawn.values()) < MOST_BYTES:
                    found = await _draw(
                        connection, state.id, file, originals[file], [*pages.values()]
                    )
                    drawn |= zip([(file, number) for number in pages], found, strict=True)
    while _size(drawn.values()) > MOST_BYTES:
        drawn.popitem()

    def shown(place: CitedPlace, page: PageToDraw) -> CitedPage:
        if isinstance(found := drawn.get((place.file, page.number), _LEFT_OUT), str):
            return CitedPage(page.number, note=found)
        highlight = found.highlights[wanted[place.file][page.number].quotes.index(page.quotes[0])]
        unmarked = _NOT_PLACED if place.spans else _NOT_FOUND
        notes = [_REPEATED] * highlight.is_repeated if highlight.areas else [unmarked]
        notes += [_GOES_ON] * (page in cited[place][PAGES_OF_A_QUOTE - 1 : -1])
        return CitedPage(page.number, found.picture, highlight.areas, " ".join(notes))

    return {place: [shown(place, x) for x in cited[place][:PAGES_OF_A_QUOTE]] for place in cited}


def _look_up(
    room: "Room", places: Sequence[CitedPlace]
) -> tuple[dict[CitedPlace, list[PageToDraw]], dict[str, str]]:
    """Each place's pages, and each file's hash. It goes by file, as the room keeps few open."""
    pages, originals = {}, {}
    for place in sorted(places, key=lambda place: place.file):
        if room.has_picture(place.file, place.page):
            document = room.document(place.file)
            pages[place] = pages_to_draw(document, place.page, place.spans)
            originals[place.file] = document.original
    return {place: pages[place] for place in places if place in pages}, originals


def _merged(pages: Iterable[tuple[str, PageToDraw]]) -> dict[str, dict[int, PageToDraw]]:
    """The first pages by file and number, each once, with all of its quotes."""
    files: dict[str, dict[int, PageToDraw]] = {}
    for file, page in pages:
        if same := files.get(file, {}).get(page.number):
            same.quotes.extend(page.quotes)
        elif sum(map(len, files.values())) < MOST_PAGES:
            files.setdefault(file, {})[page.number] = replace(page, quotes=[*page.quotes])
    return files


async def _draw(
    connection: Connection, run_id: str, file: str, original: str, pages: list[PageToDraw]
) -> list[DrawnPage | str]:
    from smythe_temporal.documents.isolation import in_child_async
    from smythe_temporal.documents.pictures.drawing import draw_pages
    from smythe_temporal.documents.readers.model import Unread

    if (data := await _file(connection, run_id, file, original)) is None:
        return [_NOT_KEPT] * len(pages)
    try:
        return [each or _DAMAGED for each in await in_child_async(draw_pages, data, pages)]
    except Unread:
        return [_DAMAGED] * len(pages)


async def _file(connection: Connection, run_id: str, name: str, original: str) -> bytes | None:
    """A question has only the index, and the run that it is about has the files."""
    values = connection.store.of(owner := await subject_of(connection, run_id) or run_id)
    # The index of release 0.1.1 names no file's hash, but its history does.
    original = original or (await digests_taken_in(connection, owner) or {}).get(name, "")
    try:
        return await values.get(original) if original else None
    except MissingValue:
        return None


def _size(pages: Iterable[DrawnPage | str]) -> int:
    return sum(len(each.picture.data) for each in pages if isinstance(each, DrawnPage))
