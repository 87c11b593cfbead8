"""A connection to a cluster that the environment names, or else to the embedded server."""

import asyncio
import hashlib
import logging
import os
import socket
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

from temporalio.api.namespace.v1 import NamespaceConfig
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, UpdateNamespaceRequest
from temporalio.client import Client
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

from smythe_temporal.runtime import embedded
from smythe_temporal.runtime.converter import data_converter
from smythe_temporal.runtime.identity import Setup
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.runtime.telemetry import interceptors, pipeline
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.keys import Keyring
from smythe_temporal.storage.values import Store

CONNECT_TIMEOUT_S = 5
START_TIMEOUT_S = 45
RETENTION = timedelta(days=3650)


@dataclass(frozen=True)
class Connection:
    client: Client
    store: Store
    settings: Settings


@asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[Connection]:
    options = _cluster_options()
    runtime()  # a mistake in OTEL_* is not to be taken for a cluster that is down
    with ExitStack() as stack:
        if options.get("target_host"):
            store = open_store(settings, options.get("namespace") or "default")
            client = await _reach_cluster(settings, store, options)
        else:
            store = open_store(settings)
            lease = await asyncio.to_thread(embedded.join, settings.folder("server"))
            stack.callback(lease.release)
            client = await _reach_embedded(settings, store, lease)
        yield Connection(client, store, settings)


@asynccontextmanager
async def standing_server(settings: Settings, port: int, ui_port: int | None) -> AsyncIterator[int]:
    """Holds the embedded server on `port`, and gives the port of its web UI."""
    lease = await asyncio.to_thread(embedded.join_at, settings.folder("server"), port, ui_port)
    try:
        await _reach_embedded(settings, open_store(settings), lease)
        yield lease.ui_port
    finally:
        lease.release()


def open_store(settings: Settings, namespace: str = "default") -> Store:
    return Store(settings.store, namespace, Keyring(settings.encryption_key))


async def _reach_embedded(settings: Settings, store: Store, lease: embedded.Lease) -> Client:
    deadline = time.monotonic() + START_TIMEOUT_S
    while True:
        try:
            socket.create_connection((embedded.HOST, lease.port)).close()
            client = await _client(
                settings, store, {"target_host": f"{embedded.HOST}:{lease.port}"}
            )
            await _keep_history(client)
            return client
        except (OSError, RuntimeError, RPCError):
            if time.monotonic() > deadline:
                raise BadInput(f"The embedded server did not start. See {lease.log}.") from None
            await asyncio.sleep(0.02)


def this_home(settings: Settings) -> str:
    """Ends the identity of every worker that shares this machine's locks."""
    return f"@{socket.gethostname()}/{hashlib.sha256(bytes(settings.home)).hexdigest()[:8]}"


@cache
def runtime() -> Runtime:
    """The SDK's core would write its warnings to stdout, where results go."""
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


async def _client(settings: Settings, store: Store, options: dict[str, Any]) -> Client:
    return await Client.connect(
        **options,
        data_converter=data_converter(store),
        runtime=runtime(),
        identity=f"{os.getpid()}{Setup.of(store)}{this_home(settings)}",
        interceptors=interceptors(store),
    )


async def _reach_cluster(settings: Settings, store: Store, options: dict[str, Any]) -> Client:
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            client = await _client(settings, store, options)
            await _require_namespace(client)
    except (RuntimeError, ValueError, TimeoutError) as error:
        reason = str(error).partition("\n")[0][-200:] or "no answer"
        raise BadInput(
            f"Temporal at {options['target_host']} cannot be reached ({reason}). Check "
            "TEMPORAL_ADDRESS and the TLS settings, or unset it to use the embedded server."
        ) from None
    return client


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
