"""Ranks a search's first hits again by meaning, wherever the `embeddings` extra is installed.

Without the model, hits keep the order that their words gave them: a search never fails for it.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec

from smythe_temporal.memory.embeddings import FastEmbedProvider

HITS = 50
"""How many hits are ranked again."""
FUSION_K = 10
"""Reciprocal rank fusion's constant: the lower, the more a first place counts."""
FEWEST_WORDS = 4
"""A shorter query is a term, such as "change of control", which its words find as well."""
WAIT_S = 20
"""How long searches wait for the model to load, or for their turn at it."""
RETRY_S = 600
VECTORS_KEPT = 2000

Vector = Sequence[float]

log = logging.getLogger(__name__)


class Reranker:
    """Orders texts by their words' rank and their meaning's together. Threads may share one."""

    def __init__(self, embed: Callable[[list[str]], Sequence[Vector]]) -> None:
        self._embed = embed
        self._ready = False
        self._loader: threading.Thread | None = None
        self._loading_since = 0.0
        self._starting, self._turn = threading.Lock(), threading.Lock()

    def order(self, query: str, texts: Sequence[str], vectors: dict[str, Vector]) -> list[int]:
        """Returns the texts' positions, best first. `vectors` is the caller's cache of them."""
        by_words = list(range(len(texts)))
        if len(texts) < 2 or not self._is_ready():
            return by_words
        # One at a time, since each takes every core and some hundred megabytes.
        if not self._turn.acquire(timeout=WAIT_S):
            return by_words
        try:
            if len(vectors) > VECTORS_KEPT:
                vectors.clear()
            new = sorted(set(texts) - vectors.keys(), key=lambda text: (len(text), text))
            wanted, *found = self._embed([query, *new])
            vectors.update(zip(new, found, strict=True))
            likeness = [sum(map(float.__mul__, wanted, vectors[text])) for text in texts]
        finally:
            self._turn.release()
        by_meaning = sorted(by_words, key=lambda at: -likeness[at])
        scores = {
            at: 1 / (FUSION_K + at + 1) + 1 / (FUSION_K + rank + 1)
            for rank, at in enumerate(by_meaning)
        }
        return sorted(by_words, key=lambda at: -scores[at])

    def _is_ready(self) -> bool:
        with self._starting:
            now = time.monotonic()
            first = self._loader is None
            if self._loader is None or (
                not (self._ready or self._loader.is_alive()) and now > self._loading_since + RETRY_S
            ):
                self._loader = threading.Thread(target=self._load, daemon=True)
                self._loader.start()
                self._loading_since = now
        self._loader.join(self._loading_since + WAIT_S - now)
        if first and self._loader.is_alive():
            _warn(f"It has not loaded in {WAIT_S} s.")
        return self._ready

    def _load(self) -> None:
        try:
            self._embed(["A first call fetches the model."])
        except Exception as error:
            _warn(str(error))
        else:
            self._ready = True


def reranker() -> Reranker | None:
    """Returns this process's reranker, unless the extra is missing or SMYTHE_RERANK is off."""
    return None if os.environ.get("SMYTHE_RERANK", "").strip().lower() == "off" else _shared()


@cache
def _shared() -> Reranker | None:
    return Reranker(FastEmbedProvider().vectors) if find_spec("fastembed") else None


def _warn(cause: str) -> None:
    log.warning(
        "Search ranks by words alone until its model loads; SMYTHE_RERANK=off stops trying. %s",
        cause,
    )
