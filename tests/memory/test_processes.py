"""Real processes: the `chat` command, a worker elsewhere, and crashes."""

import asyncio
import signal
import subprocess
import sys

import pytest

from smythe_temporal import Memory, MemoryAgent
from tests.memory.operations import block, fact
from tests.support.graphs import until
from tests.support.product import COMMAND

pytestmark = pytest.mark.slow

CRASHING = """
import asyncio, os, signal, sys
from smythe_temporal import Memory, MemoryAgent

class Doomed(Memory):
    async def write(self, *arguments):
        if sys.argv[1] == "after":
            await super().write(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

asyncio.run(MemoryAgent(memory=Doomed()).run("Grey audits us"))
"""
# On a slow machine, `chat` would stop waiting for the dead process's turn and answer without it.
PATIENT = """
from smythe_temporal.cli import main
from smythe_temporal.memory import turns

turns.PATIENCE_S = 100
main()
"""


def held(app, layer):
    memory = Memory(database=f"sqlite:///{app.home}/sql/smythe.db")
    return [each.text for each in asyncio.run(memory.entries(layer=layer, include_past=True))]


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_crash_around_the_write_loses_nothing_and_writes_nothing_twice(app, sim, when):
    sim.brain = lambda _: {
        "id": "chat",
        "say": ["Noted." + block(fact("Auditor", "Grey")), "Grey."],
    }
    assert app.call("-c", CRASHING, when, command=sys.executable).returncode == -signal.SIGKILL
    assert held(app, "semantic") == ([] if when == "before" else ["Grey"])
    until(lambda: app.json("list"))  # Temporal lists a run, and its end, a moment late
    assert app.ok("-c", PATIENT, "chat", "Who is the auditor?", command=sys.executable) == "Grey.\n"
    assert len(sim.calls) == 2 and "Auditor: Grey" in sim.calls[1].prompt
    assert held(app, "semantic") == ["Grey"]
    assert held(app, "working") == ["Grey.", "Who is the auditor?", "Noted.", "Grey audits us"]
    until(lambda: [run["status"] for run in app.json("list")] == ["completed"] * 2)


NEVER_CLOSED = """
import asyncio
from smythe_temporal import MemoryAgent, Swarm

agent = MemoryAgent(model="offline")
for number in range(4):
    print(asyncio.run(agent.run("The van")).memory_entries_used)
asyncio.run(Swarm(model="offline").start_async("acquisition"))
"""


def test_an_agent_that_is_never_closed_ends_with_each_loop(app):
    done = app.call("-c", NEVER_CLOSED, command=sys.executable)
    assert (done.returncode, done.stderr) == (0, "")
    assert [int(used) > 0 for used in done.stdout.split()] == [False, True, True, True]


def test_chat_reads_lines_and_commands(app, sim):
    def chat(lines, *options):
        where = {"env": app.env, "cwd": app.folder, "timeout": 120}
        command = [COMMAND, "chat", "--tenant", "acme", *options]
        return subprocess.run(command, input=lines, capture_output=True, text=True, **where)

    sim.brain = lambda _: {"id": "chat", "say": "Yes.", "fail": [0, 0, 0, 401]}
    done = chat("The van is blue\r\n\nAnd old\n/new\nIs it?\n/memory van\n", "--session", "s")
    assert (done.returncode, done.stderr) == (0, "")
    assert [len(call.request["messages"]) for call in sim.calls] == [1, 3, 1]
    *answers, found = done.stdout.splitlines()[:4]
    assert answers == ["Yes."] * 3 and found.endswith("User: The van is blue")
    done = chat(f"/forget {found.split()[0]}\nAgain\n", "--session", "s")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "And old" in sim.calls[-1].prompt and "blue" not in sim.calls[-1].prompt
    assert "No agent is named" in app.refusal("chat", "Hi", "--agent", "nobody")


async def test_a_detached_agent_streams_from_a_worker_that_is_killed(app, sim, monkeypatch):
    await asyncio.to_thread(app.cluster)
    for name, value in app.env.items():
        monkeypatch.setenv(name, value)
    sim.brain = lambda _: {"id": "chat", "hold": 0, "say": "Done." + block(fact("a", "b"))}

    def replace(worker):
        until(lambda: sim.calls)
        worker.kill()
        sim.release()
        app.worker()

    replacing = asyncio.create_task(asyncio.to_thread(lambda: replace(app.worker())))
    async with MemoryAgent(detach=True) as agent:
        assert "".join([text async for text in agent.stream_text("Hi")]) == "Done."
        assert len(await agent.memory.entries(include_past=True)) == 5
    await replacing
