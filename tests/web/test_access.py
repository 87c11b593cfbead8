import base64
import re
import sqlite3
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from smythe_temporal import BadInput, Swarm
from smythe_temporal.storage.database import Database
from smythe_temporal.storage.tokens import ROLES, Grant, Tokens
from smythe_temporal.storage.values import Blobs
from smythe_temporal.web import api as api_module
from smythe_temporal.web import app
from smythe_temporal.web import service as service_module
from tests.support.graphs import eventually, gate, graph, node
from tests.web.site import HTML, NOBODY, api

PUBLIC = {"GET /signin", "POST /signin", "POST /signout"}
PUBLIC |= {"GET /signin/provider", "GET /signin/callback"}


def role_of(method, route):
    if method == "DELETE":
        return "delete"
    if route in ("/new", "/codec/encode") or route.endswith(("/cancel", "/resume")):
        return "submit"
    if method == "GET" or route.endswith(("/codec/decode", "/fork/preview", "/eval")):
        return "view"
    return "approve" if "/gates/" in route or route.endswith("/check") else "submit"


def routes():
    found = [(m, r.path_format) for each in app.ROUTERS for r in each.routes for m in r.methods]
    return [(method, route) for method, route in found if f"{method} {route}" not in PUBLIC]


async def call(site, method, route, id, headers):
    url = route.format(id=id, gate="signoff", node="memo", event="reply")
    body = {"decision": "approve"} if "/gates/" in route else {}
    kind = "json" if route.startswith(api_module.PREFIX) else "data"
    sent = {kind: body} if method == "POST" else {}
    return await site.http.request(method, url, headers=headers, **sent)


@pytest.mark.slow
async def test_every_route_refuses_no_token_the_wrong_role_and_the_wrong_tenant(site, worker):
    id = await site.submit(node("memo", sim={"say": "the secret"}), gate("signoff", ["memo"]))
    await site.until(id)
    stranger = await site.bearer(tenant=site.tenant + "x")
    # `approve` brings `view` with it.
    others = {"view": ["submit"], "submit": ["view", "approve"], "approve": ["view", "submit"]}
    others["delete"] = ["view", "submit", "approve"]
    lacking = {role: await site.bearer(roles=roles) for role, roles in others.items()}
    assert len(routes()) >= 22
    for method, route in routes():
        refused = {
            401: [NOBODY, {"Authorization": "Bearer smt_wrong"}],
            403: [lacking[role_of(method, route)]],
            404: [stranger] if "{id}" in route else [],
        }
        for status, callers in refused.items():
            for headers in callers:
                answer = await call(site, method, route, id, headers)
                assert answer.status_code == status, (method, route, answer.text)
        theirs = await call(site, method, route, id, stranger)
        unused = await call(site, method, route, "unused", stranger)
        if "{id}" in route:
            assert theirs.text.replace(id, "unused") == unused.text
        else:
            assert id not in theirs.text
    state = await site.until(id)
    assert state["decisions"] == state["ignored_decisions"] == []


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["no key", "a damaged record", "no store"])
async def test_a_run_that_cannot_be_read_is_like_an_unused_id(site, run_id, monkeypatch, trouble):
    store, unused, run_id = site.service.connection.store, f"a-{run_id}", f"b-{run_id}"
    if trouble == "no key":
        with monkeypatch.context() as patch:
            patch.setenv("SMYTHE_ENCRYPTION_KEY", base64.b64encode(b"k" * 32).decode())
            await Swarm().start_async(graph(gate("signoff")), id=run_id, detach=True)
    elif trouble == "a damaged record":
        await store.of(run_id).write("record.json", b"{")
    else:
        await Swarm().start_async(graph(gate("signoff")), id=run_id, detach=True)
        down = {
            f"{name}.side_effect": OSError("It is down.") for name in vars(Blobs) if name[0] != "_"
        }
        monkeypatch.setattr(store, "blobs", Mock(**down))

    async def answers(id):
        named = [(method, route) for method, route in routes() if "{id}" in route]
        found = [await call(site, *each, id, headers) for each in named for headers in ({}, HTML)]
        found.append(await site.http.post(api(), json={"workflow": "acquisition", "reuse": id}))
        payload = {"metadata": {"smythe-run": base64.b64encode(id.encode()).decode()}}
        decoded = await site.http.post("/codec/decode", json={"payloads": [payload]})
        return [decoded.status_code] + [
            (each.status_code, each.text.replace(id, "ID"), {**each.headers, "date": ""})
            for each in found
        ]

    theirs = await answers(run_id)
    assert theirs == await answers(unused)
    assert {each[0] for each in theirs[1:]} == {503 if trouble == "no store" else 404}


