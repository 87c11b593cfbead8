"""A running service, as its tests call it."""

from dataclasses import dataclass

import httpx2

from smythe_temporal.client.status import describe, summary_of
from smythe_temporal.storage.tokens import ROLES, Grant
from smythe_temporal.web.common import path
from smythe_temporal.web.service import Service
from tests.support.graphs import eventually

NOBODY = {"Authorization": ""}
TEMPORAL_UI = "http://127.0.0.1:8233"
HTML = {"Accept": "text/html"}


def api(*segments):
    return "/api/v1" + path("runs", *segments)


async def gates_opened(connection, id):
    """By a worker. A run's state comes from a replay, which can be a task ahead of it."""
    summary = await summary_of(connection, await describe(connection, id))
    return [each.gate for each in summary.waiting_for]


@dataclass
class Site:
    service: Service
    http: httpx2.AsyncClient
    url: str
    tenant: str
    secret: str

    async def bearer(self, name="bo", roles=ROLES, tenant=None):
        grant = Grant(name=name, roles=list(roles), tenant=tenant or self.tenant)
        return {"Authorization": f"Bearer {(await self.service.tokens.create(grant))[1]}"}

    async def session(self, secret=None):
        """The headers of a browser that has signed in, on one of the console's own pages."""
        own = {**NOBODY, "Sec-Fetch-Site": "same-origin"}
        answer = await self.http.post("/signin", data={"token": secret or self.secret}, headers=own)
        self.http.cookies.clear()
        return {**own, **HTML, "Cookie": answer.headers["set-cookie"].partition(";")[0]}

    async def submit(self, *nodes, headers=None, **keys):
        body = {"graph": {"nodes": list(nodes)}, **keys}
        answer = await self.http.post(api(), json=body, headers=headers)
        assert answer.status_code == 202, answer.text
        return answer.json()["id"]

    async def until(self, id, status="waiting", gate=None):
        async def reached():
            state = (await self.http.get(api(id))).json()
            assert state["status"] in (status, "running", "waiting"), state
            gates = [each["gate"] for each in state["waiting_for"]]
            if state["status"] != status or gate not in (None, *gates):
                return None
            if gates and not state["nodes"]:  # a replay gave up on a busy machine
                return None
            return (not gates or gates == await gates_opened(self.service.connection, id)) and state

        return await eventually(reached)

    async def decide(self, id, gate, decision, headers=None, **keys):
        body = {"decision": decision, **keys}
        return await self.http.post(api(id, "gates", gate), json=body, headers=headers)
