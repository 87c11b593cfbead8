"""The steps around the answer of a node that has memory."""

from datetime import datetime
from typing import Any

from smythe_temporal.memory.config import MemoryConfig, Said
from smythe_temporal.memory.spec import Link
from smythe_temporal.spec.base import Frozen, Model, View
from smythe_temporal.spec.steps import Step, Transcript
from smythe_temporal.spec.values import Input, Value

OWN_MEMORY = "memory.txt"
"""A file among a run's values: where it wrote memories, if that was not in SMYTHE_DATABASE."""


class Turn(Frozen):
    scope: str
    """`TENANT` or `TENANT/SUB_TENANT`."""
    session_id: str | None = None
    config: MemoryConfig
    asked: list[Value]
    goal: list[Value] = []
    extracts: bool
    """False where the reply is JSON or an image, which leave no room for a block."""
    revision: int = 0


class Reported(Model):
    report: Value
    """JSON, for the caller. The workflow does not read it."""


class Hydration(Reported):
    at: datetime
    system: Value
    inputs: list[Input] = []
    history: Value | None = None
    routed_tools: Value | None = None
    """Set where some tools are left out."""
    fired: list[str] = []
    recalled: Value = "[]"
    """A JSON list of the ids of the entries that the model is shown."""


class Hydrate(Step[Hydration]):
    activity = "smythe.hydrate"
    returns = Hydration

    turn: Turn
    history: tuple[Said, ...] | None = None
    tools: Value = "[]"
    optional_tools: list[str] = []
    persona_bytes: int = 0


class Extracted(Reported):
    text: Value


class Extract(Step[Extracted]):
    activity = "smythe.extract"
    returns = Extracted

    config: MemoryConfig
    text: Value
    transcript: Transcript | None = None


class Consolidate(Step[Reported]):
    activity = "smythe.consolidate"
    returns = Reported

    turn: Turn
    key: str
    at: datetime
    """When the turn began, so that one that is finished late supersedes nothing newer."""
    answer: Value
    extraction: Value = "{}"
    fired: list[str] = []
    recalled: Value = "[]"
    revised: bool = False


class Withdrawn(Model):
    """The result of `Withdraw`, which has nothing to tell."""


class Withdraw(Step[Withdrawn]):
    """Takes out of memory what each of these nodes wrote before that revision of it."""

    activity = "smythe.withdraw"
    returns = Withdrawn

    revisions: dict[str, int]


class Routing(View):
    offered: list[str]
    left_out: list[str]
    skills: list[str]


class TokenBudget(View):
    budget: int
    recalled_tokens: int
    entries_left_out: int
    system_prompt_tokens: int
    tool_tokens_saved: int


class HydrationReport(View):
    entry_ids: list[str] = []
    """Of all that the model was shown."""
    activation_log: dict[str, Any] = {}
    graph_edges: list[Link] = []
    history: list[Said] = []
    routing: Routing | None = None
    tokens: TokenBudget


class ExtractionReport(View):
    operations: list[dict[str, Any]] = []
    refused: list[str] = []


class ConsolidationReport(View):
    operations: int = 0
    triggers_fired: int = 0
    refused: list[str] = []
    alerts: list[str] = []


class Retractions(Model):
    """Which of a run's answers do not stand at its close, so that memory gives them to no other."""

    sent_back: dict[str, int] = {}
    """The nodes that have not answered since, each with its revision."""
    rejected: list[str] = []
    reinstate: bool = False
    """The run has completed after a resume, so what a gate had rejected stands after all."""
