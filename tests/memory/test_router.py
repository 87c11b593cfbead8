import json

import httpx2
import pytest
from fastapi import FastAPI, Request

from smythe_temporal import ProviderRejected, create_agent_router

USERS = {"boss": "acme", "lawyer": "acme/legal"}


@pytest.fixture
async def client(agent):
    def signed_in(request: Request):
        return USERS.get(request.headers.get("user"))

    app = FastAPI()
    app.include_router(create_agent_router(agent, prefix="/api", authenticate=signed_in))
    app.include_router(create_agent_router(agent, prefix="/state"))

    @app.middleware("http")
    async def sign_in(request, go_on):
        if user := signed_in(request):
            request.state.tenant = user
        return await go_on(request)

    transport = httpx2.ASGITransport(app)
    async with httpx2.AsyncClient(transport=transport, base_url="http://app.test") as client:
        yield client


async def test_no_route_takes_a_tenant_from_headers_alone(client, model):
    paths = (await client.get("/openapi.json")).json()["paths"]
    assert len(paths) == 10
    for path, [method] in paths.items():
        for headers, status in [
            ({"X-Tenant-ID": "acme"}, 401),
            ({"user": "boss", "X-Tenant-ID": "other"}, 403),
            ({"user": "lawyer", "X-Sub-Tenant-ID": "sales"}, 403),
            ({"user": "lawyer", "X-Namespace": "sales"}, 403),
            ({"user": "boss", "X-Sub-Tenant-ID": "a", "X-Namespace": "b"}, 403),
            ({"user": "boss", "X-Namespace": "x" * 300}, 422),
        ]:
            answer = await client.request(method, path, headers=headers, json={"query": "Hi"})
            assert answer.status_code == status, (path, headers)
    assert not model.asked


async def test_headers_narrow_and_memory_can_be_listed_and_forgotten(client):
    boss, lawyer = {"user": "boss", "X-Tenant-ID": "acme"}, {"user": "lawyer"}
    narrowed = {**boss, "X-Namespace": "legal"}
    answer = await client.post("/api/chat", headers=narrowed, json={"query": "A secret"})
    assert answer.json()["final_response"] == "Fine."
    assert (await client.get("/api/memory", headers=boss)).json() == []
    entry = (await client.get("/state/memory?layer=episodic", headers=lawyer)).json()[-1]
    assert entry["text"] == "User: A secret"
    assert (await client.delete(f"/api/memory/{entry['id']}", headers=boss)).status_code == 404
    assert (await client.delete(f"/api/memory/{entry['id']}", headers=lawyer)).status_code == 204
    assert (await client.get("/api/memory", headers=lawyer)).json() == []


@pytest.mark.slow
async def test_a_stream_is_sent_as_events_and_says_why_it_ends(client, model):
    async def events():
        answer = await client.post("/api/stream", headers={"user": "boss"}, json={"message": "Hi"})
        frames = [frame.split("\ndata: ") for frame in answer.text.strip().split("\n\n")]
        return {name.removeprefix("event: "): json.loads(data) for name, data in frames}

    model.will("One\n\nevent: forged", *[[ProviderRejected("Key sk-1 is bad.")]] * 2)
    found = await events()
    assert list(found) == ["thinking", "text_delta", "consolidating", "done"]
    assert found["text_delta"]["data"] == "One\n\nevent: forged"
    assert "ended as failed" in (await events())["error"]["detail"]
    answer = await client.post("/api/chat", headers={"user": "boss"}, json={"query": "Hi"})
    assert answer.status_code == 502 and "sk-1" not in answer.text


@pytest.mark.slow
async def test_bad_bodies_are_refused(client, model):
    for body, type, status in [
        (b'{"query": "Hi"}', "text/plain", 415),
        (b"{", "application/json", 422),
        (b'{"query": "Hi", "tenant_id": "other"}', "application/json", 422),
        (b'{"query": "Hi", "session_id": "\\ud83d"}', "application/json", 422),
        (b" " * 30_000_000, "application/json", 413),
    ]:
        headers = {"user": "boss", "content-type": type}
        answer = await client.post("/api/stream", headers=headers, content=body)
        assert answer.status_code == status
    assert not model.asked
