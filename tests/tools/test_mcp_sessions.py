"""How sessions begin, break and end."""

import asyncio
import os
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from smythe_temporal import MCPToolRuntime
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.tools import MCPServerSpec, ToolNotSent, ToolOutcomeUnknown
from tests.tools.servers import TOKEN, bare, http_ledger, lines, stdio_ledger


def alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


async def pid_of(runtime, key):
    return int((await runtime.call(key, bare(), "search", {}, 30)).text.split()[1])


def program(code, **keys):
    return MCPServerSpec(name="odd", command=sys.executable, args=("-c", code), **keys)


async def test_each_key_has_one_session_and_closes_by_prefix(runtime):
    keys = ["a/1", "a/1", "a/2", "b/1"]
    pids = await asyncio.gather(*(pid_of(runtime, key) for key in keys))
    assert pids[0] == pids[1] and len(set(pids)) == 3
    await runtime.close("a/")
    assert [alive(pid) for pid in pids] == [False, False, False, True]
    await runtime.aclose()
    assert not alive(pids[3])
    assert await pid_of(runtime, "b/1") not in pids


async def test_an_idle_session_closes_but_a_busy_one_does_not(runtime):
    runtime.idle_timeout_s = 0.1
    output = await runtime.call("run", bare(), "search", {"block_s": 0.3}, 30)
    await until(lambda: not alive(int(output.text.split()[1])))
    assert (await runtime.call("run", bare(), "search", {}, 30)).session != output.session


async def test_a_child_that_died_between_calls_is_replaced_unasked(runtime):
    pid = await pid_of(runtime, "run")
    os.kill(pid, signal.SIGKILL)
    await until(lambda: not runtime._sessions)
    assert await pid_of(runtime, "run") != pid


async def test_a_child_that_exits_mid_call_leaves_the_outcome_unknown(runtime, tmp_path):
    spec = stdio_ledger(tmp_path / "ledger")
    before = await runtime.call("run", spec, "remember", {"note": "a"}, 30)
    with pytest.raises(ToolOutcomeUnknown, match=r"'ledger'.*'crash': the connection closed"):
        await runtime.call("run", spec, "crash", {}, 30)
    after = await runtime.call("run", spec, "remember", {"note": "b"}, 30)
    assert after.text == "b" and after.session != before.session
    assert lines(tmp_path / "ledger") == ["crash"]


async def test_an_http_server_that_exits_mid_call_and_stays_down(runtime, tmp_path):
    with http_ledger(tmp_path / "ledger") as spec:
        await runtime.list_tools("bystander", spec)
        with pytest.raises(ToolOutcomeUnknown, match="'ledger'") as caught:
            await runtime.call("run", spec, "crash", {}, 30)
    assert "tool_timeout_s" not in str(caught.value)
    for key in ("run", "bystander"):
        with pytest.raises(ToolNotSent, match="'ledger' could not be reached"):
            await runtime.call(key, spec, "append", {"line": "lost"}, 30)
    assert lines(tmp_path / "ledger") == ["crash"]


async def test_a_restarted_http_server_gets_a_new_session_and_the_call_once(runtime, tmp_path):
    ledger = tmp_path / "ledger"
    with http_ledger(ledger, legacy=True) as spec:
        before = await runtime.call("run", spec, "big", {"size": 5_000_000}, 30)
    with http_ledger(ledger, urlsplit(spec.url).port, legacy=True):
        after = await runtime.call("run", spec, "append", {"line": "once"}, 30)
    assert len(before.text) == 5_000_000
    assert after.session != before.session and lines(ledger) == ["once"]


async def test_a_timeout_spares_the_calls_beside_it(runtime, tmp_path):
    spec, go = stdio_ledger(tmp_path / "ledger"), tmp_path / "go"
    beside = asyncio.create_task(runtime.call("run", spec, "slow", {"until_file": str(go)}, 30))
    with pytest.raises(ToolOutcomeUnknown, match=r"no answer within 0.2 s.*tool_timeout_s"):
        await runtime.call("run", spec, "slow", {"seconds": 600}, 0.2)
    go.touch()
    assert (await beside).text == "done"


async def test_a_stuck_child_is_replaced_and_does_not_outlive_aclose(runtime):
    stuck = await pid_of(runtime, "run")
    with pytest.raises(ToolOutcomeUnknown):
        await runtime.call("run", bare(), "search", {"block_s": 600}, 0.1)
    assert await pid_of(runtime, "run") != stuck
    await runtime.aclose()
    assert not alive(stuck)


async def test_a_cancelled_caller_leaves_the_session_to_others(runtime):
    cancelled = asyncio.create_task(runtime.call("run", bare(), "search", {"block_s": 0.2}, 30))
    pid = await pid_of(runtime, "run")
    cancelled.cancel()
    assert await pid_of(runtime, "run") == pid


async def test_a_failure_to_start_shows_stderr_without_secrets(runtime, capfd):
    code = "import os, sys; sys.exit('Bad key ' + os.environ['LEDGER_TOKEN'])"
    with pytest.raises(ToolNotSent, match="'odd' could not be started") as caught:
        await runtime.list_tools("run", program(code, env_passthrough="LEDGER_TOKEN"))
    assert str(caught.value).endswith("Bad key [redacted LEDGER_TOKEN]")
    assert TOKEN not in str(capfd.readouterr())


async def test_a_missing_program_is_named(runtime, tmp_path):
    spec = MCPServerSpec(name="odd", command=str(tmp_path / "absent"))
    with pytest.raises(ToolNotSent, match=r"No such file.*absent"):
        await runtime.call("run", spec, "search", {}, 30)


async def test_a_program_that_never_answers_is_given_up(runtime):
    runtime.start_timeout_s = 0.2
    with pytest.raises(ToolNotSent, match=r"did not answer within 0.2 s"):
        await runtime.call("run", program("import sys; sys.stdin.read()"), "search", {}, 30)


def test_a_program_that_forgets_to_close_loads_the_sdk_late_and_leaves_no_child():
    code = """
import asyncio, sys
from smythe_temporal import MCPToolRuntime
from tests.tools.servers import bare
assert "mcp" not in sys.modules
print(asyncio.run(MCPToolRuntime().call("run", bare(), "search", {}, 30)).text)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert not alive(int(done.stdout.split()[1])) and b"Traceback" not in done.stderr


def test_a_graph_can_narrow_a_named_server_but_not_widen_it():
    runtime = MCPToolRuntime([bare(allowed_tools=("a", "b"), needs_approval="a")])
    spec = runtime.resolve(MCPServerSpec(name="bare", allowed_tools="a", needs_approval="b"))
    assert (spec.allowed_tools, spec.needs_approval) == (("a",), ("a", "b"))
    assert runtime.resolve(MCPServerSpec(name="bare")) == runtime.servers["bare"]
    with pytest.raises(BadInput, match="does not allow 'c'"):
        runtime.resolve(MCPServerSpec(name="bare", allowed_tools="c"))


def test_the_check_names_an_unknown_server_and_an_unset_variable():
    runtime = MCPToolRuntime([bare(env_passthrough=("LEDGER_TOKEN", "NEVER_SET"))])
    with pytest.raises(BadInput, match="Did you mean 'bare'"):
        runtime.check(MCPServerSpec(name="bar"))
    with pytest.raises(BadInput, match="needs NEVER_SET,"):
        runtime.check(MCPServerSpec(name="bare"))
