import zlib

import pytest

from smythe_temporal import MemoryAgent, MemoryConfig
from smythe_temporal.memory import tables, turns
from smythe_temporal.memory.api import Memory
from tests.memory.scripted import Scripted
from tests.support.programs import postgres


@pytest.fixture(scope="session")
def postgres_url():
    with postgres() as url:
        yield url


class Synonyms:
    """Embeds a text as its words, with a few that mean the same taken as one."""

    name = "synonyms"

    def __init__(self):
        self.texts = []

    async def embed(self, texts):
        self.texts += texts
        vectors = [[0.0] * 512 for _ in texts]
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.lower().replace("automobile", "car").split():
                vector[zlib.crc32(word.encode()) % 512] += 1
        return vectors


@pytest.fixture
def synonyms():
    return Synonyms()


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def open_memory(request):
    """Opens one empty database, as often as it is called."""
    url = "sqlite://" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    database = Memory(database=url).database
    with database.transaction(tables.SCHEMA) as sql:
        for table in tables.scopes.metadata.tables.values():
            sql.execute(table.delete())

    def opened(embeddings=None):
        return Memory(embeddings, database)

    yield opened
    database.close()


@pytest.fixture
def memory(open_memory):
    return open_memory()


@pytest.fixture
def model():
    return Scripted()


@pytest.fixture
async def agent(home, model, monkeypatch):
    """Its `config` is read at each turn, so one worker serves a test that changes it."""
    monkeypatch.setattr(turns, "PATIENCE_S", 100)  # or a slow machine would close it on a turn

    def weigh(parcel: str) -> str:
        """Weigh a parcel."""
        return f"{parcel} weighs 3 kg"

    def refund(order: int) -> str:
        """Pay a customer back."""
        return "refunded"

    def forecast(city: str) -> str:
        """Tomorrow's weather."""
        return "rain"

    tools = [weigh, refund, forecast]
    async with MemoryAgent(model, memory=Memory.in_memory(), tools=tools) as agent:
        yield agent


@pytest.fixture
def asked(agent, model):
    """What the provider receives in one turn under these settings, which writes nothing."""

    async def ask(query, **settings):
        agent.config = MemoryConfig(**{"auto_consolidate": False, **settings})
        await agent.run(query)
        return model.last

    return ask
