"""Lists and searches runs, each as it stands now."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Callable

from temporalio.client import WorkflowExecution

from smythe_temporal.client.inventory import for_each
from smythe_temporal.client.status import is_a_repeat, state_of, summary_of
from smythe_temporal.engine.run_state import GAPS_IN_SUMMARY
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.state import OPEN, RunState, RunStatus
from smythe_temporal.storage.errors import MissingKey
from smythe_temporal.worker.temporal_calls import ALL_RUNS, OPEN_RUNS

log = logging.getLogger(__name__)


async def list_runs(
    connection: Connection, status: RunStatus | None = None, search: str = ""
) -> list[RunState]:
    """Returns every tenant's runs, newest first, without nodes, outputs or decisions."""
    query = OPEN_RUNS if status in OPEN else ALL_RUNS
    found = [run async for run in connection.client.list_workflows(query) if not is_a_repeat(run)]
    newest = {run.id: run for run in sorted(found, key=lambda run: run.start_time)}
    wanted, unreadable = matcher(search), Counter[str]()

    async def read(run: WorkflowExecution) -> RunState | None:
        try:
            state = await summary_of(connection, run)
        except MissingKey as error:
            unreadable[str(error)] += 1
            return None
        if not wanted(words_of(state)):
            return None
        may_count = state.is_open and (status is None or status in OPEN)
        return await brought_up_to_date(connection, state) if may_count else state

    states = await for_each(reversed(newest.values()), read)
    for reason, count in unreadable.items():
        log.warning("Runs left out of the list: %d. %s", count, reason)
    return [state for state in states if state and status in (None, state.status)]


async def brought_up_to_date(connection: Connection, summary: RunState) -> RunState:
    """Returns an open run's row from its history.

    Its summary lacks the latest cost, gates past the first few, and votes that wait for a worker.
    """
    try:
        state = await state_of(connection, summary.id)
    except (SmytheError, ValueError):  # one run that cannot be read must not cost the whole list
        return summary
    gaps = state.gaps[:GAPS_IN_SUMMARY]
    left_out: dict[str, object] = {
        "nodes": [],
        "decisions": [],
        "ignored_decisions": [],
        "output": None,
    }
    brief = {"gaps": gaps, "more_gaps": state.gap_count - len(gaps), "stalled": None}
    return state.model_copy(update={**left_out, **brief})


def words_of(state: RunState) -> str:
    """Returns what a search for a run looks through."""
    return "\n".join([state.id, state.name, state.goal, state.started_by])


def matcher(search: str) -> Callable[[str], bool]:
    """Returns a test of whether a text has all of these words, in any order, case or accents."""
    words = folded(search).split()
    return lambda text: not words or all(map(folded(text).__contains__, words))


def folded(text: str) -> str:
    """Returns the text without case or accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(each for each in letters if not unicodedata.combining(each))
