"""Every activity that a worker registers."""

from smythe_temporal.spec import document_steps, market_steps, memory_steps, tool_steps
from smythe_temporal.spec import steps as messages
from smythe_temporal.spec.chores import Begin, Close, Notify, SignalTime
from smythe_temporal.spec.planning import Think
from smythe_temporal.steps import (
    begin,
    chores,
    documents,
    items,
    market,
    memory,
    model,
    own_activity,
    planning,
    tools,
)
from smythe_temporal.steps.activities import chore, recovery, step
from smythe_temporal.steps.call import Activity, Site


def closing_activities(site: Site) -> list[Activity]:
    """Enough to end a run, and nothing that could spend."""
    return [chore(site, Begin, begin.begin_unchecked), *_chores(site)]


def _chores(site: Site) -> list[Activity]:
    return [
        chore(site, SignalTime, chores.signal_time),
        recovery(site),
        chore(site, Notify, chores.notify),
        chore(site, Close, chores.close),
    ]


def session_activities(site: Site) -> list[Activity]:
    """Those that must reach the worker that holds a session."""
    return [
        step(site, tool_steps.ToolStep, tools.call_tool),
        step(site, tool_steps.CloseTools, tools.close_tools),
    ]


def all_activities(site: Site) -> list[Activity]:
    return [
        chore(site, Begin, begin.begin),
        *_chores(site),
        step(site, messages.ModelStep, model.run),
        step(site, messages.ActivityStep, own_activity.run),
        step(site, messages.Join, tools.join),
        step(site, Think, planning.think),
        step(site, tool_steps.ListTools, tools.list_tools),
        step(site, tool_steps.ReadPart, tools.read_part),
        *session_activities(site),
        step(site, document_steps.Snapshot, documents.snapshot),
        step(site, document_steps.ReadBatch, documents.read_batch),
        step(site, document_steps.Index, documents.index),
        step(site, document_steps.CheckQuotes, documents.check_quotes),
        step(site, document_steps.Split, items.split),
        step(site, document_steps.Collect, items.collect),
        step(site, memory_steps.Hydrate, memory.hydrate),
        step(site, memory_steps.Extract, memory.extract),
        step(site, memory_steps.Consolidate, memory.consolidate),
        step(site, memory_steps.Withdraw, memory.withdraw),
        step(site, market_steps.HoldAuction, market.hold),
        step(site, market_steps.CallAgent, market.call_agent),
        step(site, market_steps.CountWork, market.count),
    ]
