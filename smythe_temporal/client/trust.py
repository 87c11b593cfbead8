"""What the caller of an attached run named, and may therefore be run or read on a resume."""

from pathlib import Path

from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.node import walk
from smythe_temporal.spec.request import RunRequest
from smythe_temporal.storage import private
from smythe_temporal.storage.values import safe_name


def named_in(request: RunRequest) -> frozenset[str]:
    graph = request.graph
    agents = [*graph.agents, *(a for node in walk(graph.nodes) for a in node.team)] if graph else []
    profiles = [agent for agent in agents if isinstance(agent, AgentProfile)]
    servers = [each for agent in profiles for each in agent.mcp_servers if not each.is_reference]
    folders = [request.docs] if isinstance(request.docs, str) else []
    return frozenset(digest(each) for each in [*servers, *folders])


def remember(settings: Settings, run_id: str, trusted: frozenset[str]) -> None:
    if trusted:
        with open(_file(settings, run_id), "a", opener=private.opener) as file:
            file.writelines(f"{each}\n" for each in trusted)


def recalled(settings: Settings, run_id: str) -> frozenset[str]:
    file = _file(settings, run_id)
    return frozenset(file.read_text().split() if file.exists() else ())


def forget(settings: Settings, run_id: str) -> None:
    _file(settings, run_id).unlink(missing_ok=True)


def _file(settings: Settings, run_id: str) -> Path:
    return settings.folder("trusted-v1") / safe_name(run_id)
