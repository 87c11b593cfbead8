"""One run's part of a memory, and memory under a key. No run is started here."""

import base64
import os
import random
import sqlite3
from pathlib import Path

import pytest
import sqlalchemy as sa

from smythe_temporal import Memory, TenantScope
from smythe_temporal.memory.authorship import RunMemory
from smythe_temporal.memory.extraction import operation_of
from smythe_temporal.memory.writing import Author
from smythe_temporal.planning.outcomes import PlannerMemory
from smythe_temporal.storage.database import Database
from smythe_temporal.storage.errors import MissingKey
from smythe_temporal.storage.keys import Keyring
from tests.client.erasing.traces import MARKER, files_holding, tables_holding
from tests.memory.operations import edge, event, fact, skill, texts, trigger

OLD, NEW = (base64.b64encode(os.urandom(32)).decode() for _ in range(2))


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/memory.db"
    url = request.getfixturevalue("postgres_url")
    with engine_of(url).begin() as sql:
        sql.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url


@pytest.fixture
def old_url(url):
    """Of a database as 0.1.1 left it."""
    dump = sqlite3.connect(":memory:")
    dump.executescript(Path(__file__).with_name("database_0_1_1.sql").read_text())
    tables = sa.MetaData()
    with sa.create_engine("sqlite://", creator=lambda: dump).connect() as source:
        tables.reflect(source)
        rows = {table: source.execute(table.select()).all() for table in tables.tables.values()}
    for column in (column for table in rows for column in table.c):
        column.type = column.type.as_generic()
    with engine_of(url).begin() as sql:
        tables.create_all(sql)
        for table in filter(rows.get, rows):
            sql.execute(table.insert(), [row._asdict() for row in rows[table]])
        if sql.dialect.name == "postgresql":
            sql.exec_driver_sql("SELECT setval('memory_scopes_id_seq', 100)")
    return url


def engine_of(url):
    return sa.create_engine(
        url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool
    )


def opened(url, keys="", embeddings=None):
    return Memory(embeddings, Database(url, Keyring(keys)))


async def learn(memory, run, *operations, scope="fund", at=None):
    def work(writer):
        for each in operations:
            writer.apply(operation_of(each))

    await memory.write(scope, work, at, author=Author.of(run, "note", 0))


async def known(memory, scope="fund"):
    entries = sorted(
        (e.layer, e.label, e.text, sorted(e.properties.items()))
        for e in await memory.entries(scope)
    )
    scopes = (await memory.export(scope))["scopes"]
    return entries, sorted(tuple(link.values()) for each in scopes for link in each["links"])


@pytest.mark.parametrize("keys", ["", OLD], ids=["plain", "encrypted"])
async def test_a_later_fact_loses_only_what_it_took_from_the_erased_run(url, keys, synonyms):
    memory = opened(url, keys, synonyms)
    await memory.apply([fact("Acme", "Makes a car", staff=40), skill("Read", "Slowly")], "fund")
    secrets = [fact("Acme", MARKER, staff=41, price=MARKER, cfo="Ada"), skill("Read", MARKER)]
    await learn(memory, "deal", *secrets, edge("Acme", "York", "in"), edge("Acme", MARKER))
    await learn(memory, "deal", trigger(MARKER), event(MARKER), scope=f"fund/{MARKER}")
    await learn(memory, "later", fact("Acme", cfo="Ada"), edge("Acme", "York", "in"))
    assert await RunMemory(memory, "deal").count() == 6
    await RunMemory(memory, "deal").erase()
    assert await known(memory) == (
        [
            ("procedural", "Read", "Slowly", []),
            ("semantic", "Acme", "Makes a car", [("cfo", "Ada"), ("staff", 40)]),
            ("semantic", "York", "", []),
        ],
        [("Acme", "IN", "York")],
    )
    assert (await memory.recall("automobile", "fund"))[0].label == "Acme"
    assert (await memory.recall("slowly", "fund"))[0].label == "Read"
    assert MARKER not in str(await memory.export("fund")) and not tables_holding(url)


