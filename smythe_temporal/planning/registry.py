"""The agents that a worker knows, and which of them fits a node."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from smythe_temporal.market.spec import MarketPolicy
from smythe_temporal.nodes.agent.node import AgentNode
from smythe_temporal.spec.agents import Agent, AgentProfile
from smythe_temporal.spec.base import respell
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.tools.skills import (
    CapabilityHydrationMode,
    CapabilityMapper,
    DefaultCapabilityMapper,
    Skill,
    SkillProvider,
)

logger = logging.getLogger(__name__)

Skills = Sequence[Skill] | None
"""None when there is no provider, or it failed."""
Merits = Callable[[], Mapping[str, float]]
"""What agents have delivered, from 0 to 1. It is called only to break a tie."""


class Registry:
    """The agents that nodes may name, or ask for by capability.

    Capabilities match in any spelling: `Web-Search` is `web_search`.

    With a `capability_cache_ttl_seconds` of None, skills are read again only on a refresh.
    """

    def __init__(
        self,
        agents: Iterable[Agent | AgentProfile] = (),
        *,
        skill_provider: SkillProvider | None = None,
        capability_mapper: CapabilityMapper | None = None,
        hydration_mode: CapabilityHydrationMode | str = CapabilityHydrationMode.MERGE,
        capability_cache_ttl_seconds: float | None = 300,
    ) -> None:
        self._mode = CapabilityHydrationMode(respell(hydration_mode))
        self._static_only = self._mode is CapabilityHydrationMode.STATIC_ONLY
        self._provider = None if self._static_only else skill_provider
        self._mapper = capability_mapper or DefaultCapabilityMapper()
        self._ttl_s = capability_cache_ttl_seconds
        self._lock = threading.Lock()
        self._skills: Skills = None
        self._read_at = 0.0
        self._profiles: dict[str, AgentProfile] = {}
        for agent in agents:
            self.register(agent)

    def __iter__(self) -> Iterator[AgentProfile]:
        return iter(self._profiles.copy().values())

    def register(self, agent: Agent | AgentProfile) -> None:
        """Adds an agent, in place of any with the same name."""
        profile = agent.profile if isinstance(agent, Agent) else agent
        self._profiles[profile.name] = profile

    def get(self, name: str) -> AgentProfile | None:
        """Returns the agent with this name, or None."""
        return self._profiles.get(name)

    def skills_of(self, profile: AgentProfile) -> list[Skill]:
        """Returns an agent's skills. Raises `BadInput` if it names one that this worker lacks."""
        available = self._available_skills()
        provider_failed = self._provider is not None and available is None
        if not (provider_failed or self._static_only):
            _check_skills(profile, [skill.name for skill in available or ()])
        return _chosen(profile, available or ())

    def capabilities_of(self, profile: AgentProfile) -> frozenset[str]:
        """Returns what an agent can do, by its profile, its skills and its tools."""
        return self._capabilities(profile, self._available_skills())

    def match(
        self, required: Iterable[str], also: Iterable[AgentProfile] = (), merits: Merits = dict
    ) -> AgentProfile:
        """Returns the agent with all of `required` and fewest others; then by merit and name."""
        return self._match(list(required), also, self._available_skills(), merits)

    def assign(self, graph: ExecutionGraph) -> ExecutionGraph:
        """Gives an agent, in place, to each node that asks for capabilities and names none."""
        agents = (node for node in graph.nodes if isinstance(node, AgentNode))
        nodes = [node for node in agents if node.required_capabilities and not node.agent]
        skills = self._available_skills() if nodes else None
        for node in nodes:
            try:
                node.agent = self._match(node.required_capabilities, graph.agents, skills)
            except BadInput as error:
                raise BadInput(f"Node {node.id!r}: {error}") from None
        return graph

    def refresh_agent_capabilities(self, agent_id: str) -> None:
        """Has an agent's skills read again. All agents share one listing, so theirs are too."""
        if agent_id not in self._profiles:
            hint = did_you_mean(agent_id, self._profiles.copy()) or " Register it first."
            raise BadInput(f"There is no agent {agent_id!r}.{hint}")
        self.refresh_all_capabilities()

    def refresh_all_capabilities(self) -> None:
        """Has the skills read again at their next use."""
        with self._lock:
            self._skills = None

    def _available_skills(self) -> Skills:
        with self._lock:
            expired = self._ttl_s is not None and time.monotonic() - self._read_at >= self._ttl_s
            if self._provider is not None and (self._skills is None or expired):
                self._skills, self._read_at = _ask(self._provider), time.monotonic()
            return self._skills

    def _capabilities(self, profile: AgentProfile, skills: Skills) -> frozenset[str]:
        replaced = skills is not None and self._mode is CapabilityHydrationMode.REPLACE
        static = () if replaced else profile.capabilities
        learnt = self._mapper.map_skills(_chosen(profile, skills)) if skills else ()
        return frozenset([*static, *learnt, *_tool_names(profile)])

    def _match(
        self,
        required: list[str],
        also: Iterable[AgentProfile],
        skills: Skills,
        merits: Merits = dict,
    ) -> AgentProfile:
        profiles = {profile.name: profile for profile in (*self, *also)}
        has = {name: _spelt(self._capabilities(p, skills)) for name, p in profiles.items()}
        wanted = _spelt(required)

        def rank(name: str) -> tuple[int, int]:
            # A skill that everyone has by default must not beat an agent made for the work.
            profile = profiles[name]
            own = _spelt(self._capabilities(profile, skills and _named(profile, skills)))
            return len(wanted - own), len(has[name])

        ranks = {name: rank(name) for name in profiles if wanted <= has[name]}
        if not ranks:
            raise _no_match(required, has)
        best = min(ranks.values())
        equals = [name for name in ranks if ranks[name] == best]
        merit = merits() if len(equals) > 1 else {}
        untried = MarketPolicy().cold_start_quality
        return profiles[min(equals, key=lambda n: (-merit.get(n, untried), n.casefold(), n))]


