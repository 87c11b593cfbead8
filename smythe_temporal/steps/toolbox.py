"""The objects that a worker was given. Graphs hold only their names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from smythe_temporal.planning.registry import Registry
from smythe_temporal.spec.graph import Concurrency
from smythe_temporal.steps.models import Models


@dataclass(frozen=True, kw_only=True)
class Toolbox:
    models: Models
    registry: Registry
    activities: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    max_budget_usd: Decimal | None = None
    """A default for an attached run, and a cap on the shared queue."""
    max_concurrency: Concurrency = "default"
    shared: bool = False
    """Whether requests come from anyone who can reach the task queue."""
    max_calls: int | None = None
    """Model calls in flight per provider, across runs."""
