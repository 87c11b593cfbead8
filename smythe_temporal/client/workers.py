"""What the home knows of this machine's workers: which are alive, and what each may use.

Each holds a lock on the queue that it polls. The worker of an attached run may use the folders and
MCP servers that its caller named, on a resume too.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import WorkflowExecutionDescription
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from smythe_temporal.nodes.activity.node import ActivityNode
from smythe_temporal.nodes.subgraph import SubgraphNode
from smythe_temporal.runtime.connection import Connection, this_home
from smythe_temporal.runtime.locks import open_lock, try_exclusive
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.node import walk
from smythe_temporal.spec.request import OWN_QUEUE, RunRequest, identity_of
from smythe_temporal.spec.steps import WORKER_LOST
from smythe_temporal.storage import private
from smythe_temporal.storage.values import safe_name
from smythe_temporal.worker import receipts


def own_queue(run_id: str) -> str:
    """Returns the name of an attached run's queue."""
    return OWN_QUEUE + safe_name(run_id)


def queue_lock(settings: Settings, task_queue: str) -> IO[str]:
    """Opens the lock that this home's workers hold while they poll the queue."""
    return open_lock(settings.folder("queues") / safe_name(task_queue))


def forget(settings: Settings, task_queue: str) -> None:
    """Removes the queue's lock file."""
    (settings.folder("queues") / safe_name(task_queue)).unlink(missing_ok=True)


def any_alive(settings: Settings, task_queue: str, pollers: Iterable[str]) -> bool:
    """Tells whether the queue has a worker. A poller of another home is taken to be alive."""
    if any(not identity.endswith(this_home(settings)) for identity in pollers):
        return True
    with queue_lock(settings, task_queue) as lock:
        return not try_exclusive(lock)


def has_exited(settings: Settings, identity: str) -> bool:
    """Tells whether a worker's process has ended, which is known only of this home's."""
    return receipts.has_exited(identity, this_home(settings))


async def fail_orphans(connection: Connection, run: WorkflowExecutionDescription) -> None:
    """Spares a resume the heartbeat timeout of steps whose worker is known to be dead."""
    for activity in run.raw_description.pending_activities:
        started = activity.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        if started and activity.last_worker_identity.endswith(this_home(connection.settings)):
            handle = connection.client.get_async_activity_handle(
                workflow_id=run.id, run_id=run.run_id, activity_id=activity.activity_id
            )
            with suppress(RPCError):  # it may have timed out since
                await handle.fail(ApplicationError("Its worker died.", type=WORKER_LOST))


def trusted_in(request: RunRequest, own_graphs: Mapping[str, Path] = {}) -> frozenset[str]:
    """Returns a hash of each MCP server and folder that the request names.

    A graph that names a queue or another graph is trusted only whole, so that nobody can submit
    its payment without its gate.
    """
    trusted = {digest(request.docs)} if isinstance(request.docs, str) else set()
    graphs, unread = [request.graph] if request.graph else [], dict(own_graphs)
    for graph in graphs:
        nodes = list(walk(graph.nodes))
        for agent in [*graph.agents, *(agent for node in nodes for agent in node.team)]:
            servers = agent.mcp_servers if isinstance(agent, AgentProfile) else []
            trusted |= {digest(each) for each in servers if not each.is_reference}
        names = {node.workflow for node in nodes if isinstance(node, SubgraphNode)} - {None}
        graphs += [load_graph(unread.pop(name)) for name in list(unread) if name in names]
        if names or any(isinstance(node, ActivityNode) and node.task_queue for node in nodes):
            trusted.add(identity_of(graph))
    return frozenset(trusted)


def save_trusted(settings: Settings, run_id: str, trusted: frozenset[str]) -> None:
    """Records in the home what an attached run's caller named, for a resume."""
    if trusted:
        with open(_trusted_file(settings, run_id), "a", opener=private.opener) as file:
            file.writelines(f"{each}\n" for each in trusted)


def load_trusted(settings: Settings, run_id: str) -> frozenset[str]:
    """Returns what `save_trusted` has recorded for the run."""
    file = _trusted_file(settings, run_id)
    return frozenset(file.read_text().split() if file.exists() else ())


def forget_trusted(settings: Settings, run_id: str) -> None:
    """Removes what `save_trusted` has recorded for the run."""
    _trusted_file(settings, run_id).unlink(missing_ok=True)


def _trusted_file(settings: Settings, run_id: str) -> Path:
    return settings.folder("trusted-v1") / safe_name(run_id)
