"""A provider with no model behind it, for trying a graph without a key or a bill."""

import hashlib
import json
import re
import struct
import zlib

from smythe_temporal.providers._example import example_of
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import Image, ModelReply, ModelRequest

LABEL = "[offline: no model wrote this]"
_SENTENCES = 4
_LONGEST_SENTENCE = 300
_IMAGE_SIDE = 64
_BYTES_PER_TOKEN = 4
_COMMON_WORDS = {"about", "each", "from", "have", "into", "that", "their", "this", "what", "with"}


class OfflineProvider:
    """Quotes the sentences of its input that best match its instruction. Same input, same reply."""

    name = "offline"

    async def complete(self, request: ModelRequest) -> ModelReply:
        asked = next((m.text for m in request.messages if m.role == "user"), "")
        if request.output == "image":
            return ModelReply(text=LABEL, images=(_swatch(asked),), usage=_usage(request, LABEL))
        text = _answer(asked, request)
        request.on_text(text)
        return ModelReply(text=text, usage=_usage(request, text))


def _answer(asked: str, request: ModelRequest) -> str:
    if request.output_schema is not None:
        return json.dumps(example_of(request.output_schema, LABEL), ensure_ascii=False)
    material, instruction = _split(asked)
    best = _best_sentences(material, instruction)
    return "\n".join([LABEL, *(f"- {sentence}" for sentence in best)])


def _split(asked: str) -> tuple[str, str]:
    """The material to quote from, and the instruction."""
    before, found, instruction = asked.rpartition("</input>")
    if found:
        inputs = before[max(before.find("<input "), 0) :]
        return re.sub(r"<input [^<>]*>|</input>", "\n\n", inputs), instruction
    return asked, asked.strip().rpartition("\n\n")[2]


def _best_sentences(material: str, instruction: str) -> list[str]:
    sentences = _sentences(material) or _sentences(instruction)
    wanted = _stems(instruction)
    ranked = sorted(sentences, key=lambda s: (-len(wanted & _stems(s)), len(s.split()) < 4))
    chosen = set(ranked[:_SENTENCES])
    return [sentence for sentence in sentences if sentence in chosen]


def _sentences(text: str) -> list[str]:
    """Each one once, without headings, bullets or the labels of earlier offline replies."""
    text = re.sub(r"(?m)^#+ .*$", "", text.replace(LABEL, "\n\n"))
    pieces = re.split(r"\n\s*\n|\n[ \t]*[-*] |(?<=[.!?])\s+(?![a-z])", f"\n{text}")
    tidy = (" ".join(piece.split()).removeprefix("- ").removeprefix("* ") for piece in pieces)
    return list(dict.fromkeys(_shortened(sentence) for sentence in tidy if sentence))


def _shortened(sentence: str) -> str:
    too_long = len(sentence) > _LONGEST_SENTENCE
    return f"{sentence[: _LONGEST_SENTENCE - 1]}…" if too_long else sentence


def _stems(text: str) -> set[str]:
    words = set(re.findall(r"\w{4,}", text.lower())) - _COMMON_WORDS
    return {word.removesuffix("s")[:6] for word in words}


def _usage(request: ModelRequest, text: str) -> Usage:
    read = len(request.system) + sum(len(message.text) for message in request.messages)
    written = min(len(text) // _BYTES_PER_TOKEN, request.max_tokens)
    return Usage(input_tokens=read // _BYTES_PER_TOKEN, output_tokens=written)


def _swatch(prompt: str) -> Image:
    """A square PNG, in a colour that the prompt decides."""
    colour = hashlib.sha256(prompt.encode(errors="replace")).digest()[:3]
    chunks = (
        (b"IHDR", struct.pack(">2I5B", _IMAGE_SIDE, _IMAGE_SIDE, 8, 2, 0, 0, 0)),
        (b"tEXt", b"Comment\0" + LABEL.encode()),
        (b"IDAT", zlib.compress((b"\0" + colour * _IMAGE_SIDE) * _IMAGE_SIDE)),
        (b"IEND", b""),
    )
    body = b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks
    )
    return Image(media_type="image/png", data=b"\x89PNG\r\n\x1a\n" + body)