@pytest.mark.parametrize("seed", range(12))
async def test_memory_is_as_if_the_run_had_never_written(seed):
    chance, memory, without = random.Random(seed), Memory.in_memory(), Memory.in_memory()
    for day in range(1, 13):
        run, label, text = chance.choice("abc"), chance.choice("XY"), chance.choice(["", "p", "q"])
        said = fact(label, text, **{chance.choice("klm"): chance.randrange(2)})
        operations = [said, skill(label, f"s{day}"), edge(label, chance.choice("UV"), "to")]
        operations = chance.sample(operations, 2)
        for each in [memory] if run == "a" else [memory, without]:
            await learn(each, run, *operations, at=f"2020-01-{day:02}")
    before, run = await known(memory), RunMemory(memory, "a")
    await run.reject(["note"])
    assert await known(memory) == await known(without)
    await run.reinstate()
    assert await known(memory) == before
    await run.erase()
    assert await known(memory) == await known(without)


async def test_a_key_hides_everything_and_changes_no_recall(url, tmp_path, synonyms):
    said = [fact(MARKER, f"A car of {MARKER}", **{MARKER: 1}), edge(MARKER, "Bank", MARKER)]
    said += [event(f"{MARKER} sold a car"), event("It rained"), trigger(MARKER, when=MARKER)]

    async def recalled(memory):
        found = [await memory.activate(query, "fund") for query in (MARKER, "automobile")]
        return [([(e.label, e.text, e.score) for e in x.entries], x.links) for x in found]

    plain = opened(url, "", synonyms)
    await plain.apply(said, "fund")
    expected = await recalled(plain)
    assert {"memory_entries", "memory_terms", "memory_links"} <= tables_holding(url)

    keyed = opened(url, OLD, synonyms)
    await keyed.apply(said, "other")  # which also encrypts what was there
    assert not tables_holding(url) and not files_holding(tmp_path)
    assert await recalled(keyed) == expected
    await keyed.remember("Newer", "fund", label=MARKER)
    assert texts(await keyed.entries("fund", layer="semantic")) == ["Newer", ""]
    with engine_of(url).connect() as sql:
        shared = "SELECT term FROM memory_terms GROUP BY term HAVING count(DISTINCT scope) > 1"
        assert sql.exec_driver_sql(shared).all() == []
        assert not any(
            b"\0" * 32 in x for x in sql.scalars(sa.text("SELECT vector FROM memory_vectors"))
        )

    for keys in ("", NEW):
        with pytest.raises(MissingKey, match="SMYTHE_ENCRYPTION_KEY"):
            await opened(url, keys).recall(MARKER, "fund")
    await opened(url, f"{NEW},{OLD}").entries("nobody")
    assert await opened(url, NEW).recall(MARKER, "other")
    assert await opened(url).forget_tenant("other") == 5, "erasing needs no key"


@pytest.mark.parametrize("keys", ["", OLD], ids=["plain", "encrypted"])
async def test_what_0_1_1_stored_opens_and_is_traced_to_its_runs(old_url, keys):
    memory = opened(old_url, keys)
    assert len(await memory.entries("fund", include_past=True)) == 11
    assert (await memory.recall(MARKER, "fund", layers=["episodic"]))[0].source == "deal/note"
    assert len((await known(memory))[1]) == 2

    deal = RunMemory(memory, "deal")
    assert await deal.untraced() == {"deal/note", "deal/2/note"}
    await deal.adopt(["deal/note"])
    await deal.erase()
    assert MARKER not in str(await memory.export("fund"))
    [acme] = await memory.recall("anvils", "fund", limit=1)
    assert acme.properties == {"staff": 40, "town": "York"}
    assert (await known(memory))[1] == [("Acme", "IS_IN", "York")]

    [turn] = await memory.turns(TenantScope(tenant_id="home"))
    assert not await RunMemory(memory, turn).untraced()
    assert len(await memory.entries("home")) == 5


async def test_an_answer_that_0_1_1_sent_back_does_not_return(old_url):
    memory = opened(old_url)
    later = RunMemory(memory, "deal/2")
    await later.adopt(await later.untraced())
    await later.erase()
    await RunMemory(memory, "deal").withdraw({"note": 2})
    assert (await known(memory))[0] == [
        ("semantic", "Acme", "A fictional maker of anvils", [("staff", 40)])
    ]


def test_the_planner_gets_no_content_from_what_0_1_1_stored(old_url):
    [run] = PlannerMemory(Database(old_url)).recall(f"Buy {MARKER}", "fund")
    assert MARKER in run.goal and MARKER in run.revisions[0]
    assert '"nodes": ["1", "2 <- 1"]' in str(run)
    assert MARKER not in str(run) and "note" not in str(run)
