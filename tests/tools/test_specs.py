import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import ValidationError

from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.tools import MCPServerSpec, portable_name

WORDS = st.text("a1_.-é", min_size=1, max_size=4) | st.text(min_size=60, max_size=130)


@given(st.sets(st.tuples(st.none() | WORDS, WORDS), max_size=8))
@example({("a__b", "c"), ("a", "b__c"), (None, "a__b__c"), ("a_", "b"), ("a", "_b")})
def test_names_are_distinct_and_portable(tools):
    names = {portable_name(*tool) for tool in tools}
    assert len(names) == len(tools)
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in names)


def test_names_stay_readable():
    assert portable_name("fs", "read_file") == "fs__read_file"
    assert portable_name(None, "add") == "add"
    assert "__search_" in portable_name("com.example." * 9, "search")


@pytest.mark.parametrize("transport", ["HTTP", "streamable-http", "streamableHttp"])
def test_a_server_as_a_graph_file_gives_it(transport):
    keys = {"transport": transport, "needs_approval": "True", "idempotent": "put"}
    spec = MCPServerSpec(name="a", url="http://127.0.0.1/mcp", allowed_tools="put", **keys)
    assert (spec.transport, spec.needs_approval) == ("http", True)
    assert spec.idempotent == spec.allowed_tools == ("put",)


@pytest.mark.parametrize("servers", ["fs", ["fs"], {"name": "fs"}, {"fs": None}])
def test_a_server_by_name(servers):
    assert AgentProfile(name="a", mcp_servers=servers).mcp_servers == [MCPServerSpec(name="fs")]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": "http://127.0.0.1", "headers": {"X": "${HOME}"}}, "add HOME to `env_passthrough`"),
        ({"url": "http://127.0.0.1", "env_passthrough": ["A", "B"]}, "say in `headers`"),
        ({"url": "127.0.0.1:80"}, "must start with http"),
        ({"env_passthrough": "HOME"}, "belongs beside"),
        ({"args": ["/"]}, "needs a `command`"),
    ],
)
def test_keys_that_would_be_ignored_or_leak_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        MCPServerSpec(name="a", **keys)


def test_an_agent_cannot_have_two_servers_of_one_name():
    with pytest.raises(ValidationError, match="'fs' twice"):
        AgentProfile(name="a", mcp_servers=["fs", "web", "fs"])
