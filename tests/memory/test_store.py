import asyncio
from datetime import UTC, datetime

import pytest

from smythe_temporal.memory.api import Memory
from smythe_temporal.spec.errors import BadInput
from tests.memory.operations import edge, event, fact, skill, texts, trigger


async def test_by_default_it_lasts_in_the_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SMYTHE_HOME", str(tmp_path))
    monkeypatch.delenv("SMYTHE_DATABASE", raising=False)
    id = await Memory().remember("The lease ends in June", scope="acme", at="2024-03-01")
    [found] = await Memory(database=f"sqlite:///{tmp_path}/sql/smythe.db").recall("lease", "acme")
    assert (found.id, found.score, found.at) == (id, 1, datetime(2024, 3, 1, tzinfo=UTC))


async def test_a_newer_fact_supersedes_and_keeps_other_properties(memory):
    await memory.apply([fact("Acme CFO", "Ada is the CFO", since=2019, desk=4)], at="2020-01-01")
    await memory.apply([fact("acme_cfo", "Bo is the CFO", since=2024)], at="2024-01-01")
    await memory.apply([fact("Acme CFO", "Cy is the CFO")], at="2022-01-01")
    [found] = await memory.recall("Is Ada or Cy the CFO?")
    assert (found.text, found.properties) == ("Bo is the CFO", {"since": 2024, "desk": 4})
    past = await memory.entries(include_past=True)
    assert [each.state for each in past] == ["superseded", "current", "superseded"]
    await memory.apply([fact("Acme CFO", desk=None)])
    [found] = await memory.entries()
    assert (found.text, found.properties) == ("Bo is the CFO", {"since": 2024})


async def test_writers_at_once_leave_one_current_fact_and_write_a_key_once(memory):
    await asyncio.gather(*(memory.remember(f"Price {n}", label="price") for n in range(8)))
    ids = await asyncio.gather(*(memory.remember("Signed", key="k") for _ in range(8)))
    assert len(set(ids)) == 1
    assert sorted(each.layer for each in await memory.entries()) == ["episodic", "semantic"]
    await memory.forget(ids[0])
    await memory.remember("Signed", key="k")
    assert not await memory.entries(layer="episodic")


async def test_one_bad_operation_writes_none(memory):
    with pytest.raises(BadInput, match="Did you mean 'upsert_node'"):
        await memory.apply([event("fine"), {"op": "upsert_nod"}])
    assert not await memory.entries()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"text": " "}, "blank"),
        ({"text": "x" * 100_001}, "100000"),
        ({"text": "x", "scope": None}, "scope"),
        ({"text": "x", "scope": ""}, "at least 1"),
        ({"text": "x", "at": "last week"}, "`at`"),
    ],
)
async def test_bad_arguments_are_named(arguments, complaint):
    with pytest.raises(BadInput, match=complaint):
        await Memory.in_memory().remember(**arguments)


async def test_listing_pages_and_filters(memory):
    await memory.apply([event("one"), event("two"), fact("f", "three")], session_id="s")
    await memory.apply([skill("k", "four"), trigger("five")])
    assert texts(await memory.entries(limit=2, offset=1)) == ["four", "three"]
    assert texts(await memory.entries(layer="episodic")) == ["two", "one"]
    assert texts(await memory.entries(session_id="s")) == ["three", "two", "one"]
    await memory.apply([{"op": "cancel_trigger", "label": "five"}])
    assert not await memory.entries(layer="prospective")


async def test_forgetting_a_fact_takes_its_versions_and_links(memory):
    await memory.apply([fact("A", "old"), fact("B", "other"), edge("A", "B", "owns")])
    id = await memory.remember("new", label="A")
    [before] = (await memory.export())["scopes"]
    assert before["links"] == [{"source": "A", "relationship": "OWNS", "target": "B"}]
    assert await memory.forget(id) == 2
    assert await memory.forget(id) == 0
    await memory.remember("again", label="A")
    [after] = (await memory.export())["scopes"]
    assert ([each["text"] for each in after["entries"]], after["links"]) == (["other", "again"], [])


@pytest.mark.parametrize("whole_tenant", [False, True])
async def test_nothing_forgotten_is_left_in_the_files(tmp_path, synonyms, whole_tenant):
    memory = Memory(synonyms, f"sqlite:///{tmp_path}/m.db")
    await memory.apply([event(f"filler {n}") for n in range(200)], "other")
    await memory.apply([fact("zyxwvulabel", "zyxwvuold " * 2000), edge("zyxwvulabel", "B")], "acme")
    id = await memory.remember("zyxwvunew", "acme", label="zyxwvulabel")

    def on_disk():
        return b"".join(file.read_bytes() for file in tmp_path.iterdir())

    assert b"zyxwvunew" in on_disk()
    await (memory.forget_tenant("acme") if whole_tenant else memory.forget(id, "acme"))
    assert b"zyxwvu" not in on_disk()
    assert await memory.recall("filler", "other")