def _ask(provider: SkillProvider) -> Skills:
    try:
        return list(provider.list_skills())
    except Exception as error:
        logger.warning("Skills are unavailable, so agents keep their static profiles: %s", error)
        return None


def _spelt(names: Iterable[str]) -> set[str]:
    return {respell(name) for name in names}


def _named(profile: AgentProfile, skills: Sequence[Skill]) -> list[Skill]:
    names = _spelt(profile.skills or ())
    return [skill for skill in skills if "*" in names or respell(skill.name) in names]


def _chosen(profile: AgentProfile, skills: Sequence[Skill]) -> list[Skill]:
    return list(skills) if profile.skills is None else _named(profile, skills)


def _check_skills(profile: AgentProfile, known: list[str]) -> None:
    for name in profile.skills or ():
        if respell(name) not in _spelt([*known, "*"]):
            hint = did_you_mean(name, known) or (
                " Put its folder where the Registry's `skill_provider` looks, "
                "and see that the skill's own requirements are met."
            )
            raise BadInput(f"Agent {profile.name!r} needs the unknown skill {name!r}.{hint}")


def _tool_names(profile: AgentProfile) -> Iterator[str]:
    yield from profile.tools
    for server in profile.mcp_servers:
        yield server.name
        yield from server.allowed_tools or ()


def _no_match(required: list[str], has: dict[str, set[str]]) -> BadInput:
    known = sorted(set().union(*has.values()))
    if lacking := [name for name in required if respell(name) not in known]:
        return BadInput(
            f"No agent has the capability {' or '.join(map(repr, lacking))}."
            f"{did_you_mean(respell(lacking[0]), known)} "
            "Add it to an agent's `capabilities`, or remove it from `required_capabilities`."
        )
    return BadInput(
        f"No one agent has all of: {', '.join(required)}. "
        "Give them to one agent, or split the work between nodes."
    )
