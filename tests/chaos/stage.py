"""One run under faults, and all that was seen of it from outside."""

import asyncio
import math
import os
import signal
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from random import Random

import psutil

from tests.chaos import deal, faults, promises, release
from tests.chaos.commands import Command
from tests.chaos.everything import PAST_THE_HEARTBEAT_S
from tests.chaos.operators import RUN, TENANT, Operator
from tests.chaos.provider import Provider
from tests.support.graphs import ROOT, eventually
from tests.support.product import FOREIGN, Product

APP = ("--app", "tests.chaos.everything:swarm")
MOST_OF_PROCESSES, MOST_OF_OPERATORS = 6, 5
HANG_S = 150
"""This long with nothing new and no worker wanting a processor is a hang, however busy the host."""
PATIENCE_S = 1200


class Stage:
    def __init__(self, folder, seed, most_faults, *, fleet=False, upgrade=False, batch=False):
        self.is_archived = upgrade and not release.is_in_this_clone()
        self.seed, self.fleet, self.upgrade = seed, fleet or self.is_archived, upgrade
        self.batch = batch
        self.gaps, self.spent_before = ({} if self.is_archived else deal.GAPS), 0
        self.faults, self.broken = Counter(), []
        self._most_faults, self._is_under_way = most_faults, False
        essence = deal.in_any_release if upgrade else str
        think = partial(deal.brain, essence=essence)
        self.provider = Provider(
            think, self.random("provider"), self.faults, lambda: self.is_faulty
        )
        self.provider.on_submission = lambda number: self.kill(self.workers[number])
        self.product = Product(folder, self.provider)
        self.operator = Operator(self, self.random("operator"))
        self.workers, self.deaths, self.standstills = [], {}, []
        self.effects = defaultdict(list)
        """When each side effect happened."""
        self._code, self._looks = self.random("code"), 0
        self._counters = []

    def random(self, purpose):
        return Random(f"{self.seed} {purpose}")

    def note(self, *words):
        with (self.product.folder / "timeline.txt").open("a") as file:
            print(f"{time.monotonic():.2f}", *words, file=file)

    async def play(self, undisturbed=None):
        """With nothing to compare it with, this is the undisturbed run."""
        self.product.env["PYTHONPATH"] = str(ROOT)
        for name in [name for name in os.environ if name.startswith(FOREIGN)]:
            del os.environ[name]
        os.environ.update(self.product.env)
        injecting = []
        try:
            async with asyncio.timeout(PATIENCE_S):
                await self._start()
                plans = (
                    (faults.OF_PROCESSES, MOST_OF_PROCESSES),
                    (faults.OF_OPERATORS, MOST_OF_OPERATORS),
                )
                injecting = [asyncio.create_task(self._inject(*x)) for x in plans]
                self.state = await self._tend()
                self._is_under_way = False
                await asyncio.gather(*injecting)
                if self.state:
                    await promises.check(self, undisturbed or self)
        finally:
            for task in injecting:
                task.cancel()
            for counter in self._counters:
                counter.close()
            self.product.crash()
            self.provider.close()
            for call in self.provider.calls:
                self.note("call", {**vars(call), "request": None})

    @property
    def is_faulty(self):
        return self._is_under_way and self.faults.total() < self._most_faults

    @property
    def live_workers(self):
        return [worker for worker in self.workers if worker.poll() is None]

    def victim(self):
        """The worker that was last heard from, which is likely to have a call in flight."""
        taken = self.provider.taken
        last = self.workers[taken[-1].worker] if taken else None
        return last if last in self.live_workers else (self.live_workers or self.workers)[-1]

    def kill(self, worker):
        with suppress(ProcessLookupError):
            worker.send_signal(signal.SIGKILL)
        self.deaths.setdefault(self.workers.index(worker), time.monotonic())

    @contextmanager
    def standstill(self):
        """Meanwhile a worker may be unable to store a reply that it has been sent."""
        self.standstills.append(window := [time.monotonic(), math.inf])
        yield
        window[1] = time.monotonic()

    def start_worker(self, *args, start=Command):
        usual = ("worker", "--docs-root", "room")
        usual = usual if self.fleet else ("resume", RUN, "--budget", self.operator.budget)
        number = len(self.workers)
        self.note("worker", number, *(args or usual))
        urls = {
            "ANTHROPIC_BASE_URL": self.provider.url_for(number),
            "EFFECTS_URL": f"{self._counter_url}/{number}",
        }
        self.workers.append(start(self.product, *(args or usual), *APP, **urls))

    def replace_workers(self):
        for _ in range(1 + self.fleet - len(self.live_workers)):
            self.start_worker()

    def become_a_fleet(self):
        """The commands that are left only follow the run."""
        self.fleet = True
        for follower in self.live_workers:
            self.kill(follower)

    @property
    def is_starting_a_worker(self):
        """Whether the last `resume` may still be on its way."""
        last = self.workers[-1]
        return not self.fleet and last.poll() is None and not last.log()

    async def _start(self):
        self._counters.append(await asyncio.start_server(self._count_effect, "127.0.0.1", 0))
        self._counter_url = f"http://127.0.0.1:{self._counters[0].sockets[0].getsockname()[1]}"
        (room := self.product.folder / "room").mkdir()
        for name, text in deal.DOCUMENTS.items():
            (room / name).write_text(text)
        nodes = deal.NODES_IN_BATCHES if self.batch else deal.NODES
        file = self.product.graph(deal.NODES_OF_0_1_1 if self.upgrade else nodes, **deal.KEYS)
        run = ["run", file, "--id", RUN, "--docs", "room", "--tenant", TENANT]
        run += ["--budget", self.operator.budget, *["--batch"] * self.batch]
        if self.is_archived:
            self.spent_before = await release.go_on_from_the_archive(self)
            self.faults["upgrade_from_the_archive"] += 1
        elif self.upgrade and self._most_faults:
            await release.begin_and_upgrade(self, run)
        elif self.fleet:
            Command(self.product, *run, "--detach")
        else:
            self.start_worker(*run)
        await self.operator.sign_in()
        self._is_under_way = True
        self.replace_workers()

    async def _count_effect(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            length = int(head.partition("content-length:")[2].split()[0])
            effect = (await reader.readexactly(length)).decode()
            self.note("effect", effect, fault := self._fault_of_code(effect, head.split()[1][1:]))
            writer.write(f"HTTP/1.1 200 OK\r\ncontent-length: {len(fault)}\r\n\r\n{fault}".encode())
        writer.close()

    def _fault_of_code(self, effect, worker):
        only_looks, now = effect.startswith("look"), time.monotonic()
        self._looks += only_looks
        if not only_looks:
            self.effects[effect].append(now)
        if not self.is_faulty or self._code.random() > 0.35:
            return ""
        fault = self._code.choice(faults.OF_ASYNC_CODE if only_looks else faults.OF_TOOLS)
        self.faults[fault] += 1
        if fault == "code_ends_its_process":
            self.deaths.setdefault(int(worker), now)
        if fault == "code_blocks_the_loop":
            self.standstills.append([now, now + PAST_THE_HEARTBEAT_S])
        return fault

    @property
    def progress(self):
        return len(self.provider.calls) + sum(map(len, self.effects.values())) + self._looks

    async def _inject(self, kinds, most):
        random = self.random(kinds[0].__name__)
        for _ in range(most):
            due = self.progress + random.randint(1, 10)
            await eventually(lambda due=due: self.progress >= due or not self.is_faulty, PATIENCE_S)
            await asyncio.sleep(random.uniform(0, 0.4))
            fault = random.choice(kinds)
            if not self.is_faulty or self._is_nearly_over:
                return
            self.note(fault.__name__)
            self.faults[fault.__name__] += 1
            await fault(self)

    @property
    def _is_nearly_over(self):
        """A fault that might find the run complete is not struck, and so is not counted."""
        last = [call for call in self.provider.taken if call.id.startswith("merge")][-1:]
        return any(call.end and not call.fault for call in last)

    async def _tend(self):
        """Returns the final state, or nothing if the run hangs."""
        seen, idle_s, state = None, 0, {}
        for tick in count():
            before = self.progress
            await asyncio.sleep(1)
            # Each look replays the journal, so a run that is plainly at work gets fewer.
            if self.progress != before and tick % 4:
                continue
            asked_at = time.monotonic()
            if (answer := await self.operator.get()).is_success:
                state = answer.json()
                if state["status"] == "completed":
                    return state
                if tick % 20 == 0:
                    await promises.check_strangers(self)
                await self.operator.tend(state, asked_at)
            if self.provider.billed_usd > self.operator.budget:
                self.broken.append("2: the bill is over the cap")
            news = self.progress, [node["status"] for node in state.get("nodes", [])]
            idle_s = idle_s + self._are_workers_idle() if news == seen else 0
            seen = news
            if idle_s > HANG_S:
                break
        self.note(state)
        self.broken.append(f"4: it hangs as {state.get('status')}: {state.get('stalled')}")
        return None

    def _are_workers_idle(self):
        with suppress(psutil.NoSuchProcess):
            return all(psutil.Process(x.pid).status() == "sleeping" for x in self.live_workers)
        return False
