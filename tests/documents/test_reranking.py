"""Search ranks its first hits again by meaning, and goes on without the model."""

import threading

import pytest

from smythe_temporal.documents import open_folder, reranking
from smythe_temporal.documents.reranking import Reranker

TEXTS = {
    "a.txt": "The company picnic is a company event, and the company may end it early.",
    "b.txt": "The company canteen may serve lunch to the company.",
    "c.txt": "If the company is acquired or merges, the landlord can terminate this lease.",
}
QUERY = "What follows a company takeover by another buyer?"


def found(folder, top=3):
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    with open_folder(folder) as room:
        by_words = [hit.file for hit in room.search_words(QUERY, top)]
        return by_words, [hit.file for hit in room.search(QUERY, top)]


def embed(texts):
    return [[float(QUERY in x or "acquired" in x) - float("picnic" in x) / 2] for x in texts]


def test_ranks_are_fused_and_a_text_is_embedded_once():
    seen, vectors = [], {}
    texts = ["picnic", "b", "c", "d", "acquired", "f"]
    reranker = Reranker(lambda batch: seen.extend(batch) or embed(batch))
    for _ in range(2):
        assert reranker.order(QUERY, texts, vectors) == [1, 4, 2, 0, 3, 5]
    assert seen.count("acquired") == 1


def test_a_search_reranks_more_hits_than_it_returns(tmp_path, monkeypatch):
    likeness = {QUERY: 1.0, TEXTS["c.txt"]: 0.5, TEXTS["a.txt"]: 0.0, TEXTS["b.txt"]: 1.0}
    reranker = Reranker(lambda texts: [[likeness.get(text, 0.0)] for text in texts])
    monkeypatch.setattr(reranking, "reranker", lambda: reranker)
    assert found(tmp_path, top=1) == (["a.txt"], ["b.txt"])
    with open_folder(tmp_path) as room:
        assert room.search("company", 1) == room.search_words("company", 1)


def test_a_model_that_cannot_be_had_is_tried_again_only_later(monkeypatch, caplog):
    failures = [OSError("No route")]

    def flaky(texts):
        if failures:
            raise failures.pop()
        return embed(texts)

    reranker, texts = Reranker(flaky), ["picnic", "acquired", "c"]
    assert [reranker.order(QUERY, texts, {}) for _ in range(2)] == [[0, 1, 2]] * 2
    assert caplog.text.count("by words alone") == 1
    monkeypatch.setattr(reranking, "RETRY_S", 0)
    assert reranker.order(QUERY, texts, {}) == [1, 0, 2]


def test_a_download_that_hangs_holds_no_search(monkeypatch, caplog):
    monkeypatch.setattr(reranking, "WAIT_S", 0.05)
    arrived = threading.Event()
    reranker = Reranker(lambda texts: arrived.wait() and embed(texts))
    assert reranker.order(QUERY, ["picnic", "acquired", "c"], {}) == [0, 1, 2]
    assert "has not loaded" in caplog.text
    arrived.set()


@pytest.mark.slow
def test_the_real_model_lifts_a_passage_in_other_words(tmp_path, monkeypatch):
    monkeypatch.delenv("SMYTHE_RERANK")
    monkeypatch.setattr(reranking, "WAIT_S", 200)
    by_words, fused = found(tmp_path)
    assert fused.index("c.txt") < by_words.index("c.txt")
