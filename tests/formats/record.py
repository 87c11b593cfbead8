"""Archives what this version stores, for later ones to open: python -m tests.formats.record NAME"""

import asyncio
import json
import os
import socket
import sys
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

from temporalio.api.history.v1 import History

from smythe_temporal import Swarm, Task
from smythe_temporal.runtime import embedded
from smythe_temporal.runtime.connection import connect
from smythe_temporal.storage.tokens import Grant, Tokens
from smythe_temporal.worker.history import HistoryReader
from tests.chaos import everything
from tests.support.graphs import ROOT, eventually, finish, gate, graph, node, resumed, waiting_at
from tests.support.product import FOREIGN, environment
from tests.support.simulator import Simulator


async def completed(swarm, folder):
    for name, text in everything.DOCUMENTS.items():
        (folder / name).write_text(text)
    docs = {name: folder / name for name in everything.DOCUMENTS}
    handle = await swarm.start_async(everything.GRAPH, id="completed", docs=docs, stream=True)
    await waiting_at(handle, "clerk:pay", "policy")
    await handle.answer("policy", everything.ANSWER, by="partner")
    await handle.send("report-700", everything.EVENT_DATA)
    await handle.approve("clerk:pay", by="treasury")
    await waiting_at(handle, "signoff")
    await handle.revise("signoff", "Shorter.", by="partner", node="draft")
    await waiting_at(handle, "signoff#2")
    await handle.approve("signoff#2", by="partner")
    await handle.result()


async def waiting(swarm):
    work = graph(
        node("memo"), gate("board", ["memo"], quorum=2, timeout_s=3e8), node("z", ["board"])
    )
    handle = await swarm.start_async(work, id="waiting", max_budget_usd=1)
    await waiting_at(handle, "board")
    await handle.approve("board", by="chair")
    await asyncio.sleep(1)
    await handle.leave()


async def others(swarm, sim):
    handle = await swarm.start_async(Task(goal="Task plan."), id="planned", review_plan=True)
    await waiting_at(handle, "plan")
    await handle.approve("plan", by="partner")
    await handle.result()
    await finish(swarm, graph(node("a"), node("b", ["a"], sim={"fail": [400]})), id="resumed")
    await resumed(swarm, "resumed")
    handle = await swarm.start_async(graph(node("held", sim={"hold": 0})), id="cancelled")
    await eventually(lambda: sim.of("held"))
    await handle.cancel()
    await handle.wait()


def without_stack_traces(events):
    for event in events:
        attributes = getattr(event, event.WhichOneof("attributes"))
        if hasattr(attributes, "failure") and attributes.HasField("failure"):
            attributes.failure.stack_trace = ""
    return events


async def recorded(folder, sim):
    activities = [everything.archive, everything.lint]
    swarm = Swarm(tools=[everything.send, everything.pay], activities=activities)
    files, states = {}, {}
    async with connect(swarm.settings) as connection:
        await completed(swarm, folder)
        await waiting(swarm)
        await others(swarm, sim)
        for state in await swarm.runs_async():
            states[state.id] = swarm.handle(state.id).status().model_dump(mode="json")
            reader, execution, histories = HistoryReader(connection.client, state.id), None, []
            while execution or not histories:
                histories.insert(0, await reader.events(execution))
                execution = (await reader.input_of(histories[0][0])).journal.earlier_execution
            for number, events in enumerate(map(without_stack_traces, histories)):
                files[f"histories/{state.id}/{number:03}"] = History(
                    events=events
                ).SerializeToString()
    _, token = await Tokens(swarm.settings.database()).create(Grant(name="partner"))
    swarm.settings.database().close()
    stored = [path for path in (folder / "home").glob("[sv][qa]l*/**/*") if path.is_file()]
    files |= {str(path.relative_to(folder / "home")): path.read_bytes() for path in stored}
    return files | {"expected.json": json.dumps({"states": states, "token": token}).encode()}


def main(name):
    socket.gethostname = lambda: "recorder"
    embedded.TUNING.append("--dynamic-config-value=limit.historyCount.suggestContinueAsNew=150")
    sim = Simulator()
    sim.brain = everything.brain
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for variable in [each for each in os.environ if each.startswith(FOREIGN)]:
            del os.environ[variable]
        os.environ.update(environment(Path(scratch, "home"), sim))
        files = asyncio.run(recorded(Path(scratch), sim))
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "x:xz") as archive:
        for path, data in sorted(files.items()):
            assert not any(str(local).encode() in data for local in (scratch, ROOT, sys.prefix)), (
                path
            )
            (entry := tarfile.TarInfo(path)).size = len(data)
            archive.addfile(entry, BytesIO(data))


if __name__ == "__main__":
    main(sys.argv[1])
