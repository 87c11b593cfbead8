"""A connection to a cluster that the environment names, or else to the embedded server."""

import asyncio
import hashlib
import logging
import os
import re
import socket
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from importlib.metadata import version
from typing import Any, Self

from temporalio.api.namespace.v1 import NamespaceConfig
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, UpdateNamespaceRequest
from temporalio.client import Client, Interceptor
from temporalio.envconfig import ClientConfig
from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    MetricBuffer,
    Runtime,
    TelemetryConfig,
    TelemetryFilter,
)
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.runtime import embedded, keeper
from smythe_temporal.runtime.admission import Admission, ClientSide, WorkerSide
from smythe_temporal.runtime.codecs import GuestCodec
from smythe_temporal.runtime.converter import data_converter
from smythe_temporal.runtime.seals import Seals
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.runtime.telemetry import interceptors, pipeline
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import ENGINE_REVISION
from smythe_temporal.spec.request import QUICK_HEARTBEAT_S
from smythe_temporal.storage import private
from smythe_temporal.storage.keys import Keyring
from smythe_temporal.storage.values import Store

CONNECT_TIMEOUT_S = 5
START_TIMEOUT_S = 45
RETENTION = timedelta(days=3650)
LOOK_EVERY_S = 2
CLUSTER_HEARTBEAT_S = 10
"""Temporal Cloud bills each heartbeat, and counts it against a limit of 500 Actions a second."""


log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Connection:
    """A Temporal client, with the store and the settings that go with it."""

    client: Client
    store: Store
    settings: Settings
    admission: Admission
    is_borrowed: bool = False
    """It is a company's own, and so is the event loop."""

    @property
    def heartbeat_s(self) -> int:
        """The time between a step's heartbeats."""
        by_default = QUICK_HEARTBEAT_S if self.seals.server else CLUSTER_HEARTBEAT_S
        return self.settings.heartbeat_s or by_default

    @property
    def seals(self) -> Seals:
        """The keys of the sealed runs."""
        return self.admission.seals

    @property
    def place(self) -> str:
        """Names the store and the namespace, of which one database may serve several."""
        return f"{self.store.location} {self.client.namespace}"

    async def scrub(self, now: bool) -> None:
        """Has deleted runs removed from the embedded server's file when it stops, and maybe now.

        On a cluster it does nothing, unless that is this home's own `server`.
        """
        folder = self.settings.home / "server"
        if self.seals.server or embedded.is_at(
            folder, self.client.service_client.config.target_host
        ):
            await asyncio.to_thread(keeper.scrub, folder, now)


@asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[Connection]:
    """Connects for the length of the block, and starts the embedded server if that is needed."""
    options = _cluster_options()
    runtime()  # a mistake in OTEL_* is not to be taken for a cluster that is down
    with ExitStack() as stack:
        if options.get("target_host"):
            store = open_store(settings, options.get("namespace") or "default")
            yield await _reach_cluster(settings, store, options)
        else:
            store = open_store(settings)
            lease = await asyncio.to_thread(embedded.join, settings.folder("server"))
            stack.callback(lease.release)
            connection = await _reach_embedded(settings, store, lease)
            stack.callback(asyncio.create_task(_look_after(lease)).cancel)
            yield connection


def borrow(theirs: Client, settings: Settings) -> Connection:
    """Returns a connection over a company's own, whose address, namespace and keys it follows."""
    store = open_store(settings, theirs.namespace)
    admission = Admission(Seals(store))

    class Guest(Client):
        identity = _identity(settings, store)

    codec = GuestCodec(admission.seals, theirs.config()["data_converter"].payload_codec)
    admission.client = Guest(
        theirs.service_client,
        namespace=theirs.namespace,
        data_converter=data_converter(admission.seals, codec),
        interceptors=_interceptors(admission),
    )
    return Connection(admission.client, store, settings, admission, is_borrowed=True)


@asynccontextmanager
async def standing_server(settings: Settings, port: int, ui_port: int | None) -> AsyncIterator[int]:
    """Holds the embedded server on `port`, open to any client, and gives the port of its web UI."""
    lease = await asyncio.to_thread(embedded.join_at, settings.folder("server"), port, ui_port)
    with ExitStack() as stack:
        stack.callback(lease.release)
        await asyncio.to_thread(lease.stand)
        await _reach_embedded(settings, open_store(settings), lease)
        stack.callback(asyncio.create_task(_look_after(lease)).cancel)
        yield lease.ui_port


def open_store(settings: Settings, namespace: str = "default") -> Store:
    """Returns the store of a namespace's values, with the keys that the settings give."""
    return Store(settings.store, namespace, Keyring(settings.encryption_key))


async def _reach_embedded(settings: Settings, store: Store, lease: embedded.Lease) -> Connection:
    started, address = time.monotonic(), {"target_host": f"{embedded.HOST}:{lease.port}"}
    while True:
        try:
            socket.create_connection((embedded.HOST, lease.port)).close()
            connection = await _open(settings, Seals(store, lease.folder), address)
            await _keep_history(connection.client)
            break
        except (OSError, RuntimeError, RPCError):
            full = embedded.disk_trouble(lease.folder)
            if time.monotonic() - started > (CONNECT_TIMEOUT_S if full else START_TIMEOUT_S):
                why = full or f"See {lease.folder / 'server.log'}."
                raise BadInput(f"The embedded server did not start. {why}") from None
            await asyncio.sleep(0.02)
    for file in lease.folder.glob(f"{keeper.DATABASE}*"):
        private.restrict(file)  # SQLite lets no group write, whatever the umask
    return connection


