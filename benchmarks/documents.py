"""Measures reading, search and quote checking. Times are of the CPU, not of the clock."""

import argparse
import json
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from smythe_temporal.documents import Room, build_index, check, open_folder, read_path, reranking
from smythe_temporal.documents.readers import read_file
from smythe_temporal.documents.spec import Document, Hit

Search = Callable[..., list[Hit]]
QUESTIONS = {
    "Change Of Control": "What happens if a party undergoes a change of control, merger or sale?",
    "Anti-Assignment": "Does a party need consent to assign the agreement to someone else?",
    "Exclusivity": "Does either party have exclusive rights or an exclusive dealing commitment?",
    "Cap On Liability": "Is there a limit on a party's liability for damages after a breach?",
    "Governing Law": "Which state's or country's law governs the agreement?",
}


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


def _spaced(text: str) -> str:
    return " ".join(text.split())


def office_misses(data: Path) -> list[str]:
    misses = []
    for file in load(data, "office-expected.json"):
        document, *attachments = read_path(data / "office" / file["file"])
        text = _spaced(" ".join(each.text for each in [document, *attachments]))
        misses += [each for each in file.get("strings", []) if each not in text]
        by_ocr = any(section.ocr for section in document.sections)
        if bool(document.problems or by_ocr) != ("unreadable" in file):
            misses.append(f"{file['file']}: {document.problems}")
    return misses


def question_ranks(data: Path, search: Search) -> list[int | None]:
    """For each question, the rank of the first page that answers it."""
    ranks = []
    for fact in load(data, "activision-facts.json"):
        pages = {fact["page"], *fact["also_pages"]}
        hits = enumerate(search(fact["question"], top=50), start=1)
        ranks.append(next((rank for rank, hit in hits if hit.page in pages), None))
    return ranks


def clauses_found(data: Path, search: Search, queries: dict[str, str]) -> list[bool]:
    """Whether a search of a contract for a category puts a labelled span in the top 3."""
    return [
        any(span[:40] in hit.text or span[-40:] in hit.text for hit in hits for span in spans)
        for contract in load(data, "contracts-labels.json")
        for category, spans in contract["spans"].items()
        if spans and (hits := search(queries[category], top=3, file=contract["file"])) is not None
    ]


def copies(data: Path, count: int) -> Iterator[Document]:
    for copy in range(count):
        for path in sorted((data / "contracts").iterdir()):
            varied = path.read_bytes().replace(b"Agreement", b"Agreement%d" % copy)
            yield read_file(f"{copy}/{path.name}", varied)[0]


def report_scale(data: Path) -> None:
    for count in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            path, start = Path(folder, "room.sqlite"), time.process_time()
            build_index(copies(data, count), path)
            built = time.process_time()
            with Room(path) as room:
                room.search_words(
                    "Can either party terminate the agreement on a change of control?"
                )
            print(
                f"{60 * count} contracts: read and indexed in {built - start:.1f} s of CPU, "
                f"{path.stat().st_size / 1e6:.0f} MB; a search by words takes "
                f"{(time.process_time() - built) * 1000:.0f} ms; peak memory "
                f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
            )


def report_quotes(title: str, quotes: list[Quote], room: Room, others: Room) -> None:
    print(f"{title}: {sum(quote.verifies(room) for quote in quotes)} of {len(quotes)} verify")
    for change, false in falsified(quotes).items():
        print(f"  with {change}: {sum(each.verifies(room) for each in false)} of {len(false)}")
    wrong = [each.verifies(others) for each in miscredited(quotes, others)]
    print(f"  credited to a file that lacks them: {sum(wrong)} of {len(wrong)}")


def report_search(data: Path, filing: Room, contracts: Room) -> None:
    ways = {"words": Room.search_words}
    if reranking.reranker():
        ways["words and meaning"] = Room.search
    for title, search in ways.items():
        search(filing, "The first search loads the model.", 1)
        start = time.process_time()
        ranks = question_ranks(data, partial(search, filing))
        seconds = (time.process_time() - start) / len(ranks)
        found = sum(rank is not None and rank <= 5 for rank in ranks)
        print(f"Search by {title}, {seconds:.3f} s for each question about the filing")
        print(f"  a listed page in the top 5: {found} of {len(ranks)}; ranks {ranks}")
        for asked, queries in {"name": {x: x for x in QUESTIONS}, "question": QUESTIONS}.items():
            clauses = clauses_found(data, partial(search, contracts), queries)
            print(f"  clauses in the top 3, by {asked}: {sum(clauses)} of {len(clauses)}")


def reads_rightly(case: dict[str, Any], text: str, admitted: bool) -> bool:
    """Judged by the text alone, less Markdown's escapes. What it must hold may be spaced anyhow."""
    text = re.sub(r"\\(?=[^\w\s]|_)", "", text)
    return bool(case.get("or_problem") and admitted) or (
        all(_spaced(each) in _spaced(text) for each in case["must_contain"])
        and not any(each in text for each in case.get("must_not_contain", []))
    )


def report_converters(data: Path, peers: str) -> None:
    """Each runs in a process of its own, with no OCR. `misread` comes first, and warms it up."""
    cases = load(data, "misread.json")
    strings = [
        (x["file"], s) for x in load(data, "office-expected.json") for s in x.get("strings", [])
    ]
    pages = sum(document.pages or 0 for document in read_path(data / "activision"))
    script = Path(__file__).parent / "peers" / "convert.py"
    folders = [data / name for name in ("misread", "office", "activision")]
    for name, python in {
        "smythe-temporal": sys.executable,
        "markitdown": peers,
        "kreuzberg": peers,
    }.items():
        with tempfile.NamedTemporaryFile() as out:
            subprocess.run([python, script, name, out.name, *folders], check=True)
            version, misread, office, filing = json.load(out).values()
        wrong = [x["file"] for x in cases if not reads_rightly(x, *misread["texts"][x["file"]])]
        found = sum(string in _spaced(office["texts"][file][0]) for file, string in strings)
        print(
            f"{name} {version}\n"
            f"  10-K: {pages / filing['cpu_s']:.1f} pages a second, {filing['peak_mb']:.0f} MB\n"
            f"  office files: {office['cpu_s']:.2f} s, {office['peak_mb']:.0f} MB, "
            f"{found} of {len(strings)} strings\n"
            f"  misread: {len(cases) - len(wrong)} of {len(cases)} right; wrong: {' '.join(wrong)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public test data")
    parser.add_argument("--peers", metavar="PYTHON", help="one that has peers/converters.txt")
    arguments = parser.parse_args()
    data = arguments.data
    report_scale(data)
    if arguments.peers:
        report_converters(data, arguments.peers)
    print(f"Office files, strings or problems missed: {office_misses(data) or 'none'}")
    with open_folder(data / "activision") as filing, open_folder(data / "contracts") as contracts:
        report_search(data, filing, contracts)
        report_quotes("Filing quotes", filing_quotes(data), filing, contracts)
        report_quotes("Contract spans", contract_quotes(data), contracts, contracts)


if __name__ == "__main__":
    main()
