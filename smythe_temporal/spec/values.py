"""Text as history holds it: inline when small, else a reference into the run's store."""

import re
from collections.abc import Iterator, Mapping

from pydantic import Field, NonNegativeInt

from smythe_temporal.spec.base import Frozen

INLINE_BYTES = 1024
LARGEST_PAYLOAD = 200_000
DIGEST = "[0-9a-f]{64}"


class Ref(Frozen):
    """A value in the run's store, by the hash of its content."""

    always_hashed = frozenset({"media_type"})

    ref: str = Field(pattern=f"^{DIGEST}$")
    size: NonNegativeInt
    media_type: str | None = None
    """None for text."""


Value = str | Ref


def size_of(value: Value) -> int:
    """A value's size in bytes."""
    return value.size if isinstance(value, Ref) else len(value.encode())


class Input(Frozen):
    """One node's output, on its way to another."""

    source: str
    text: Value | None
    """None when the source was skipped."""
    images: tuple[Ref, ...] = ()
    span: tuple[int, int] | None = None
    """The bytes of `text` that are meant, where it is too long to be read at once."""


# `${name}` stands for an input, and `$${` for a literal `${`.
_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^{}\n]{1,100})\}")


def escape(text: str) -> str:
    """Returns a template that stands for exactly this text."""
    return text.replace("${", "$${")


def split_template(template: str) -> Iterator[tuple[str, str | None]]:
    """Pairs of literal text and the name of the placeholder that follows it."""
    literal, position = "", 0
    for match in _PLACEHOLDER.finditer(template):
        literal += template[position : match.start()]
        position = match.end()
        if match[1] is None:
            literal += "${"
        else:
            yield literal, match[1].strip()
            literal = ""
    yield literal + template[position:], None


def placeholders(template: str) -> list[str]:
    """The names that a template's `${…}` stand for."""
    return [name for _, name in split_template(template) if name is not None]


def fill(template: str, values: Mapping[str, Value]) -> list[Value]:
    """The pieces of the text. A value is never read as a template in its turn.

    A field that is not known yet, as in an estimate, stays as it was written.
    """
    pieces: list[Value] = []
    for literal, name in split_template(template):
        pieces += [literal] if name is None else [literal, values.get(name, f"${{{name}}}")]
    return [piece for piece in pieces if piece]


def preview(template: str, values: Mapping[str, Value]) -> str:
    """The text for people to read, with an ellipsis for what only the store holds."""
    return "".join(piece if isinstance(piece, str) else "…" for piece in fill(template, values))