async def test_a_run_is_its_tenants_before_any_worker_and_after_a_failed_check(site, swarm):
    id = await site.submit(node("a", agent={"tools": ["nonsense"]}))
    default = await site.bearer(tenant="default")

    async def listed(headers=None):
        return [run["id"] for run in (await site.http.get(api(), headers=headers)).json()]

    async def is_only_mine():
        assert (await site.http.get(api(id))).json()["tenant"] == site.tenant
        assert (await site.http.get(api(id), headers=default)).status_code == 404
        assert await eventually(listed) == [id] and id not in await listed(default)

    await is_only_mine()
    async with swarm.worker():
        await site.until(id, "failed")
    await is_only_mine()


async def test_headers_only_narrow_the_tenant(site):
    whole = await site.submit(gate("g"))
    legal = await site.submit(gate("g"), headers={"X-Sub-Tenant-ID": "legal"})
    part = await site.bearer(tenant=f"{site.tenant}/legal")
    for headers, expected in [
        ({}, [200, 200]),
        ({"X-Tenant-ID": site.tenant}, [200, 200]),
        ({"X-Tenant-ID": "default"}, [403, 403]),
        ({"X-Namespace": "legal"}, [404, 200]),
        ({"X-Namespace": "leg"}, [404, 404]),
        ({"X-Namespace": "legal", "X-Sub-Tenant-ID": "tax"}, [403, 403]),
        ({"X-Namespace": "a/b"}, [422, 422]),
        (part, [404, 200]),
        ({**part, "X-Tenant-ID": site.tenant}, [404, 200]),
        ({**part, "X-Sub-Tenant-ID": "tax"}, [403, 403]),
    ]:
        answers = [await site.http.get(api(id), headers=headers) for id in (whole, legal)]
        assert [answer.status_code for answer in answers] == expected, headers


async def test_a_key_tells_nothing_of_another_tenant_and_no_id_can_be_chosen(site):
    key, stranger = {"Idempotency-Key": "deal-1"}, await site.bearer(tenant=site.tenant + "x")
    mine = await site.submit(gate("a"), headers=key)
    assert await site.submit(gate("b"), headers={**key, **stranger}) != mine
    for extra in ({"id": mine}, {"tenant": "default"}, {"docs": "."}):
        answer = await site.http.post(api(), json={"workflow": "acquisition", **extra})
        assert answer.status_code == 422 and "Unknown key" in answer.text


async def test_a_token_that_only_submits_reads_nothing(site, worker):
    bot = {**await site.bearer(roles=["submit"]), "Idempotency-Key": "k"}
    work = node("memo", sim={"say": "the secret"})
    id = await site.submit(work, headers=bot)
    await site.until(id, "completed")
    for url in (api(), api(id, "cancel"), api(id, "resume")):
        body = {"graph": {"nodes": [work]}} if url == api() else None
        answer = await site.http.post(url, json=body, headers=bot)
        assert answer.json()["status"] == "completed" and "secret" not in answer.text


