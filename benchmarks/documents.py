"""Measures reading, search and quote checking: python benchmarks/documents.py DATA_FOLDER"""

import json
import random
import re
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from smythe_temporal.documents import Room, build_index, check, open_folder, read_document
from smythe_temporal.documents.spec import Document


class Quote(NamedTuple):
    file: str
    text: str
    page: int | None = None

    def verifies(self, room: Room) -> bool:
        page = f" p.{self.page}" if self.page else ""
        checks = check(f'[{self.file}{page}: "{self.text}"]', room)
        return [(each.verified, each.quote) for each in checks] == [(True, self.text)]


def load(data: Path, name: str) -> list[dict[str, Any]]:
    return list(json.loads((data / name).read_text(encoding="utf-8")))


def filing_quotes(data: Path) -> list[Quote]:
    facts = load(data, "activision-facts.json")
    return [Quote(fact["file"], fact["quote"], fact["page"]) for fact in facts]


def contract_quotes(data: Path) -> list[Quote]:
    return [
        Quote(contract["file"], span)
        for contract in load(data, "contracts-labels.json")
        for spans in contract["spans"].values()
        for span in spans
    ]


def changed(quotes: list[Quote], pattern: str, replacement: str) -> Iterator[Quote]:
    """Each quote that the pattern fits, with one match, picked at random, replaced."""
    pick = random.Random(0)
    for quote in quotes:
        if matches := list(re.finditer(pattern, quote.text)):
            at = pick.choice(matches)
            new = str((int(at[0]) + 1) % 10) if replacement == "next" else replacement
            yield quote._replace(text=quote.text[: at.start()] + new + quote.text[at.end() :])


def falsified(quotes: list[Quote]) -> dict[str, list[Quote]]:
    return {
        "a digit changed": list(changed(quotes, r"\d", "next")),
        "a word changed": list(changed(quotes, r"[A-Za-z]{3,}", "seldom")),
        "a word dropped": list(changed(quotes, r"(?<=\w )[A-Za-z]+ (?=\w)", "")),
    }


def miscredited(quotes: list[Quote], room: Room) -> Iterator[Quote]:
    """Each quote credited to the next file that lacks it: contracts share boilerplate."""
    letters = {file.name: _letters(room.document(file.name).text) for file in room.files()}
    names = list(letters)
    for quote in quotes:
        at = names.index(quote.file) if quote.file in letters else 0
        wanted = _letters(quote.text)
        other = next(name for name in names[at:] + names[:at] if wanted not in letters[name])
        yield Quote(other, quote.text)


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text.lower())


def office_misses(data: Path) -> list[str]:
    misses = []
    for file in load(data, "office-expected.json"):
        document = read_document(file["file"], (data / "office" / file["file"]).read_bytes())
        text = " ".join(document.text.split())
        misses += [each for each in file.get("strings", []) if each not in text]
        if bool(document.problems) != ("unreadable" in file):
            misses.append(f"{file['file']}: {document.problems}")
    return misses


def question_ranks(data: Path, room: Room) -> list[int | None]:
    """For each question, the rank of the first page that answers it."""
    ranks = []
    for fact in load(data, "activision-facts.json"):
        pages = {fact["page"], *fact["also_pages"]}
        hits = enumerate(room.search(fact["question"], top=50), start=1)
        ranks.append(next((rank for rank, hit in hits if hit.page in pages), None))
    return ranks


def clauses_found(data: Path, room: Room) -> list[bool]:
    """Whether a search of a contract for a category's name puts a labelled span in the top 3."""
    return [
        any(span[:40] in hit.text or span[-40:] in hit.text for hit in hits for span in spans)
        for contract in load(data, "contracts-labels.json")
        for category, spans in contract["spans"].items()
        if spans and (hits := room.search(category, top=3, file=contract["file"])) is not None
    ]


def copies(data: Path, count: int) -> Iterator[Document]:
    for copy in range(count):
        for path in sorted((data / "contracts").iterdir()):
            varied = path.read_bytes().replace(b"Agreement", b"Agreement%d" % copy)
            yield read_document(f"{copy}/{path.name}", varied)


def report_scale(data: Path) -> None:
    for count in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            path, start = Path(folder, "room.sqlite"), time.process_time()
            build_index(copies(data, count), path)
            built = time.process_time()
            with Room(path) as room:
                room.search("Can either party terminate the agreement on a change of control?")
            print(
                f"{60 * count} contracts: read and indexed in {built - start:.1f} s of CPU, "
                f"{path.stat().st_size / 1e6:.0f} MB; a search takes "
                f"{(time.process_time() - built) * 1000:.0f} ms; peak memory "
                f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
            )


def report_quotes(title: str, quotes: list[Quote], room: Room, others: Room) -> None:
    print(f"{title}: {sum(quote.verifies(room) for quote in quotes)} of {len(quotes)} verify")
    for change, false in falsified(quotes).items():
        print(f"  with {change}: {sum(each.verifies(room) for each in false)} of {len(false)}")
    wrong = [each.verifies(others) for each in miscredited(quotes, others)]
    print(f"  credited to a file that lacks them: {sum(wrong)} of {len(wrong)}")


def main(data: Path) -> None:
    report_scale(data)
    print(f"Office files, strings or problems missed: {office_misses(data) or 'none'}")
    with open_folder(data / "activision") as filing, open_folder(data / "contracts") as contracts:
        ranks, clauses = question_ranks(data, filing), clauses_found(data, contracts)
        found = sum(rank is not None and rank <= 5 for rank in ranks)
        print(f"Questions with a listed page in the top 5: {found} of {len(ranks)}; ranks {ranks}")
        print(f"Clauses in the top 3 for their category's name: {sum(clauses)} of {len(clauses)}")
        report_quotes("Filing quotes", filing_quotes(data), filing, contracts)
        report_quotes("Contract spans", contract_quotes(data), contracts, contracts)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
