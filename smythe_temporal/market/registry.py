"""Which agents exist and are alive: in this process, or shared through Redis."""

import time
from collections.abc import Iterable, Sequence

from smythe_temporal.market.spec import AgentMetadata
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.storage.redis import Redis


class AgentRegistry:
    """An agent that has sent a heartbeat is healthy for `stale_timeout` seconds after its last."""

    def __init__(self, stale_timeout: float = 30) -> None:
        self.stale_timeout = stale_timeout
        self._agents: dict[str, AgentMetadata] = {}

    def register(self, agent: AgentMetadata) -> AgentMetadata:
        """Replaces an agent with the same id."""
        self._agents[agent.id] = agent
        return agent

    def unregister(self, agent_id: str) -> bool:
        return self._agents.pop(agent_id, None) is not None

    def get(self, agent_id: str) -> AgentMetadata | None:
        return self._agents.get(agent_id)

    def list(self) -> Sequence[AgentMetadata]:
        return [*self._agents.copy().values()]

    def require(self, agent_id: str) -> AgentMetadata:
        if agent := self.get(agent_id):
            return agent
        hint = did_you_mean(agent_id, (each.id for each in self.list())) or " Register it first."
        raise BadInput(f"There is no agent {agent_id!r}.{hint}")

    def heartbeat(self, agent_id: str, timestamp: float | None = None) -> AgentMetadata:
        at = time.time() if timestamp is None else timestamp
        return self.register(self.require(agent_id).model_copy(update={"last_heartbeat": at}))

    def is_healthy(self, agent_id: str) -> bool:
        agent = self.get(agent_id)
        return agent is not None and self._is_alive(agent)

    def discover(
        self,
        *,
        tools: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
        min_capacity: int | None = None,
        healthy_only: bool = True,
    ) -> Sequence[AgentMetadata]:
        """The agents that have all of `tools` and all of `tags`."""
        needed, marked = _names(tools), _names(tags)
        return [
            agent
            for agent in self.list()
            if needed <= {*agent.tools} and marked <= {*agent.tags}
            if agent.capacity >= (min_capacity or 0)
            if not healthy_only or self._is_alive(agent)
        ]

    def prune_stale(self) -> Sequence[str]:
        stale = [agent.id for agent in self.list() if not self._is_alive(agent)]
        return [id for id in stale if self.unregister(id)]

    def _is_alive(self, agent: AgentMetadata) -> bool:
        last = agent.last_heartbeat
        return last is None or time.time() - last <= self.stale_timeout


class RedisAgentRegistry(AgentRegistry):
    def __init__(self, url: str, *, prefix: str = "smythe", stale_timeout: float = 30) -> None:
        super().__init__(stale_timeout)
        self._redis = Redis(url, prefix)
        self._key = self._redis.key("agents")

    def register(self, agent: AgentMetadata) -> AgentMetadata:
        with self._redis.client() as client:
            client.hset(self._key, agent.id, agent.model_dump_json())
        return agent

    def unregister(self, agent_id: str) -> bool:
        with self._redis.client() as client:
            return bool(client.hdel(self._key, agent_id))

    def get(self, agent_id: str) -> AgentMetadata | None:
        with self._redis.client() as client:
            found = client.hget(self._key, agent_id)
        return AgentMetadata.model_validate_json(found) if found else None

    def list(self) -> Sequence[AgentMetadata]:
        with self._redis.client() as client:
            found = client.hgetall(self._key)
        return [AgentMetadata.model_validate_json(found[id]) for id in sorted(found)]


def _names(given: Iterable[str] | None) -> set[str]:
    return {given} if isinstance(given, str) else {*(given or ())}