@pytest.mark.slow
async def test_a_cookie_counts_only_from_the_consoles_own_pages(site, worker):
    id = await site.submit(gate("signoff"))
    await site.until(id)
    browser = await site.session()
    del browser["Sec-Fetch-Site"]
    posts = [route for method, route in routes() if method == "POST"] + ["/signin", "/signout"]
    for sender in [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {},
    ]:
        for route in posts:
            answer = await call(site, "POST", route, id, {**browser, **sender})
            assert answer.status_code == 403, (route, sender)
    own = await call(site, "POST", "/runs/{id}/gates/{gate}", id, {**browser, "Origin": site.url})
    assert own.status_code == 303
    assert (await site.until(id, "completed"))["decisions"][0]["by"] == "ana"


@pytest.mark.parametrize("ending", ["revoke", "sign out"])
async def test_a_session_ends_at_once(site, ending):
    browser = await site.session()
    assert site.secret not in browser["Cookie"]
    assert (await site.http.get("/runs", headers=browser)).status_code == 200
    if ending == "revoke":
        await site.service.tokens.revoke("Ana", site.tenant)
    else:
        await site.http.post("/signout", headers=browser)
    answer = await site.http.get("/runs/x/gates/signoff%232", headers=browser)
    assert answer.headers["location"] == "/signin?next=%2Fruns%2Fx%2Fgates%2Fsignoff%25232"
    assert (await site.http.get(api())).status_code == (401 if ending == "revoke" else 200)


async def test_a_token_past_its_rate_waits_and_holds_up_no_other(site, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100.0)
    monkeypatch.setattr(service_module, "time", clock)
    monkeypatch.setattr(service_module, "MAX_REQUESTS", 2)
    browser = await site.session()
    assert [(await site.http.get(api("x"))).status_code for _ in range(3)] == [404, 404, 429]
    clock.monotonic = lambda: 106.5
    for answer in (
        await site.http.get(api()),
        await site.http.get("/runs", headers=browser),
        await site.http.post("/codec/decode", json={}),
    ):
        assert (answer.status_code, answer.headers["retry-after"]) == (429, "4")
    assert (await site.http.get(api("x"), headers=await site.bearer())).status_code == 404
    clock.monotonic = lambda: 110.0
    assert (await site.http.get(api("x"))).status_code == 404


async def test_signing_in_leads_only_to_our_own_pages(site):
    own = {**NOBODY, **HTML, "Sec-Fetch-Site": "same-origin"}
    for wanted, given in [
        ("/runs/x/gates/signoff%232", "/runs/x/gates/signoff%232"),
        *((away, "/") for away in ("//a.invalid", "/\\a.invalid", "https://a.invalid", "/\t/a")),
    ]:
        form = {"token": site.secret, "next": wanted}
        answer = await site.http.post("/signin", data=form, headers=own)
        assert answer.headers["location"] == given
        assert re.search("HttpOnly.*SameSite=lax", answer.headers["set-cookie"])
    wrong = await site.http.post("/signin", data={"token": "smt_x"}, headers=own)
    assert wrong.status_code == 401 and "set-cookie" not in wrong.headers
    assert "frame-ancestors 'none'" in wrong.headers["content-security-policy"]


async def test_tokens_are_hashed_expire_and_are_revoked_by_id_or_name(tmp_path):
    tokens = Tokens(Database(f"sqlite:///{tmp_path}/t.db"))
    first, secret = await tokens.create(Grant(name="ana", roles=["approve"]))
    session = await tokens.open_session(first)
    _, elsewhere = await tokens.create(Grant(name="ana", tenant="acme", roles=list(ROLES)))
    _, expired = await tokens.create(Grant(name="bo"), timedelta(microseconds=1))
    dump = "\n".join(sqlite3.connect(tmp_path / "t.db").iterdump())
    assert first.id in dump and secret[4:] not in dump and session not in dump
    assert (await tokens.find(secret)).roles == ["view", "approve"]
    assert await tokens.find(expired) is await tokens.find(session) is None
    with pytest.raises(BadInput, match="--tenant"):
        await tokens.revoke("ana")
    await tokens.revoke(first.id)
    assert await tokens.find(secret) is await tokens.of_session(session) is None
    assert (await tokens.find(elsewhere)).tenant == "acme"
