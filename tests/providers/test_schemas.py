"""A schema is enforced where a provider can do that, and asked for in words where it cannot."""

import json

import pytest
from jsonschema import Draft202012Validator

from smythe_temporal.spec.provider import ProviderRejected, ToolSpec
from tests.providers.server import failure
from tests.providers.wires import KEY, ask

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


NULL = {"type": "null"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def parts_of(schema):
    if isinstance(schema, dict):
        yield schema
    for child in schema.values() if isinstance(schema, dict) else schema:
        if isinstance(child, dict | list):
            yield from parts_of(child)


@pytest.mark.parametrize(
    "field",
    [
        {"type": ["string", "null"], "enum": ["a", "b", None]},
        {"type": ["string", "null"], "enum": ["a", "b"]},
        {"enum": ["a", 1, None]},
        {"type": "string", "anyOf": [{"const": "a"}, {"const": "b"}], "description": "A letter"},
        {"type": ["string", "null"], "oneOf": [{"type": "string", "enum": ["a"]}, NULL]},
        {
            "type": "object",
            "properties": {"x": TEXT, "y": TEXT},
            "anyOf": [{"required": ["x"]}, {"required": ["y"]}],
        },
    ],
)
async def test_a_union_is_respelt_and_means_the_same(provider, wire, server, field):
    server.answer = wire.says("{}")
    await provider.complete(ask(output_schema=record(f=field)))
    sent = wire.schema(server.sent)
    for part in parts_of(sent):
        assert "anyOf" not in part or part.keys() <= {"anyOf", "description"}
        assert "enum" not in part or isinstance(part["type"], str)
    for value in ("a", "b", "c", 1, None, {}, {"x": "a"}, {"y": "a"}, {"x": 1}):
        fits = Draft202012Validator(field).is_valid(value)
        assert Draft202012Validator(sent).is_valid({"f": value}) == fits, value


@pytest.mark.parametrize("name", ["anthropic"])
@pytest.mark.parametrize(("fields", "enforced"), [(16, True), (17, False)])
async def test_claude_compiles_only_so_many_unions(provider, wire, server, fields, enforced):
    server.answer = wire.says("{}")
    nullable = {f"f{n}": {"type": ["string", "null"]} for n in range(fields)}
    await provider.complete(ask(output_schema=record(**nullable)))
    assert bool(wire.schema(server.sent)) == enforced


async def test_a_schema_that_is_refused_is_asked_for_in_words(wire, server):
    provider = wire.provider(api_key=KEY, base_url=server.url)
    server.first = [failure(400, {"message": "The compiled grammar is too large."})]
    server.answer = wire.says('```json\n{"title": "Debt"}\n```')
    for schema in (RISK, RISK, record(title=TEXT)):
        assert (await provider.complete(ask(output_schema=schema))).text == '{"title": "Debt"}'
    assert [bool(wire.schema(each.json)) for each in server.received] == [True, False, False, True]
    assert server.received[1].body.count(b"JSON Schema") == 1


async def test_a_refusal_with_another_cause_does_not_give_up_the_schema(provider, wire, server):
    server.answer = failure(400, {"message": "tools.0.input_schema: it is invalid"})
    for _ in range(2):
        with pytest.raises(ProviderRejected, match="input_schema"):
            await provider.complete(ask(output_schema=RISK))
    assert [bool(wire.schema(each.json)) for each in server.received] == [True, False] * 2


BY_ID = record(by={"const": "id"}, id=TEXT)
BY_NAME = record(by={"const": "name"}, name={"$ref": "#/anyOf/0/properties/id"})


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (
            {"anyOf": [BY_ID, BY_NAME]},
            [{"by": "id", "id": "7"}, {"by": "name", "name": "x"}],
            [{"id": "7"}, {"by": "name", "name": 7}, {"by": "age"}],
        ),
        (
            RISK | {"oneOf": [{"required": ["score"]}, record(why=TEXT)]},
            [{"title": "t", "score": 1}, {"title": "t", "why": "w"}],
            [{"score": 1}, {"title": "t", "why": 1}],
        ),
        (
            {"allOf": [{"$ref": "#/$defs/r"}, {"required": ["score"]}], "$defs": {"r": RISK}},
            [{"title": "t", "score": 1}],
            [{"title": "t"}, {"title": "t", "score": 0}],
        ),
        ({"$ref": "#"}, [{}], [7]),
    ],
)
async def test_a_tool_is_offered_as_a_plain_object(provider, wire, server, schema, good, bad):
    server.answer = wire.says("ok")
    await provider.complete(ask(tools=(ToolSpec(name="t", input_schema=schema),)))
    sent = next(part for part in parts_of(server.sent["tools"]) if part.get("type") == "object")
    assert not sent.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
    assert all(map(Draft202012Validator(sent).is_valid, good))
    assert not any(map(Draft202012Validator(sent).is_valid, bad))
