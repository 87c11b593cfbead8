"""What each released version stored must open, whole, in this one."""

import asyncio
import json
import re
import tarfile
from collections import Counter
from pathlib import Path
from unittest.mock import AsyncMock

import pytest
from temporalio.api.history.v1 import History

from smythe_temporal import Memory, PlannerMemory, Reputation, RunState, Swarm
from smythe_temporal.client.handle import AsyncRunHandle
from smythe_temporal.client.quotes import room_of
from smythe_temporal.client.results import executions_of
from smythe_temporal.runtime.connection import connect
from smythe_temporal.runtime.preview import preview
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.runtime.upgrade import MovingRunner
from smythe_temporal.spec.carry import Carry, Resume
from smythe_temporal.spec.node import kinds, walk
from smythe_temporal.storage.tokens import Tokens
from smythe_temporal.worker.history import HistoryReader
from smythe_temporal.worker.transcripts import StoredTurn
from tests.chaos import everything
from tests.support.graphs import ROOT, eventually, statuses, waiting_at
from tests.support.history import replay

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


class Release:
    def __init__(self, folder, connection):
        self.folder, self.connection = folder, connection
        expected = json.loads((folder / "expected.json").read_text())
        self.token = expected["token"]
        self.states = {id: RunState(**state) for id, state in expected["states"].items()}

    def histories(self, id):
        files = sorted((self.folder / "histories" / id).iterdir())
        return [list(History.FromString(file.read_bytes()).events) for file in files]

    async def read(self, id, events):
        return await HistoryReader(self.connection.client, id).read(events)

    async def carry(self, id) -> Carry:
        return (await self.read(id, self.histories(id)[-1])).settled()

    async def go_on(self, swarm, id, carry, run_id):
        """Starts an execution as that release would have, with its journal and its values."""
        for path in self.folder.glob(f"values/*/*/{id}-*/{'[0-9a-f]' * 64}"):
            await self.connection.store.of(run_id).put(path.read_bytes())
        carry.resume = Resume()
        await self.connection.client.start_workflow(
            "SmytheRun", carry, id=run_id, task_queue=swarm.task_queue
        )
        return AsyncRunHandle(run_id, swarm.settings)


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.split(".")[0])
async def release(request, home, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("SMYTHE_STORE", str(tmp_path / "values"))
    monkeypatch.setenv("SMYTHE_DATABASE", f"sqlite:///{tmp_path}/sql/smythe.db")
    async with connect(Settings.from_environment()) as connection:
        yield Release(tmp_path, connection)


async def test_every_history_can_be_moved_and_gives_its_journal(release, monkeypatch):
    for id, state in release.states.items():
        for events in release.histories(id):
            monkeypatch.setattr(HistoryReader, "events", AsyncMock(return_value=events))
            runner = MovingRunner(release.connection)
            await replay(release.connection, id, events, unsandboxed_workflow_runner=runner)
        journal = (await release.carry(id)).journal
        assert float(journal.cost_usd) == float(state.cost_usd)
        assert journal.decisions == state.decisions
    assert len(release.histories("completed")) > 1, "it continued as new"


async def test_the_ends_of_nodes_are_worked_out_as_they_were(release):
    def ends(state):
        keys = {"status", "output", "hands_on", "route"}
        return {n.id: n.model_dump(include=keys) for n in state.nodes if n.status == "completed"}

    for id, state in release.states.items():
        found = (await asyncio.to_thread(preview, await release.carry(id), id, "")).state()
        assert ends(found) == ends(state)


@pytest.mark.parametrize("release", ARCHIVES[-1:], indirect=True)
async def test_the_newest_archive_has_every_kind_of_node(release):
    nodes = (await release.carry("completed")).journal.plan.graph.nodes
    assert {node.kind for node in walk(nodes)} == set(kinds())


async def test_a_run_at_a_gate_goes_on_with_its_vote(release, sim, run_id):
    state = (await asyncio.to_thread(preview, await release.carry("waiting"), "", "")).state()
    assert state.waiting_for == release.states["waiting"].waiting_for
    swarm = Swarm(task_queue=run_id)
    async with swarm.worker():
        handle = await release.go_on(swarm, "waiting", await release.carry("waiting"), run_id)
        await waiting_at(handle, "board")
        await handle.approve("board", by="treasurer")
        assert set(statuses(await handle.wait()).values()) == {"completed"}
    assert sim.counts == {"z": 1}


@pytest.mark.parametrize(
    "share", [0.45, *(pytest.param(n / 10, marks=pytest.mark.slow) for n in (1, 2, 3, 6, 8, 9))]
)
async def test_a_run_that_was_open_at_any_point_ends_and_repeats_nothing(
    release, sim, run_id, share, monkeypatch
):
    """The run with every kind of node, cut off after a share of its steps."""
    histories = release.histories("completed")
    cuts = [
        (number, at + 1)
        for number, events in enumerate(histories)
        for at, event in enumerate(events)
        if event.HasField("activity_task_completed_event_attributes")
    ]
    number, at = cuts[int(len(cuts) * share)]
    whole = [await release.read("completed", events) for events in histories]
    cut = await release.read("completed", histories[number][:at])
    before = [s for each in [*whole[:number], cut] for s in each.steps.values() if s.outcome]
    for step in cut.in_flight:  # as if it had not been started: a move waits for those that have
        del cut.steps[step.event_id]

    effects = Counter()
    monkeypatch.setattr(everything, "_act", lambda what: effects.update([what]) or f"{what} done")
    sim.brain = everything.brain
    activities = [everything.archive, everything.lint, everything.look]
    swarm = Swarm(tools=[everything.send, everything.pay], activities=activities, task_queue=run_id)

    async def approved_to_its_end():
        state = await handle.status()
        for gate in state.waiting_for:
            if gate.kind == "question":
                await handle.answer(gate.gate, everything.ANSWER, by="partner")
            else:
                await handle.approve(gate.gate, by="partner")
        for wait in (each for each in state.waits if each.event == "report-700"):
            await handle.send(wait.event, everything.EVENT_DATA, id="once")
        return not state.is_open and state

    async with swarm.worker():
        handle = await release.go_on(swarm, "completed", cut.settled(), run_id)
        state = await eventually(approved_to_its_end, 120)
    assert state.status == "completed", state.error
    after = [
        s for each in await executions_of(release.connection, run_id) for s in each.steps.values()
    ]
    done, new = ({(s.ticket.node, s.ticket.key) for s in each} for each in (before, after))
    assert not done & new
    assert len(sim.calls) == sum(step.activity == "smythe.model" for step in after)
    assert effects.total() + sum(step.ticket.acts for step in before) == 5
    assert set(effects.values()) <= {1}
    # Nothing is asked under a new key either: the archived run made all these calls.
    calls = Counter(s.ticket.node for s in [*before, *after] if s.activity == "smythe.model")
    archived = [s for each in whole for s in each.steps.values() if s.activity == "smythe.model"]
    assert calls <= Counter(step.ticket.node for step in archived)


async def test_the_keys_of_steps_are_those_that_the_docs_list(release):
    """With the test above, this pins them: a renamed key would be a step taken twice."""
    page = (ROOT / "docs/architecture.md").read_text("utf-8").partition("### Step keys")[2]
    listed = re.findall(r"`([^`]+)`", " ".join(re.findall(r"(?m)^\| (`.*?) \|", page)))
    patterns = [re.sub("AGENT|KEY", ".+", key).replace("N", r"\d*") for key in listed]
    for id in release.states:
        for events in release.histories(id):
            for step in (await release.read(id, events)).steps.values():
                assert re.fullmatch(rf"r\d+/a\d+/({'|'.join(patterns)})/\d+", step.ticket.key)


async def test_records_values_and_documents_open(release):
    values, state = release.connection.store.of("completed"), release.states["completed"]
    assert (await values.read_record()).state == state
    assert all([await values.text(node.output) for node in state.nodes if node.output])
    stored = [path.read_bytes() for path in release.folder.glob("values/*/*/completed-*/*")]
    assert all(
        turns := [StoredTurn.model_validate_json(x) for x in stored if b'"speaker"' in x[:200]]
    )
    assert len(turns) > 5
    async with room_of(release.connection, state) as room:
        assert room.search("control")[0].file == "loan.txt"


async def test_the_database_opens(release):
    database = release.connection.settings.database()
    assert (await Tokens(database).find(release.token)).name == "partner"
    assert Reputation(database).get("bidder").avg_quality == pytest.approx(0.9)
    assert "A fictional bank" in (await Memory().recall("Lender"))[0].text
    assert {run.run for run in PlannerMemory().runs()} == {"completed", "planned"}
