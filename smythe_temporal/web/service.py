"""What every route works with."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from smythe_temporal.client.swarm import Swarm
from smythe_temporal.client.trace import Span
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.state import RunState
from smythe_temporal.storage.tokens import Tokens
from smythe_temporal.web.ceiling import Ceiling
from smythe_temporal.web.rate import RateLimit


@dataclass
class Service:
    connection: Connection
    swarm: Swarm
    """Names the queue, and the model and limits that a submission leaves open."""
    tokens: Tokens
    model: str | None = None
    """For a submission that names none."""
    codec_origin: str = ""
    """Where Temporal's web UI is, if it may call the codec."""
    ceiling: Ceiling = field(default_factory=Ceiling)
    closing: bool = False
    """Ends the event streams, which would otherwise keep the server from stopping."""
    snapshots: dict[str, tuple[RunState, list[Span]]] = field(default_factory=dict)
    """The runs that the console drew last, least recent first."""
    rate: RateLimit = field(default_factory=RateLimit)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
