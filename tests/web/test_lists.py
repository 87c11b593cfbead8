"""Names, searches, and the index behind a tenant's list."""

import base64
import os
from unittest.mock import AsyncMock

import pytest
import sqlalchemy as sa

from smythe_temporal.client import directory
from smythe_temporal.client.erasing import Eraser
from smythe_temporal.spec.state import RunState
from smythe_temporal.storage.database import Database
from smythe_temporal.storage.keys import Keyring
from smythe_temporal.storage.run_index import SCHEMA, Entry, RunIndex
from tests.support import programs
from tests.support.graphs import eventually, finish, gate, graph, node, resumed
from tests.web.site import api


async def listed(site, count, headers=None, **query):
    """Temporal's listings lag."""

    async def names():
        found = (await site.http.get(api(), params=query, headers=headers)).json()
        return len(found) == count and [[each["name"] for each in found]]

    return (await eventually(names))[0]


def rows(site):
    with site.service.connection.settings.database().transaction(SCHEMA) as sql:
        query = sa.text("SELECT id FROM run_index WHERE top = :top")
        return list(sql.scalars(query, {"top": site.tenant}))


async def test_a_name_and_its_starter_last_through_a_resume(swarm, run_id, every_way):
    work = graph(node("a"), node("b", ["a"], sim={"fail": [400]}), node("c", ["b"]))
    first = await finish(swarm, work, id=run_id, name=f" Héron\n{run_id}", started_by="Dana")
    last = await resumed(swarm, run_id)
    assert (first.status, last.status) == ("failed", "completed")
    assert {(x.name, x.started_by) for x in (first, last)} == {(f"Héron {run_id}", "Dana")}
    [found] = await eventually(lambda: swarm.runs_async("completed", f"dana {run_id} HERON"))
    assert found.id == run_id


@pytest.mark.slow
async def test_a_list_reads_only_its_page_and_follows_each_change(site, worker, monkeypatch):
    legal = await site.bearer(tenant=f"{site.tenant}/legal")
    stranger = await site.bearer(tenant=site.tenant + "x")
    await site.submit(node("a"), name="Theirs", headers=stranger)
    ids = [await site.submit(node("a"), name=name) for name in ("Heron", "Osprey")]
    await site.until(open_id := await site.submit(gate("g"), name="Kite", headers=legal))
    assert await listed(site, 2, status="completed") == ["Osprey", "Heron"]
    assert await listed(site, 1, headers=legal) == await listed(site, 1, search="bo") == ["Kite"]
    await site.http.post(api(open_id, "cancel"))
    assert await listed(site, 1, status="cancelled") == ["Kite"]
    await site.http.post(api(open_id, "resume"))
    assert await listed(site, 1, status="waiting") == ["Kite"]
    read, describe = [], directory.describe
    monkeypatch.setattr(directory, "describe", lambda to, id: read.append(id) or describe(to, id))
    monkeypatch.setattr(site.service.directory, "catch_up", AsyncMock())
    assert await listed(site, 1, offset=1, limit=1) == ["Osprey"] and read == ids[1:]


@pytest.mark.slow
async def test_the_index_is_erased_with_a_run_and_can_be_made_again(site, worker, monkeypatch):
    ids = [await site.submit(node("a"), name=name) for name in ("Heron", "Osprey", "Kite")]
    await listed(site, 3, status="completed")
    await site.http.delete(api(ids[0]))
    assert sorted(rows(site)) == sorted(ids[1:])
    with monkeypatch.context() as elsewhere:  # by a command that has another database
        elsewhere.setattr(RunIndex, "forget", AsyncMock())
        await Eraser(site.service.connection).delete(ids[2])
    assert await listed(site, 1, limit=1) == ["Osprey"] and rows(site) == [ids[1]]
    with site.service.connection.settings.database().transaction(SCHEMA) as sql:
        sql.execute(sa.text("DELETE FROM run_index"))
    await site.service.directory.rebuild()
    assert rows(site) == [ids[1]]


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'index.db'}"
    else:
        with programs.postgres() as url:
            yield url


async def test_the_index_keeps_tenants_apart_and_names_under_the_key(url):
    database = Database(url, Keyring(base64.b64encode(os.urandom(32)).decode()))
    index, tenants = RunIndex(database, "here"), ["a", "a/b", "a/bc", "a/%", "ab"]
    states = [
        RunState(id=each, tenant=each, started_at=f"202{n}-01-01T00:00Z")
        for n, each in enumerate(tenants)
    ]
    await index.enter([Entry(state, "first", f"Heron {state.id}.") for state in states])
    await index.mark_complete(at := states[0].started_at)
    assert await index.complete_until() == at
    assert await index.ids("a", None, bool, slice(1, 3)) == ["a/bc", "a/b"]
    assert await index.ids("a/%", "open", bool, slice(None)) == ["a/%"]
    assert await index.ids("a", None, lambda words: "a/b." in words, slice(None)) == ["a/b"]
    assert await RunIndex(database, "there").known() == {}
    with database.transaction(SCHEMA) as sql:
        assert not any(b"Heron" in x for x in sql.scalars(sa.text("SELECT words FROM run_index")))
    database.close()
