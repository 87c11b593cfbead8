"""The share of evidence turns among ten recalled entries.

python benchmarks/recall.py CONVERSATIONS_FOLDER [--embeddings] [--cache FILE]

A conversation is a JSON file with `turns` (id, at, text) and `questions` (question, evidence).
"""

import argparse
import asyncio
import json
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from smythe_temporal.memory.api import Memory
from smythe_temporal.memory.embeddings import EmbeddingProvider, FastEmbedProvider

RECALLED = 10


class Cached:
    """Embeds each text once, across runs."""

    def __init__(self, provider: EmbeddingProvider, file: Path | None) -> None:
        self.name, self._provider, self._file = provider.name, provider, file
        self._known = json.loads(file.read_text()) if file and file.exists() else {}

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        if new := [text for text in texts if text not in self._known]:
            self._known.update(zip(new, await self._provider.embed(new), strict=True))
        return [self._known[text] for text in texts]

    def save(self) -> None:
        if self._file:
            self._file.write_text(json.dumps(self._known))


def conversations(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(file.read_bytes()) for file in sorted(folder.glob("*.json"))]


async def shares(
    conversation: dict[str, Any], embeddings: EmbeddingProvider | None
) -> dict[bool, list[float]]:
    """For each question, without spreading activation and with it."""
    memory = Memory.in_memory(embeddings)
    turns = {
        await memory.remember(turn["text"], at=turn["at"]): turn["id"]
        for turn in conversation["turns"]
    }

    async def share(question: dict[str, Any], spreading: bool) -> float:
        found = await memory.recall(
            question["question"], limit=RECALLED, spreading_activation=spreading
        )
        evidence = set(question["evidence"])
        return len(evidence & {turns[entry.id] for entry in found}) / len(evidence)

    questions = [each for each in conversation["questions"] if each["evidence"]]
    return {on: [await share(each, on) for each in questions] for on in (False, True)}


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embeddings", action="store_true", help="with all-MiniLM-L6-v2")
    parser.add_argument("--cache", type=Path, help="a file to keep the vectors in")
    options = parser.parse_args()
    embeddings = Cached(FastEmbedProvider(), options.cache) if options.embeddings else None
    found = {each["name"]: await shares(each, embeddings) for each in conversations(options.folder)}
    if not found:
        parser.error(f"{options.folder} holds no conversation.")
    found["all"] = {on: [x for each in found.values() for x in each[on]] for on in (False, True)}
    print(f"{'':12} questions  no spreading  recall")
    for name, each in found.items():
        print(f"{name:12} {len(each[True]):9} {mean(each[False]):13.3f} {mean(each[True]):7.3f}")
    if embeddings:
        embeddings.save()


if __name__ == "__main__":
    asyncio.run(main())
