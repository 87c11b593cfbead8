import subprocess
import sys

import pytest

from smythe_temporal.memory import search
from smythe_temporal.memory.embeddings import FastEmbedProvider
from tests.memory.operations import edge, event, fact, skill, texts
from tests.support.graphs import DATA, ROOT


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("She terminated both leases", "terminating a lease"),
        ("Le café de Zoë", "CAFE zoe"),
        ("Revenue was 7,060", "7060"),
        ("東京の本社を売却した", "本社"),
        ("Договор подписан", "договор"),
        ("a\0b broken \ud83d text", "broken\0 \ud83d"),
        ("Robert'); DROP TABLE x", 'drop" OR * NEAR( %'),
    ],
)
async def test_words_are_found_however_they_are_written(memory, stored, query):
    await memory.remember("Something else", session_id="other")
    id = await memory.remember(stored)
    assert [each.id for each in await memory.recall(query)] == [id]


async def test_nothing_is_recalled_without_a_word_in_common(memory):
    assert await memory.recall("anything") == []
    await memory.remember("What is the rent?")
    for query in ("", "what is the", "?!", "wages"):
        assert await memory.recall(query) == []


async def test_an_entry_is_found_by_its_date(memory):
    for day in ("2023-05-08", "2023-06-08", "2023-05-20"):
        await memory.remember("Board meeting", at=day)
    [best] = await memory.recall("the meeting of May 8th", limit=1)
    assert f"{best.at:%F}" == "2023-05-08"


async def test_an_answer_is_reached_from_its_question_within_one_sitting(memory):
    await memory.remember("Long before", at="2024-01-01", session_id="a")
    await memory.remember("Who audits you?", at="2024-02-01", session_id="a")
    await memory.remember("Another conversation", at="2024-02-01", session_id="b")
    await memory.remember("Grey and Sons", at="2024-02-01", session_id="a")
    found = await memory.activate("audits")
    assert [(e.text, e.score) for e in found.entries] == [
        ("Who audits you?", 1),
        ("Grey and Sons", 0.5),
    ]
    assert found.activation_log["inference_paths"] == [["Who audits you?", "Grey and Sons"]]
    assert texts(await memory.recall("audits", spreading_activation=False)) == ["Who audits you?"]


async def test_activation_follows_links_for_two_steps_and_across_versions(memory):
    links = [edge("Marinos", "Ribeye", "serves"), edge("Ranch", "Ribeye"), edge("Ranch", "Far")]
    await memory.apply([*links, fact("Marinos", "A restaurant"), fact("Ribeye", "Costs 30")])
    await memory.remember("Costs 35", label="Ribeye")
    found = await memory.activate("restaurant")
    assert texts(found.entries) == ["A restaurant", "Costs 35", ""]
    pending = {"source": "Ranch", "relationship": "ASSOCIATED", "target": "Ribeye"}
    assert found.activation_log == {
        "activated_nodes": [
            {"name": "Marinos", "score": 1},
            {"name": "Ribeye", "score": 0.5},
            {"name": "Ranch", "score": 0.25},
        ],
        "inference_paths": [["Marinos", "Ribeye"], ["Ribeye", "Ranch"]],
        "pending_connections": [{**pending, "status": "PENDING CONSOLIDATION"}],
    }
    await memory.apply([edge("Ribeye", "Ranch", "comes from"), edge("Ranch", "Ribeye")])
    found = await memory.activate("restaurant")
    assert {link.relationship for link in found.links} == {"SERVES", "COMES_FROM"}


async def test_a_layer_is_not_crowded_out_by_those_left_out(open_memory, synonyms):
    memory = open_memory(synonyms)
    await memory.apply([skill("s", "How to sell a car at auction"), *[event("car")] * 60])
    for query in ("car", "automobile"):
        assert [each.label for each in await memory.recall(query, layers=["procedural"])] == ["s"]


async def test_common_words_still_rank_and_fill_a_large_memory(memory, monkeypatch):
    monkeypatch.setattr(search, "_MOST_POSTINGS", 10)
    await memory.apply([event("rare common"), *[event("rare x"), event("common y")] * 60])
    assert texts(await memory.recall("rare common", limit=1)) == ["rare common"]
    await memory.remember("unique", session_id="s")
    assert len(await memory.recall("unique common")) == 10


async def test_meaning_finds_what_words_do_not_and_each_text_is_embedded_once(
    open_memory, synonyms
):
    plain, embedded = open_memory(), open_memory(synonyms)
    await plain.remember("red car", label="first")
    assert await plain.recall("automobile") == []
    assert texts(await embedded.recall("automobile")) == ["red car"]
    await plain.remember("blue car", label="first")
    id = await embedded.remember("car")
    assert texts(await embedded.recall("automobile")) == ["car", "blue car"]
    await plain.forget(id)
    assert texts(await embedded.recall("automobile")) == ["blue car"]
    stored = [text for text in synonyms.texts if text != "automobile"]
    assert stored == ["first\nred car", "first\nblue car", "car"]


async def test_a_failing_embedder_loses_no_entry(open_memory, synonyms, monkeypatch):
    memory = open_memory(synonyms)
    with monkeypatch.context() as patch:
        patch.setattr(synonyms, "embed", None)
        await memory.remember("car")
    assert texts(await memory.recall("automobile")) == ["car"]


@pytest.mark.slow
@pytest.mark.parametrize("open_memory", ["sqlite"], indirect=True)
async def test_the_shipped_model_knows_meaning(open_memory):
    memory = open_memory(FastEmbedProvider())
    for number, text in enumerate(["The chief executive resigned", "Lunch is at noon"]):
        await memory.remember(text, session_id=str(number))
    assert texts(await memory.recall("Did our CEO quit?", limit=1)) == [
        "The chief executive resigned"
    ]


@pytest.mark.slow
@pytest.mark.skipif(not DATA.exists(), reason="needs the public data")
def test_long_conversations_are_recalled():
    benchmark = [sys.executable, ROOT / "benchmarks/recall.py", DATA / "conversations"]
    printed = subprocess.run(benchmark, capture_output=True, text=True, check=True).stdout
    assert float(printed.split()[-1]) >= 0.71
