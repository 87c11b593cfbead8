"""What each released version stored must open, whole, in this one."""

import json
import tarfile
from pathlib import Path
from typing import get_args

import pytest
from temporalio.api.history.v1 import History
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from smythe_temporal import Memory, PlannerMemory, Reputation, RunState, Swarm
from smythe_temporal.client.evidence import room_of
from smythe_temporal.client.history import HistoryReader
from smythe_temporal.client.replay import replayed_state
from smythe_temporal.engine.workflow import SmytheRun
from smythe_temporal.runtime.connection import connect, runtime
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.journal import Carry
from smythe_temporal.spec.node import Kind, walk
from smythe_temporal.steps.transcripts import Turn
from smythe_temporal.storage.tokens import Tokens
from tests.support.graphs import statuses, waiting_at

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

    async def carry(self, id) -> Carry:
        return (await HistoryReader(self.connection, id).read(self.histories(id)[-1])).settled()


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.split(".")[0])
async def release(request, home, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("SMYTHE_STORE", str(tmp_path / "values"))
    monkeypatch.setenv("SMYTHE_DATABASE", f"sqlite:///{tmp_path}/sql/smythe.db")
    async with connect(Settings.from_environment()) as connection:
        yield Release(tmp_path, connection)


async def test_every_history_replays_and_gives_its_journal(release):
    converter = release.connection.client.data_converter
    replayer = Replayer(workflows=[SmytheRun], data_converter=converter, runtime=runtime())
    for id, state in release.states.items():
        for events in release.histories(id):
            await replayer.replay_workflow(WorkflowHistory(id, events))
        journal = (await release.carry(id)).journal
        assert float(journal.cost_usd) == float(state.cost_usd)
        assert journal.decisions == state.decisions
    assert len(release.histories("completed")) > 1, "it continued as new"


@pytest.mark.parametrize("release", ARCHIVES[-1:], indirect=True)
async def test_the_newest_archive_has_every_kind_of_node(release):
    nodes = (await release.carry("completed")).journal.plan.graph.nodes
    assert {node.kind for node in walk(nodes)} == set(get_args(Kind))


async def test_a_run_at_a_gate_goes_on_with_its_vote(release, sim):
    connection = release.connection
    state = await replayed_state(connection, "waiting", release.histories("waiting")[-1])
    assert state.waiting_for == release.states["waiting"].waiting_for
    swarm, carry = Swarm(task_queue=str(release.folder)), await release.carry("waiting")
    async with swarm.worker():
        await connection.client.start_workflow(
            "SmytheRun", carry, id="waiting", task_queue=swarm.task_queue
        )
        handle = swarm.handle("waiting")._handle
        await waiting_at(handle, "board")
        await handle.approve("board", by="treasurer")
        assert set(statuses(await handle.wait()).values()) == {"completed"}
    assert sim.counts == {"z": 1}


async def test_records_values_and_documents_open(release):
    values, state = release.connection.store.of("completed"), release.states["completed"]
    assert (await values.read_record()).state == state
    assert all([await values.text(node.output) for node in state.nodes if node.output])
    stored = [path.read_bytes() for path in release.folder.glob("values/*/*/completed-*/*")]
    assert all(turns := [Turn.model_validate_json(x) for x in stored if b'"speaker"' in x[:200]])
    assert len(turns) > 5
    async with room_of(release.connection, state) as room:
        assert room.search("control")[0].file == "loan.txt"


async def test_the_database_opens(release):
    database = release.connection.settings.database()
    assert (await Tokens(database).find(release.token)).name == "partner"
    assert Reputation(database).get("bidder").avg_quality == pytest.approx(0.9)
    assert "A fictional bank" in (await Memory().recall("Lender"))[0].text
    assert {run.run for run in PlannerMemory().runs()} == {"completed", "planned"}
