"""What a call gives, the same on both transports. The tests share one server of each kind."""

import asyncio
import logging

import pytest

from smythe_temporal import MCPToolRuntime
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.tools import ToolNotSent, ToolOutcomeUnknown
from tests.tools.servers import TOKEN, bare, http_ledger, stdio_ledger


@pytest.fixture(scope="module")
def shared():
    runtime = MCPToolRuntime()
    yield runtime
    asyncio.run(runtime.aclose())


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with http_ledger(tmp_path_factory.mktemp("http") / "ledger") as spec:
        yield spec


@pytest.fixture(scope="module", params=["stdio", "http"])
def spec(request, tmp_path_factory):
    if request.param == "http":
        return request.getfixturevalue("http")
    return stdio_ledger(tmp_path_factory.mktemp("stdio") / "ledger", env_passthrough="LEDGER_TOKEN")


@pytest.fixture
def call(shared, spec):
    return lambda tool, **arguments: shared.call("run", spec, tool, arguments, 30)


async def test_tools_carry_the_servers_hints_and_the_users_lists(shared, spec):
    lists = {
        "allowed_tools": ("wipe", "read", "append", "remember"),
        "needs_approval": ("wipe",),
        "idempotent": ("remember",),
    }
    tools = await shared.list_tools("run", spec.model_copy(update=lists))
    assert [(t.spec.name, t.read_only, t.idempotent, t.needs_approval) for t in tools] == [
        ("ledger__append", False, False, False),
        ("ledger__read", True, True, False),
        ("ledger__remember", False, True, False),
        ("ledger__wipe", False, True, True),
    ]
    assert tools[0].spec.input_schema["required"] == ["line"]


def test_a_session_keeps_its_state_across_event_loops(call):
    first = asyncio.run(call("remember", note="a"))
    second = asyncio.run(call("remember", note="b"))
    assert (second.text, second.session) == ("a,b", first.session)


async def test_calls_on_one_session_run_side_by_side(call):
    assert [out.text for out in await asyncio.gather(call("meet"), call("meet"))] == ["met"] * 2


async def test_five_megabytes_arrive_whole(call):
    text = (await call("big", size=5_000_000)).text
    assert len(text) == 5_000_000 and text.endswith("000499999\n")


async def test_images_arrive_as_bytes(call):
    [image] = (await call("picture")).images
    assert (image.media_type, image.data[:6]) == ("image/gif", b"GIF89a")


async def test_errors_are_results_and_keep_the_session(call):
    outputs = [
        await call("append"),
        await call("missing"),
        await call("echo_secret", through="protocol_error"),
        await call("read"),
    ]
    assert [output.is_error for output in outputs] == [True, True, True, False]
    assert len({output.session for output in outputs}) == 1


@pytest.mark.parametrize("through", ["result", "tool_error", "protocol_error"])
async def test_an_echoed_secret_goes_nowhere(shared, spec, call, through, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    output = await call("echo_secret", through=through)
    assert "LEDGER_TOKEN is [redacted LEDGER_TOKEN]" in output.text
    seen = (await shared.list_tools("run", spec), caplog.text, capfd.readouterr())
    assert TOKEN not in str(seen)


async def test_a_child_gets_only_the_variables_passed_through(runtime, tmp_path):
    output = await runtime.call("run", stdio_ledger(tmp_path / "ledger"), "echo_secret", {}, 30)
    assert output.text == "LEDGER_TOKEN is None"


async def test_a_secret_in_a_banner_is_not_logged(runtime, caplog):
    caplog.set_level(logging.DEBUG)
    await runtime.list_tools("run", bare(env_passthrough="LEDGER_TOKEN"))
    assert "Failed to parse" in caplog.text and TOKEN[-8:] not in caplog.text


async def test_headers_place_the_token(runtime, http):
    spec = http.model_copy(update={"headers": {"X-Key": "${LEDGER_TOKEN}"}})
    assert not (await runtime.call("run", spec, "read", {}, 30)).is_error


async def test_a_wrong_token_means_not_sent(runtime, http, monkeypatch):
    monkeypatch.setenv("LEDGER_TOKEN", "expired")
    with pytest.raises(ToolNotSent, match=r"'ledger' could not be reached: HTTP 401"):
        await runtime.call("run", http, "read", {}, 30)


async def test_a_proxys_timeout_is_an_unknown_outcome(runtime, http):
    with pytest.raises(ToolOutcomeUnknown, match="HTTP 504"):
        await runtime.call("run", http, "behind_a_proxy", {}, 30)


async def test_every_page_of_tools_is_read(runtime):
    assert [tool.name for tool in await runtime.list_tools("run", bare(*"cab"))] == [*"abc"]


@pytest.mark.parametrize("key", ["allowed_tools", "needs_approval", "idempotent"])
async def test_a_misspelt_tool_is_an_error(runtime, key):
    with pytest.raises(BadInput, match=rf"`{key}` names 'delte'.*Did you mean 'delete'"):
        await runtime.list_tools("run", bare("delete", **{key: "delte"}))


async def test_a_tool_outside_the_allowlist_is_not_called(runtime):
    output = await runtime.call("run", bare("a", "b", allowed_tools="a"), "b", {}, 30)
    assert output.is_error and "not allowed" in output.text


async def test_two_servers_with_one_tool_name_stay_apart(runtime):
    servers = [bare(name="web"), bare(name="com.example." * 8)]
    tools = [(await runtime.list_tools("run", server))[0] for server in servers]
    answers = {(await runtime.call("run", server, "search", {}, 30)).text for server in servers}
    assert len({tool.spec.name for tool in tools}) == len(answers) == 2


@pytest.mark.parametrize(
    ("block", "text"),
    [
        (None, ""),
        ({"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}}, "inside"),
        ({"type": "resource_link", "name": "a", "uri": "file:///a"}, "[a: file:///a]"),
        (
            {"type": "audio", "mimeType": "audio/wav", "data": ""},
            "[audio/wav content, which cannot be shown]",
        ),
    ],
)
async def test_other_content_becomes_text(shared, block, text):
    result = {"content": [block] if block else [], "structuredContent": {"n": 1}}
    reply = await shared.call("run", bare(), "search", {"result": result}, 30)
    assert reply.text == f'{text}\n{{"n": 1}}'.lstrip()
