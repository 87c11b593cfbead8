"""Runs the engine beside a company's own Temporal workers."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from importlib.metadata import version

from temporalio.client import Client, ClientConfig
from temporalio.converter import DataConverter
from temporalio.plugin import SimplePlugin
from temporalio.worker import ReplayerConfig, Worker, WorkerConfig, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

import smythe_temporal.client.starting  # noqa: F401 - loaded here, and not inside their sandbox
from smythe_temporal.runtime.codecs import HostCodec
from smythe_temporal.runtime.connection import Connection, borrow, open_store
from smythe_temporal.runtime.seals import Seals
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.errors import BadInput

TO_CLOSE = timedelta(seconds=30)
"""What our worker may need after its calls in flight have had their time."""

Serve = Callable[[Connection], AbstractAsyncContextManager[None]]


@dataclass
class _Guest:
    """Our worker on one client, which runs while any of the company's does."""

    hosts: list[Worker] = field(default_factory=list)
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] = field(init=False)


class SwarmPlugin(SimplePlugin):
    """The plugin that `Swarm.plugin` returns, for `Client.connect(plugins=[…])`."""

    def __init__(self, settings: Settings, task_queue: str, drain_s: float, serve: Serve) -> None:
        name = "smythe-temporal"
        super().__init__(name, version=version(name), workflow_runner=_passing_us_through)
        self._settings, self._task_queue, self._serve = settings, task_queue, serve
        self._to_stop = timedelta(seconds=drain_s) + TO_CLOSE
        self._guests: dict[Client, _Guest] = {}

    def configure_client(self, config: ClientConfig) -> ClientConfig:
        """Lets the client read our payloads."""
        config["data_converter"] = self._reading_ours(config["data_converter"], config["namespace"])
        return config

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        """Lets a replay of a parent read the results of its runs."""
        theirs = config.get("data_converter", DataConverter.default)
        config["data_converter"] = self._reading_ours(theirs, config.get("namespace", "default"))
        return super().configure_replayer(config)

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        """Has the worker's exit wait for our calls in flight."""
        if config["task_queue"] == self._task_queue:
            raise BadInput(
                f"The queue {self._task_queue!r} is the engine's, and your worker would take its "
                "tasks. Give your worker another, or set Swarm(task_queue=…)."
            )
        if limit := config.get("plugin_shutdown_timeout"):
            config["plugin_shutdown_timeout"] = limit + self._to_stop
        return super().configure_worker(config)

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        """Starts our worker with the client's first, and stops it after the last."""
        client = worker.client
        guest = self._guests.get(client)
        if guest is None or guest.stop.is_set():
            leaving, guest = guest, _Guest()
            guest.task = asyncio.create_task(self._run(client, guest, leaving))
            self._guests[client] = guest
        guest.hosts.append(worker)
        try:
            await next(worker)
        finally:
            guest.hosts.remove(worker)
            if not guest.hosts:
                guest.stop.set()
                await guest.task

    async def _run(self, client: Client, guest: _Guest, leaving: _Guest | None) -> None:
        try:
            if leaving:  # the SDK allows a client one worker on a queue
                await asyncio.wait([leaving.task])
            async with self._serve(borrow(client, self._settings)):
                await guest.stop.wait()
        finally:
            # If ours has failed, theirs stops and raises why. Its runs would hang unexplained.
            await asyncio.gather(*(host.shutdown() for host in guest.hosts))

    def _reading_ours(self, theirs: DataConverter, namespace: str) -> DataConverter:
        seals = Seals(open_store(self._settings, namespace))
        return replace(theirs, payload_codec=HostCodec(seals, theirs.payload_codec))


def _passing_us_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    """Or the sandbox would import this package anew for each workflow that starts a run."""
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    restrictions = runner.restrictions.with_passthrough_modules("smythe_temporal")
    return replace(runner, restrictions=restrictions)
