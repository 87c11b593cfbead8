"""One run under faults, tended as an operator would tend it, and judged from outside."""

import asyncio
import os
import time
from collections import Counter, defaultdict
from contextlib import suppress
from decimal import Decimal

from temporalio.service import RPCError

from smythe_temporal import SmytheError, dump_graph
from smythe_temporal.client.status import describe, state_of, summary_of
from smythe_temporal.runtime.connection import connect
from smythe_temporal.runtime.settings import Settings
from tests.chaos import faults
from tests.chaos.everything import ANSWER, DOCUMENTS, EVENT_DATA, GRAPH, brain
from tests.support.graphs import ROOT, eventually
from tests.support.product import Product
from tests.support.simulator import Simulator

RUN = "chaos"
APP = ("--app", "tests.chaos.everything:swarm")
BUDGET_STEP = Decimal("0.5")
REPORTING_S = 2
"""A reply that has left the provider is in flight until the worker has recorded it."""


class Stage:
    def __init__(self, folder, random, fleet, most_faults):
        self.random, self.fleet, self.most_faults = random, fleet, most_faults
        self.sim = Simulator()
        self.sim.brain = self._brain
        self.product = Product(folder, self.sim)
        self.workers, self.effects, self.faults = [], Counter(), Counter()
        self.budget, self.resumes = BUDGET_STEP, 0
        self._armed, self._spoilt, self._windows, self._decided = [], set(), [], set()

    def victim(self):
        return self.random.choice(self.workers)

    async def play(self):
        counter = await asyncio.start_server(self._count_effect, "127.0.0.1", 0)
        port = counter.sockets[0].getsockname()[1]
        self.product.env |= {"EFFECTS_URL": f"http://127.0.0.1:{port}", "PYTHONPATH": str(ROOT)}
        os.environ.update(self.product.env)
        try:
            async with connect(Settings.from_environment()) as connection:
                await self._start(connection)
                injecting = asyncio.create_task(self._inject())
                try:
                    return await asyncio.wait_for(self._tend(connection, injecting), 900)
                finally:
                    injecting.cancel()
        finally:
            counter.close()
            self.product.crash()
            self.sim.close()

    def judge(self, state, undisturbed):
        """Raises if a promise was broken. Returns what the faults cost."""
        assert state.output == undisturbed.output
        assert self.sim.billed_usd <= float(state.cost_usd) + 1e-9 and state.cost_usd <= self.budget
        sends = defaultdict(list)
        for number, call in enumerate(self.sim.calls):
            sends[call.id] += [] if number in self._spoilt else [call]
        repeated = [call for calls in sends.values() for call in calls[:-1]]
        for call in repeated:
            until = (call.end or call.start) + REPORTING_S
            assert any(call.start <= end and start <= until for start, end in self._windows), (
                call.id
            )
            reply = brain(call.request)["say"][:30]
            used = [
                each.start for each in self.sim.calls if ":" in reply[:10] and reply in each.prompt
            ]
            assert all(sends[call.id][-1].start < at for at in used), f"{call.id} was done with"
        allowed = Counter(
            each.gate.partition(":")[0] for each in state.decisions if ":unknown" in each.gate
        )
        again = Counter()
        for effect, count in self.effects.items():
            again["file" if effect.startswith("archive") else "clerk"] += count - 1
        assert len(self.effects) == 5 and again <= allowed, (self.effects, allowed)
        return {
            "model calls": len(self.sim.calls),
            "calls repeated after being in flight": len(repeated),
            "unknown outcomes put to a person": allowed.total(),
            "side effects repeated, each by a decision": again.total(),
            "resumes after over_budget or a step lost six times": self.resumes,
        }

    def _brain(self, request):
        script = {**brain(request), "sleep": 0.3}
        if self._armed:
            self.faults[name := self._armed.pop()] += 1
            self._spoilt.add(len(self.sim.calls))
            script |= faults.OF_THE_PROVIDER[name]
        return script

    async def _count_effect(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            body = await reader.readexactly(int(head.partition("content-length:")[2].split()[0]))
            self.effects[body.decode()] += 1
            writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    async def _start(self, connection):
        folder = self.product.folder
        (folder / "room").mkdir()
        for name, text in DOCUMENTS.items():
            (folder / "room" / name).write_text(text)
        (folder / "graph.yaml").write_text(dump_graph(GRAPH))
        run = ("run", "graph.yaml", "--id", RUN, "--docs", "room", "--budget", self.budget, *APP)
        first = self.product.start(*run, *["--detach"] * self.fleet)
        self.workers = [self._new_worker(), self._new_worker()] if self.fleet else [first]
        await eventually(lambda: describe(connection, RUN), 180)

    def _new_worker(self, *options):
        if self.fleet:
            return self.product.start("worker", "--docs-root", "room", *APP)
        return self.product.start("resume", RUN, *options, *APP)

    async def _inject(self):
        kinds = [*faults.OF_PROCESSES, *faults.OF_THE_PROVIDER]
        for _ in range(self.most_faults):
            await self._progress()
            await asyncio.sleep(self.random.uniform(0, 0.5))
            if isinstance(fault := self.random.choice(kinds), str):
                self._armed.append(fault)
                continue
            self.faults[fault.__name__] += 1
            window = [time.monotonic(), float("inf")]
            self._windows += [window] if fault in faults.THAT_LOSE_CALLS else []
            await fault(self)
            window[1] = time.monotonic() + REPORTING_S

    async def _progress(self):
        before = len(self.sim.calls) + self.effects.total()
        await eventually(lambda: len(self.sim.calls) + self.effects.total() > before, 900)

    async def _tend(self, connection, injecting):
        while True:
            await asyncio.sleep(0.5)
            if injecting.done():
                injecting.result()
            with suppress(RPCError, SmytheError, TimeoutError):
                async with asyncio.timeout(20):
                    if state := await self._look(connection):
                        return state

    async def _look(self, connection):
        state = await summary_of(connection, await describe(connection, RUN))
        assert self.sim.billed_usd <= self.budget
        if state.status == "completed":
            return await state_of(connection, RUN)
        run = connection.client.get_workflow_handle(RUN)
        for gate in (each for each in state.waiting_for if each.gate not in self._decided):
            vote = {"gate": gate.gate, "decision": "approve", "by": "operator"}
            answer = {"decision": "answer", "value": ANSWER} if gate.kind == "question" else {}
            await run.signal("decide", vote | answer)
            self._decided.add(gate.gate)
        # Sent at each look until it is taken, as a webhook would be: its id makes it count once.
        for wait in (each for each in state.waits if each.node == "report"):
            await run.signal("send", {"event": wait.event, "data": EVENT_DATA, "id": "report"})
        gone = [number for number, each in enumerate(self.workers) if each.poll() is not None]
        options = []
        if not state.is_open and (self.fleet or gone):
            assert state.status == "over_budget" or "cut off 6 times" in state.error, state.error
            self.resumes += 1
            self.budget += BUDGET_STEP * (state.status == "over_budget")
            options = ["--budget", self.budget]
            if self.fleet:
                await asyncio.to_thread(self.product.call, "resume", RUN, "--detach", *options)
        for number in gone:
            self.workers[number] = self._new_worker(*options)
        return None
