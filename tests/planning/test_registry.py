from concurrent.futures import ThreadPoolExecutor

import pytest

from smythe_temporal.planning.registry import Registry
from smythe_temporal.spec.agents import Agent, AgentProfile
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.node import Node
from smythe_temporal.tools.skills import CapabilityHydrationMode, DefaultCapabilityMapper, Skill


class Shelf:
    def __init__(self, *names):
        self.names, self.reads, self.broken = list(names), 0, False

    def list_skills(self):
        self.reads += 1
        if self.broken:
            raise OSError("the disk is gone")
        return [Skill(name=name) for name in self.names]


def agent(name, *capabilities, **keys):
    return AgentProfile(name=name, capabilities=capabilities, **keys)


def test_the_tightest_superset_wins_then_the_alphabet():
    registry = Registry([agent("a", "x", "y", "z"), agent("Zed", "x", "y"), agent("bo", "x", "y")])
    assert registry.match(["X"]).name == "bo"
    assert registry.match(["x", "z"]).name == "a"
    assert registry.match(["x"], also=[agent("guest", "x")]).name == "guest"


def test_no_match_says_what_is_lacking():
    registry = Registry([agent("a", "research"), agent("b", "write")])
    with pytest.raises(BadInput, match=r"capability 'reserch'\. Did you mean 'research'"):
        registry.match(["write", "reserch"])
    with pytest.raises(BadInput, match="No one agent has all of: research, write"):
        registry.match(["research", "write"])


def test_assign_fills_only_the_nodes_that_ask():
    registry = Registry()
    registry.register(Agent(profile=agent("researcher", "research")))
    nodes = [
        Node(id="a", required_capabilities="research"),
        Node(id="b", required_capabilities="draw"),
        Node(id="c", required_capabilities="research", agent="chosen"),
        Node(id="d"),
    ]
    graph = ExecutionGraph(nodes=nodes, agents=[agent("artist", "draw")])
    registry.assign(graph)
    assert [node.agent_id for node in graph.nodes] == ["researcher", "artist", "chosen", None]
    assert graph.nodes[0].agent == registry.get("researcher")
    with pytest.raises(BadInput, match=r"Node 'e'.*'fly'"):
        registry.assign(ExecutionGraph(nodes=[Node(id="e", required_capabilities="fly")]))


def test_tools_count_as_capabilities():
    profile = agent("a", tools="add", mcp_servers=[{"name": "fs", "allowed_tools": "read_file"}])
    assert Registry().capabilities_of(profile) == {"add", "fs", "read_file"}


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (CapabilityHydrationMode.MERGE, {"write", "research"}),
        (CapabilityHydrationMode.REPLACE, {"research"}),
        (CapabilityHydrationMode.STATIC_ONLY, {"write"}),
    ],
)
def test_hydration_modes(mode, expected):
    mapper = DefaultCapabilityMapper(aliases={"search": "research"})
    shelf = Shelf("Search")
    registry = Registry(skill_provider=shelf, capability_mapper=mapper, hydration_mode=mode)
    assert registry.capabilities_of(agent("a", "write")) == expected


@pytest.mark.parametrize(("skills", "names"), [(None, "xy"), ("*", "xy"), ("y", "y"), ([], "")])
def test_which_skills_an_agent_has(skills, names):
    found = Registry(skill_provider=Shelf("x", "y")).skills_of(agent("a", skills=skills))
    assert [skill.name for skill in found] == list(names)


def test_a_skill_that_everyone_has_does_not_beat_a_specialist():
    agents = [agent("anyone"), agent("researcher", "research", "summarize")]
    registry = Registry(agents, skill_provider=Shelf("research", "draw"))
    assert registry.match(["research"]).name == "researcher"
    assert registry.match(["draw"]).name == "anyone"


def test_an_unknown_skill_is_an_error():
    with pytest.raises(BadInput, match="Did you mean 'search'"):
        Registry(skill_provider=Shelf("search")).skills_of(agent("a", skills="serch"))
    with pytest.raises(BadInput, match="skill_provider"):
        Registry().skills_of(agent("a", skills="search"))


def test_skills_are_cached_until_a_refresh():
    shelf, profile = Shelf("x"), agent("a")
    registry = Registry([profile], skill_provider=shelf)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(registry.capabilities_of, [profile] * 8)) == {frozenset("x")}
    shelf.names = ["y"]
    assert registry.capabilities_of(profile) == {"x"} and shelf.reads == 1
    registry.refresh_agent_capabilities("a")
    assert registry.capabilities_of(profile) == {"y"}


def test_an_expired_cache_falls_back_while_the_provider_fails(caplog):
    shelf, profile = Shelf("x"), agent("a", "write", skills="x")
    registry = Registry(
        skill_provider=shelf, hydration_mode="replace", capability_cache_ttl_seconds=0
    )
    assert registry.capabilities_of(profile) == {"x"}
    shelf.broken = True
    assert registry.capabilities_of(profile) == {"write"} and registry.skills_of(profile) == []
    assert "the disk is gone" in caplog.text
    shelf.broken = False
    assert registry.capabilities_of(profile) == {"x"}


def test_merit_breaks_a_tie_between_equally_capable_agents_and_nothing_else():
    def agent(name, *more):
        return AgentProfile(name=name, capabilities=["law", *more])

    registry = Registry([agent("Ann"), agent("Bo"), agent("Wide", "tax")])
    for merits, chosen in [({}, "Ann"), ({"Bo": 0.9, "Wide": 1}, "Bo"), ({"Ann": 0.2}, "Bo")]:
        assert registry.match(["law"], merits=merits.copy).name == chosen
    assert registry.match(["tax"], merits=lambda: pytest.fail("there is no tie")).name == "Wide"