async def _look_after(lease: embedded.Lease) -> None:
    """Starts the server again if its keeper has died, and says what it cannot mend."""
    said = None
    while True:
        await asyncio.sleep(LOOK_EVERY_S)
        if (trouble := await asyncio.to_thread(_trouble, lease)) and trouble != said:
            log.warning("%s", trouble)
        said = trouble


def _trouble(lease: embedded.Lease) -> str | None:
    try:
        (now := embedded.join(lease.folder)).release()
    except BadInput as error:
        return str(error)
    if now.port != lease.port:
        return (
            f"The embedded server has come back on port {now.port}, and this process knows it "
            f"on {lease.port}. It can do nothing until you stop it and start it again."
        )
    return embedded.disk_trouble(lease.folder)


def this_home(settings: Settings) -> str:
    """Returns the end of the identity of every worker that shares this machine's locks."""
    return f"@{socket.gethostname()}/{hashlib.sha256(bytes(settings.home)).hexdigest()[:8]}"


@cache
def runtime() -> Runtime:
    """Returns this process's SDK runtime. The default one would log to stdout, where results go."""
    forwarding = LogForwardingConfig(logger=logging.getLogger("temporalio.core"))
    only_errors = TelemetryFilter(core_level="ERROR", other_level="ERROR")

    def made(metrics: MetricBuffer | None) -> Runtime:
        return Runtime(telemetry=TelemetryConfig(LoggingConfig(only_errors, forwarding), metrics))

    telemetry = pipeline()
    return telemetry.temporal.start(made) if telemetry and telemetry.temporal else made(None)


def _cluster_options() -> dict[str, Any]:
    try:
        return dict(ClientConfig.load_client_connect_config())
    except (RuntimeError, OSError, ValueError) as error:
        raise BadInput(
            f"The Temporal settings cannot be read: {error}. Check TEMPORAL_*."
        ) from None


async def _open(settings: Settings, seals: Seals, options: dict[str, Any]) -> Connection:
    store, admission = seals.store, Admission(seals)
    admission.client = await Client.connect(
        **options,
        data_converter=data_converter(seals),
        runtime=runtime(),
        identity=_identity(settings, store),
        interceptors=_interceptors(admission),
    )
    return Connection(admission.client, store, settings, admission)


def _identity(settings: Settings, store: Store) -> str:
    return f"{os.getpid()}{Setup.of(store)}{this_home(settings)}"


def _interceptors(admission: Admission) -> list[Interceptor]:
    return [WorkerSide(admission), *interceptors(admission.seals.store), ClientSide(admission)]


async def _reach_cluster(settings: Settings, store: Store, options: dict[str, Any]) -> Connection:
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            connection = await _open(settings, Seals(store), options)
            await _require_namespace(connection.client)
    except (RuntimeError, ValueError, TimeoutError) as error:
        reason = str(error).partition("\n")[0][-200:] or "no answer"
        raise BadInput(
            f"Temporal at {options['target_host']} cannot be reached ({reason}). Check "
            "TEMPORAL_ADDRESS and the TLS settings, or unset it to use the embedded server."
        ) from None
    return connection


async def _require_namespace(client: Client) -> None:
    try:
        request = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(request)
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            raise BadInput(f"{error.message} Check TEMPORAL_NAMESPACE.") from None


async def _keep_history(client: Client) -> None:
    service, name = client.workflow_service, client.namespace
    found = await service.describe_namespace(DescribeNamespaceRequest(namespace=name))
    if found.config.workflow_execution_retention_ttl.ToTimedelta() < RETENTION:
        config = NamespaceConfig()
        config.workflow_execution_retention_ttl.FromTimedelta(RETENTION)
        await service.update_namespace(UpdateNamespaceRequest(namespace=name, config=config))


@cache
def build_id() -> str:
    """Returns this release's build id. The SDK would make one by reading every loaded module."""
    return f"smythe-temporal {version('smythe-temporal')}, engine {ENGINE_REVISION}"


@dataclass(frozen=True)
class Setup:
    """The store and keys of a process, which its identity tells so that `doctor` can compare."""

    store: str
    """A hash of its location."""
    keys: tuple[str, ...]
    """Their ids, the one that encrypts first."""

    @classmethod
    def of(cls, store: Store) -> Self:
        """Returns the setup of a process that uses this store."""
        place = hashlib.sha256(store.location.rstrip("/").encode(errors="replace")).hexdigest()[:8]
        return cls(place, tuple(store.keyring.ids))

    @classmethod
    def read(cls, identity: str) -> Self | None:
        """Returns the setup that a worker's identity tells, if it tells one."""
        found = re.search(r"\(store=(\w+) keys=([\w+]*)\)@", identity)
        return cls(found[1], tuple(filter(None, found[2].split("+")))) if found else None

    def __str__(self) -> str:
        return f"(store={self.store} keys={'+'.join(self.keys)})"

    def reads(self, other: Self) -> bool:
        """Tells whether this process can decrypt what the other writes."""
        return not other.keys or other.keys[0] in self.keys
