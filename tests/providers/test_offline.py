import json
import struct
import zlib

import pytest
from jsonschema import Draft202012Validator

from smythe_temporal.providers.offline import LABEL, OfflineProvider
from smythe_temporal.spec.provider import ToolSpec
from tests.providers.test_schemas import ENFORCEABLE, UNENFORCEABLE
from tests.providers.wires import ask

BRIEF = (
    "Acme sells anvils. It was founded in Ohio. The staff is loyal. The logo is red.\n"
    "Offices are rented. Its debt of $4.5m\nfalls due in May. Lenders are nervous about the debts."
)
TREE = {
    "type": "object",
    "properties": {
        "children": {"type": "array", "items": {"$ref": "#"}},
        "next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
    },
    "required": ["children", "next"],
}
AWKWARD = [
    TREE,
    {"type": "string", "minLength": 50},
    {"type": "string", "maxLength": 3},
    {"type": "string", "pattern": "^[A-Z]+$"},
    {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
    {"type": "integer", "exclusiveMaximum": -3},
    {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
    {"type": "integer", "default": "wrong"},
    {"type": "array", "minItems": 3, "uniqueItems": True, "items": {"type": "integer"}},
    {"type": "array", "maxItems": 0},
    {"type": "object", "minProperties": 2, "additionalProperties": {"type": "boolean"}},
]


def prompt(material, instruction="Assess the debt"):
    return f'Goal: buy well\n\n<input from="brief">\n{material}\n</input>\n\n{instruction}'


async def answer(*args, **options):
    return await OfflineProvider().complete(ask(*args, **options))


async def test_it_quotes_what_matches_the_instruction():
    heard = []
    tools = (ToolSpec(name="t", input_schema={}),)
    reply = await answer(prompt(BRIEF), on_text=heard.append, tools=tools)
    label, _, *lines = reply.text.splitlines()
    assert (label, len(lines), reply.tool_calls, heard) == (LABEL, 4, (), [reply.text])
    assert "- Its debt of $4.5m falls due in May." in lines
    assert "- Lenders are nervous about the debts." in lines
    assert reply == await answer(prompt(BRIEF))


async def test_labels_and_bullets_do_not_pile_up():
    first = (await answer(prompt(BRIEF))).text
    assert (await answer(prompt(f"{first}\n{first}"))).text == first


@pytest.mark.parametrize("text", ["", "Plan a party", prompt(""), prompt("x" * 1_000_000)], ids=len)
async def test_any_prompt_gets_a_short_labelled_answer(text):
    reply = await answer(text)
    assert reply.text.startswith(LABEL) and len(reply.text) < 400


@pytest.mark.parametrize("schema", [*(s for s, _ in ENFORCEABLE), *UNENFORCEABLE, *AWKWARD])
async def test_a_schema_gets_a_valid_instance(schema):
    Draft202012Validator(schema).validate(json.loads((await answer(output_schema=schema)).text))


async def test_the_schemas_own_values_come_first():
    properties = {
        "a": {"const": 1},
        "b": {"type": "string", "examples": ["AB-12"], "default": "x"},
        "c": {"enum": ["no", "yes"], "default": "yes"},
        "d": {"type": "string"},
    }
    reply = await answer(output_schema={"properties": properties})
    assert json.loads(reply.text) == {"a": 1, "b": "AB-12", "c": "yes", "d": LABEL}


async def test_an_image_is_a_whole_png():
    [image] = (await answer(output="image")).images
    assert image.media_type == "image/png" and image.data.startswith(b"\x89PNG\r\n\x1a\n")
    rest, chunks = image.data[8:], {}
    while rest:
        end = 8 + int.from_bytes(rest[:4])
        assert zlib.crc32(rest[4:end]) == int.from_bytes(rest[end : end + 4])
        chunks[rest[4:8]], rest = rest[8:end], rest[end + 4 :]
    width, height = struct.unpack(">2I", chunks[b"IHDR"][:8])
    assert len(zlib.decompress(chunks[b"IDAT"])) == height * (1 + 3 * width)
    assert list(chunks)[-1] == b"IEND"
