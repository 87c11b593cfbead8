"""The people who tend a run, over HTTP: they decide, send events, add credit and resume."""

import asyncio
import math
import re
import time
from decimal import Decimal
from urllib.parse import quote

import httpx2

from smythe_temporal.runtime.settings import Settings
from smythe_temporal.storage.tokens import ROLES, Grant, Tokens
from tests.chaos.commands import Command
from tests.chaos.everything import ANSWER, EVENT_DATA
from tests.support.graphs import eventually

RUN, TENANT = "chaos", "fund"
TENANTS = {"ann": TENANT, "bob": TENANT, "stranger": "rival"}
BUDGET_STEP = Decimal("0.5")
CAUSES = "cut off 6 times|happened 6 times|credit balance|SystemExit|simulated 500|expired"
"""Why a run may fail under these faults."""


class Operator:
    def __init__(self, stage, random):
        self._stage, self._random = stage, random
        self.budget, self.resumes = BUDGET_STEP, 0
        self.approvals = {}
        """When each gate was first sent an approval that was not refused."""
        self.cancels = []
        """From when a cancel was sent until it was known to be over."""
        self.gates_shown = []

    async def sign_in(self):
        database = Settings.from_environment().database()
        self._tokens = {}
        for name, tenant in TENANTS.items():
            grant = Grant(name=name, tenant=tenant, roles=list(ROLES))
            self._tokens[name] = (await Tokens(database).create(grant))[1]
        database.close()
        serve = Command(self._stage.product, "serve", "--no-worker", "--port", 0)
        url = await eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+", serve.log()), 600)
        self.http = httpx2.AsyncClient(base_url=f"{url[0]}/api/v1", timeout=600, trust_env=False)

    async def request(self, method, path, who="ann", key=None, **options):
        headers = {"Authorization": f"Bearer {self._tokens[who]}"}
        headers |= {"Idempotency-Key": key} if key else {}
        answer = await self.http.request(method, path, headers=headers, **options)
        self._stage.note(who, method, path, answer.status_code, answer.text[:200])
        if answer.status_code == 500:
            self._stage.broken.append(f"4: {method} {path} got a 500, which says nothing")
        return answer

    async def get(self, path="", who="ann"):
        return await self.request("GET", f"/runs/{RUN}{path}", who)

    async def post(self, path, body=None, **options):
        return await self.request("POST", f"/runs/{RUN}/{path}", json=body, **options)

    async def cancel(self):
        self.cancels.append(window := [time.monotonic(), math.inf])
        answer = await self.post("cancel")
        if answer.is_success and answer.json()["status"] == "cancelled":
            window[1] = time.monotonic()

    async def resume(self):
        if self._stage.fleet:
            await self.post("resume", {"max_budget_usd": float(self.budget)})
        else:
            self._stage.start_worker()

    async def tend(self, state, asked_at):
        """Does what the state calls for."""
        if state["status"] not in ("running", "waiting"):
            await self._go_on(state, asked_at)
            return
        # A resume over HTTP that finds the run cancelled puts it on the shared queue.
        if not self._stage.fleet and "smythe-temporal worker" in (state["stalled"] or ""):
            self._stage.become_a_fleet()
        reports = [wait for wait in state["waits"] if wait["node"] == "report"]
        await asyncio.gather(*map(self._decide, state["waiting_for"]), *map(self._send, reports))
        self._stage.replace_workers()

    async def _go_on(self, state, asked_at):
        status, error = state["status"], state["error"] or ""
        for window in self.cancels if status != "paused" else []:
            window[1] = min(window[1], time.monotonic()) if window[0] < asked_at else window[1]
        if status == "failed" and not re.search(CAUSES, error):
            self._stage.broken.append(f"5: it failed, though nothing was beyond mending: {error}")
        self._stage.provider.has_credit |= "credit balance" in error
        if status == "over_budget" and state["budget_usd"] == float(self.budget):
            self.budget += BUDGET_STEP
        if self._stage.is_starting_a_worker:
            return
        self.resumes += 1
        if status == "paused":
            await self.post("resume")
        else:
            await asyncio.gather(*(self.resume() for _ in range(1 + self._races("resumes_race"))))
        if self._stage.fleet:
            self._stage.replace_workers()

    async def _decide(self, gate):
        name = gate["gate"]
        if name.startswith("signoff") and (shown := await self.get(_path(name))).is_success:
            self.gates_shown.append(shown.text)
        yes = {"decision": "approve"}
        yes = {"decision": "answer", "value": ANSWER} if gate["kind"] == "question" else yes
        votes = [("ann", yes)]
        if self._races("decisions_race"):
            # To refuse a tool's call would rightly change the output. These only stop the run.
            may_refuse = re.match(r"signoff|\w+:unknown", name)
            votes.append(("bob", {"decision": "reject"} if may_refuse else yes))
            self._random.shuffle(votes)
        sent_at = time.monotonic()
        answers = await asyncio.gather(
            *(self.post(_path(name)[1:], vote, who=who) for who, vote in votes)
        )
        if sum(answer.is_success for answer in answers) > 1:
            self._stage.broken.append(f"3: two people were told that they had decided {name}")
        for (_, vote), answer in zip(votes, answers, strict=True):
            if vote is yes and not answer.is_client_error:
                self.approvals.setdefault(name, sent_at)

    async def _send(self, wait):
        senders = ["ann", "bob", "ann"] if self._races("events_race") else ["ann"]
        path = f"events/{wait['event']}"
        await asyncio.gather(*(self.post(path, EVENT_DATA, who=who, key="7") for who in senders))

    def _races(self, name):
        is_race = self._stage.is_faulty and self._random.random() < 0.7
        self._stage.faults.update([name] * is_race)
        return is_race


def _path(gate):
    return f"/gates/{quote(gate, safe='')}"
