"""A schema is enforced where a provider can do that, and asked for in words where it cannot."""

import json

import pytest
from jsonschema import Draft202012Validator

from smythe_temporal.spec.provider import ToolSpec
from tests.providers.wires import ask

TEXT = {"type": "string"}
RISK = {
    "type": "object",
    "properties": {"title": TEXT, "score": {"type": "integer", "minimum": 1}},
    "required": ["title"],
}
ENFORCEABLE = [
    (RISK, {"title": "Debt"}),
    ({"type": "array", "items": {"$ref": "#/$defs/r"}, "$defs": {"r": RISK}}, [{"title": "Débt"}]),
    ({"enum": ["buy", "pass"]}, "buy"),
    ({"oneOf": [{"type": "number"}, {"type": "null"}]}, None),
]
UNENFORCEABLE = [
    {},
    {"type": "object"},
    {"type": "object", "properties": {"a": TEXT}, "additionalProperties": TEXT},
    {"type": "object", "properties": {"a": TEXT}, "required": ["b"]},
    {"type": "object", "properties": {"next": {"$ref": "#"}}},
    {"type": "array", "prefixItems": [TEXT], "items": TEXT},
    {"allOf": [RISK, {"required": ["score"]}]},
]


@pytest.mark.parametrize(("schema", "value"), ENFORCEABLE)
async def test_an_enforced_reply_comes_back_in_the_users_shape(
    provider, wire, server, schema, value
):
    on_wire = value if isinstance(value, dict) else {"json_value": value}
    server.answer = wire.says(json.dumps(on_wire))
    before = json.dumps(schema)
    reply = await provider.complete(ask(output_schema=schema))
    sent = wire.schema(server.sent)
    assert (sent["type"], sent["additionalProperties"]) == ("object", False)
    Draft202012Validator(sent).validate(on_wire)
    assert json.loads(reply.text) == value
    assert json.dumps(schema) == before


async def test_a_bound_is_enforced_or_else_described(name, provider, wire, server):
    server.answer = wire.says("{}")
    await provider.complete(ask(output_schema=RISK))
    score = wire.schema(server.sent)["properties"]["score"]
    bound = {"description": '{"minimum": 1}'} if name == "anthropic" else {"minimum": 1}
    assert score == {"type": "integer", **bound}


@pytest.mark.parametrize("schema", UNENFORCEABLE)
async def test_any_other_schema_goes_into_the_prompt(provider, wire, server, schema):
    server.answer = wire.says('```json\n{"a": "b"}\n```')
    reply = await provider.complete(ask(system="The persona.", output_schema=schema))
    quoted = json.dumps(f"JSON Schema: {json.dumps(schema, separators=(',', ':'))}")[1:-1]
    assert wire.schema(server.sent) is None
    assert quoted in json.dumps(server.sent) and "The persona." in json.dumps(server.sent)
    assert reply.text == '{"a": "b"}'


async def test_a_reply_that_ignores_the_wrapper_is_kept(provider, wire, server):
    server.answer = wire.says('["a"]')
    reply = await provider.complete(ask(output_schema={"type": "array", "items": TEXT}))
    assert reply.text == '["a"]'


@pytest.mark.parametrize("name", ["openai", "openai-chat"])
@pytest.mark.parametrize(("required", "strict"), [(["title"], False), (["title", "score"], True)])
async def test_strict_mode_needs_every_property(provider, wire, server, required, strict):
    server.answer = wire.says("{}")
    await provider.complete(ask(output_schema=RISK | {"required": required}))
    assert f'"strict": {json.dumps(strict)}' in json.dumps(server.sent)


@pytest.mark.parametrize("name", ["openai-chat", "gemini"])
async def test_a_schema_does_not_shut_out_tools(provider, wire, server):
    server.answer = wire.says("{}")
    await provider.complete(ask(output_schema=RISK, tools=(ToolSpec(name="t", input_schema=RISK),)))
    assert wire.schema(server.sent) is None
    assert server.sent["tools"] and "JSON Schema" in json.dumps(server.sent)
