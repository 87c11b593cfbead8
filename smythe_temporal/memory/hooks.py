"""The caller's own code, told of a turn as it goes. It runs in the caller's process."""

import inspect
import logging
from collections.abc import Iterator, Sequence
from typing import Protocol

from smythe_temporal.memory import events as typed
from smythe_temporal.memory.events import LLMEndEvent, LLMStartEvent, StreamEvent
from smythe_temporal.memory.spec import ConsolidationReport, HydrationReport, Routing, TokenBudget

log = logging.getLogger(__name__)


class CallbackHandler(Protocol):
    """A listener for a turn's model calls. Subclass it to take only the calls that you need."""

    async def on_llm_start(self, event: LLMStartEvent) -> None:
        """Receives the prompt of each model call."""
        return

    async def on_llm_end(self, event: LLMEndEvent) -> None:
        """Receives the reply or error of each model call."""
        return


class FrameworkObservabilityHook(Protocol):
    """A listener for a turn's memory steps. It may have a `CallbackHandler`'s methods too."""

    async def on_hydration_complete(self, run_id: str, report: HydrationReport) -> None:
        """Receives what the turn recalled."""
        return

    async def on_routing_complete(self, run_id: str, report: Routing) -> None:
        """Receives which tools the turn is offered."""
        return

    async def on_token_budget_computed(self, run_id: str, report: TokenBudget) -> None:
        """Receives how many tokens memory took."""
        return

    async def on_consolidation_complete(self, run_id: str, report: ConsolidationReport) -> None:
        """Receives what the turn wrote."""
        return


class NoOpFrameworkHook(FrameworkObservabilityHook):
    """A hook that does nothing."""


class LoggingFrameworkHook(FrameworkObservabilityHook):
    """A hook that logs counts at INFO, and nothing that was said or remembered."""

    async def on_hydration_complete(self, run_id: str, report: HydrationReport) -> None:
        """Logs how many entries were recalled."""
        log.info("Run %s recalled %d entries", run_id, len(report.entry_ids))

    async def on_routing_complete(self, run_id: str, report: Routing) -> None:
        """Logs the names of the offered tools."""
        log.info("Run %s offers the tools %s", run_id, ", ".join(report.offered))

    async def on_token_budget_computed(self, run_id: str, report: TokenBudget) -> None:
        """Logs the recalled tokens and their budget."""
        log.info("Run %s recalled %d of %d tokens", run_id, report.recalled_tokens, report.budget)

    async def on_consolidation_complete(self, run_id: str, report: ConsolidationReport) -> None:
        """Logs how many operations were written."""
        log.info("Run %s wrote %d operations", run_id, report.operations)


def wants_prompts(listeners: Sequence[object]) -> bool:
    """Whether any listener takes model calls, whose prompts then have to be read."""
    return any(hasattr(x, name) for x in listeners for name in ("on_llm_start", "on_llm_end"))


async def notify(listeners: Sequence[object], event: StreamEvent) -> None:
    """Tells the listeners of an event. Their faults are logged, and cost the caller no answer."""
    for name, *arguments in _calls(event):
        for method in filter(None, (getattr(each, str(name), None) for each in listeners)):
            try:
                if inspect.isawaitable(result := method(*arguments)):
                    await result
            except Exception:
                log.exception("%s raised", name)


def _calls(event: StreamEvent) -> Iterator[tuple[object, ...]]:
    match event:
        case LLMStartEvent():
            yield "on_llm_start", event
        case LLMEndEvent():
            yield "on_llm_end", event
        case typed.MemoryHydratedEvent(report=report):
            yield "on_hydration_complete", event.run_id, report
            if report.routing:
                yield "on_routing_complete", event.run_id, report.routing
            yield "on_token_budget_computed", event.run_id, report.tokens
        case typed.ConsolidationDoneEvent(report=written):
            yield "on_consolidation_complete", event.run_id, written
