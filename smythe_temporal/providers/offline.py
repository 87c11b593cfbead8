"""A provider with no model behind it, for trying a graph without a key or a bill."""

import hashlib
import json
import re
import struct
import zlib
from typing import Any

from smythe_temporal.providers import _excerpts as excerpts
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.prose import WRITE_AGAIN
from smythe_temporal.spec.provider import Image, ModelReply, ModelRequest, ToolCall

LABEL = "[offline: no model wrote this]"
_SENTENCES = 4
_CITATIONS_CARRIED = 20
_IMAGE_SIDE = 64
_BYTES_PER_TOKEN = 4
_INPUT = re.compile(r'<(input(?:-[0-9a-f]{16})?) from="[^"]*">\n(.*?)\n</\1>', re.DOTALL)


class OfflineProvider:
    """Quotes the sentences of its input that best match its instruction. Same input, same reply."""

    name = "offline"

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Makes up a labelled reply from the request alone."""
        said = (m.text for m in request.messages[::-1] if m.role == "user" and not m.tool_results)
        # It has only one answer to give, so a complaint about it changes nothing.
        asked = next((text for text in said if WRITE_AGAIN not in text[-200:]), "")
        if request.output == "image":
            return ModelReply(text=LABEL, images=(_swatch(asked),), usage=_usage(request, LABEL))
        material, instruction = _split(excerpts.without_documents(asked).replace(LABEL, "\n\n"))
        if call := _call(request, instruction):
            return ModelReply(tool_calls=(call,), usage=_usage(request, LABEL))
        results = [result.text for message in request.messages for result in message.tool_results]
        documents = "\n".join([asked, *results])
        if request.output_schema is not None:
            text = _filled(request.output_schema, documents)
        elif keys := _keys_in(request):
            text = keys[0]
        else:
            quoted = _quotes(material, documents, instruction)
            text = "\n".join([LABEL, "", *(f"- {each}" for each in quoted)]).strip()
        request.on_text(text)
        return ModelReply(text=text, usage=_usage(request, text))


def _split(asked: str) -> tuple[str, str]:
    """The material to quote from, and the instruction."""
    if inputs := list(_INPUT.finditer(asked)):
        return "\n\n".join(each[2] for each in inputs), asked[inputs[-1].end() :]
    return re.sub(r"\AGoal: .*\n", "", asked), asked.strip().rpartition("\n\n")[2]


def _call(request: ModelRequest, instruction: str) -> ToolCall | None:
    """It searches, delegates or hands over, to show a graph's shape. Never a user's tool."""
    tools = {tool.name: tool for tool in request.tools}
    made = [call for message in request.messages for call in message.tool_calls]
    id = f"offline_{len(made)}"
    if "search_documents" in tools and not made:
        return ToolCall(id=id, name="search_documents", arguments={"query": instruction[:500]})
    if "delegate" in tools:
        return _delegating(request, id)
    if "handoff" in tools:
        targets = tools["handoff"].input_schema["properties"]["target_agent"]["enum"]
        visited = [call.arguments.get("target_agent") for call in made]
        for target in (each for each in targets if each not in visited):
            return ToolCall(id=id, name="handoff", arguments={"target_agent": target})
    return None


def _delegating(request: ModelRequest, id: str) -> ToolCall | None:
    """One sub-task for each bullet of the task, then a merge of their results."""
    bullets = re.findall(r"(?m)^- (.+)$", _INPUT.split(request.messages[0].text)[-1])
    if len(request.messages) == 1 and len(bullets) > 1:
        return ToolCall(id=id, name="delegate", arguments={"tasks": bullets})
    if len(request.messages) == 3 and (keys := _keys_in(request)):
        return ToolCall(id=id, name="merge", arguments={"keys": keys})
    return None


def _keys_in(request: ModelRequest) -> list[str]:
    results = request.messages[-1].tool_results
    given = " ".join(each.text for each in results if each.name in ("delegate", "merge"))
    return re.findall(r"key-[0-9a-f]{10}", given)


def _quotes(material: str, documents: str, instruction: str) -> list[str]:
    made = excerpts.citations_made(material) or excerpts.citations_in_json(material)
    carried = excerpts.best(made, instruction, _CITATIONS_CARRIED)
    if carried or excerpts.has_documents(documents):
        found = excerpts.best(excerpts.citations_possible(documents), instruction, _SENTENCES, 2)
        return list(dict.fromkeys([*carried, *([] if carried else found)]))
    # A table's strings would pass for quotations.
    prose = "" if material.startswith('{"columns"') else material
    sentences = excerpts.sentences(prose) or excerpts.sentences(instruction)
    return excerpts.best(sentences, instruction, _SENTENCES)


def _filled(schema: dict[str, Any], documents: str) -> str:
    from smythe_temporal.providers._example import example_of  # jsonschema is slow to import

    value, citations = example_of(schema, LABEL), excerpts.citations_possible(documents)
    citations = citations or excerpts.citations_in_json(documents)
    if isinstance(value, dict):
        for key, part in schema.get("properties", {}).items():
            if isinstance(value.get(key), dict) and {"quote", "value"} <= value[key].keys():
                about = f"{key.replace('_', ' ')} {part.get('description', '')}"
                value[key] |= _cell(value[key]["value"], excerpts.best(citations, about, 1, 2))
    if citations and isinstance(value, dict):
        for key in [key for key, text in value.items() if text == LABEL]:
            about = f"{key.replace('_', ' ')} {schema['properties'][key].get('description', '')}"
            value[key] = " ".join([LABEL, *excerpts.best(citations, about, 1, 2)])
    return json.dumps(value, ensure_ascii=False)


def _cell(example: Any, citations: list[str]) -> dict[str, Any]:
    """A column's answer. A figure is the first that its quote has, and no date is made up."""
    quote = "".join(citations)
    words = quote.partition(': "')[2]
    if example == "2000-01-01":
        example = next(iter(re.findall(r"\b\d{4}-\d\d-\d\d\b", words)), None)
    elif example == 0:
        figure = re.search(r"\d+(?:,\d{3})*(?:\.\d+)?", re.sub(r"^[\d.]+ ", "", words))
        example = figure and float(figure[0].replace(",", ""))
    return (
        {"quote": "", "value": None}
        if example is None or not quote
        else {"quote": quote, "value": example}
    )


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
