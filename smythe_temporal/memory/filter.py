"""Takes the blocks in which a model writes to its memory out of the text that people read."""

import re

TAGS = ("MEMORY_EXTRACT", "GRAPH_OPERATIONS")

_OPENINGS = [f"<{tag}>" for tag in TAGS]
_OPENING = re.compile("|".join(_OPENINGS))
_LONGEST_GAP = 40
_GAP = rf"\s{{0,{_LONGEST_GAP}}}"
_BODY = re.compile(rf"{_GAP}(?:[\[{{]|```|</)")
_MAY_BECOME_BODY = re.compile(rf"{_GAP}(?:`{{0,2}}|<)\Z")


class ExtractionFilter:
    """Gives the same text however the stream is cut.

    A block is a tag with JSON or a code fence after it. A tag that prose only mentions is text,
    and so is JSON with no tag. A block that the stream's end cuts short is still a block.
    """

    def __init__(self) -> None:
        self.blocks: list[str] = []
        """What stood between the tags."""
        self._held = ""
        self._closing: str | None = None
        self._body: list[str] = []

    def feed(self, chunk: str) -> str:
        """The text that is now known to be outside every block."""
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
        """At the stream's end: what was held back and turned out to be text."""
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
    """A reply, or as much as has come of it, as its node will give it. It only ever grows."""
    sieve = ExtractionFilter()
    return (sieve.feed(reply) + (sieve.flush() if whole else "")).strip()


def _start_of_partial_tag(text: str, start: int) -> int:
    last = text.rfind("<", start)
    partial = last >= 0 and any(opening.startswith(text[last:]) for opening in _OPENINGS)
    return last if partial else len(text)
