"""Every activity that a worker registers."""

from collections.abc import Awaitable, Callable
from typing import Any

from smythe_temporal.documents import activities as documents
from smythe_temporal.documents import judging
from smythe_temporal.documents.ocr import activities as ocr
from smythe_temporal.market import activities as market
from smythe_temporal.memory import activities as memory
from smythe_temporal.nodes.activity import activities as own_activity
from smythe_temporal.nodes.map import activities as maps
from smythe_temporal.planning import activities as planning
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.tools import activities as tools
from smythe_temporal.worker import (
    batches,
    begin,
    conditions,
    counting,
    edits,
    lifecycle,
    model_call,
    transcripts,
)
from smythe_temporal.worker.attempts import lifecycle_call, recovery, step
from smythe_temporal.worker.call import Activity, Call, Site

STEPS: list[Callable[[Call, Any], Awaitable[Outcome]]] = [
    *(model_call.run, transcripts.move_results),
    conditions.evaluate,
    edits.reuse_edit,
    *(own_activity.run, own_activity.fill_arguments),
    planning.think,
    *(maps.split, maps.compare, maps.collect),
    *(tools.join, tools.list_tools, tools.read_part),
    *(documents.snapshot, documents.read_batch, documents.batch_attachments),
    *(documents.index, documents.check_quotes),
    *(judging.list_claims, judging.mark_claims),
    *(ocr.recognise, ocr.add_recognised),
    *(memory.hydrate, memory.extract, memory.consolidate, memory.withdraw),
    *(market.hold, market.call_agent, market.count),
]
"""Each does the step that its second parameter is annotated with."""


def all_activities(site: Site) -> list[Activity]:
    """Returns the activities of a worker that takes runs."""
    steps = [step(site, each) for each in STEPS]
    calls = [lifecycle_call(site, each) for each in (begin.begin, batches.send, counting.count)]
    return [*calls, *_closing(site), *steps, *session_activities(site)]


def session_activities(site: Site) -> list[Activity]:
    """Returns those that must reach the worker that holds a session."""
    return [step(site, tools.call_tool), step(site, tools.close_tools)]


def closing_activities(site: Site) -> list[Activity]:
    """Returns enough to end a run, and nothing that could spend."""
    return [lifecycle_call(site, begin.begin_unchecked), *_closing(site)]


def _closing(site: Site) -> list[Activity]:
    calls = (
        lifecycle.signal_time,
        edits.check_edit,
        lifecycle.notify,
        lifecycle.make_whole,
        lifecycle.close,
        batches.follow,
    )
    return [
        recovery(site),
        step(site, batches.hand_out),
        *(lifecycle_call(site, each) for each in calls),
    ]
