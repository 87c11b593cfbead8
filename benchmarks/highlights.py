"""Measures how many quotes get a highlight on their own words.

The judge knows nothing of how they were placed. It blanks all of the picture but the highlight,
has Tesseract read what is left, and compares that with the quote.
"""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from io import BytesIO
from pathlib import Path

import pypdfium2 as pdfium
from PIL import Image

from smythe_temporal.documents import Room, open_folder
from smythe_temporal.documents.ocr import tesseract
from smythe_temporal.documents.pictures.drawing import draw_pages
from smythe_temporal.documents.pictures.spec import DrawnPage, pages_to_draw

ALIKE = 0.95
"""The judge misreads too. Whatever it reads less alike than this is printed, to be looked at."""
SCANNED_PAGES = (5, 42, 47, 75)

Quote = tuple[str, int]


def letters(text: str) -> str:
    return re.sub(r"[\W_]", "", re.sub(r"\[(?:unclear|struck): ", "", text)).lower()


def read_highlights(drawn: list[DrawnPage]) -> list[str]:
    """Each page has one quote. Its areas are set one under another, in order."""
    sheets = []
    for page in drawn:
        picture = Image.open(BytesIO(page.picture.data)).convert("L")
        cuts = [picture.crop(area) for area in page.highlights[0].areas]
        sheet = Image.new("L", (picture.width + 40, sum(x.height + 8 for x in cuts) + 40), 255)
        for at, cut in enumerate(cuts):
            sheet.paste(cut, (20, 20 + sum(x.height + 8 for x in cuts[:at])))
        sheets.append(sheet.resize((sheet.width * 2, sheet.height * 2), Image.Resampling.LANCZOS))
    sheets[0].save(file := BytesIO(), "TIFF", save_all=True, append_images=sheets[1:])
    command = [tesseract.find().command, "stdin", "stdout", "--psm", "6"]
    env = {**os.environ, "OMP_THREAD_LIMIT": "1"}
    done = subprocess.run(command, input=file.getvalue(), capture_output=True, check=True, env=env)
    return done.stdout.decode().split("\f")


def random_quotes(room: Room, name: str, pages: int, each: int) -> Iterator[Quote]:
    """Runs of 4 to 30 words from anywhere on a page, tables included, that verify."""
    chance = random.Random(0)
    sections = room.document(name).sections
    for section in chance.sample(sections, min(pages, len(sections))):
        words = section.text.split()
        for _ in range(each):
            start = chance.randrange(max(len(words) - 4, 1))
            quote = " ".join(words[start : start + chance.randint(4, 30)])
            if room.locate(name, quote, section.page):
                yield quote, section.page or 1


def measure(title: str, room: Room, quotes: dict[Path, list[Quote]]) -> None:
    tally, sizes, seconds = Counter[str](), [], 0.0
    placed: dict[tuple[str, int, str], list[DrawnPage]] = defaultdict(list)
    for file in quotes:
        for quote, number in dict.fromkeys(quotes[file]):
            spans = room.spans(file.name, quote, room.locate(file.name, quote, number))
            pages = pages_to_draw(room.document(file.name), number, spans)
            began = time.process_time()
            drawn = draw_pages(file.read_bytes(), pages)
            seconds += time.process_time() - began
            sizes += [len(each.picture.data) for each in drawn if each]
            if all(each and each.highlights[0].areas for each in drawn):
                placed[file.name, number, quote] = drawn
            else:
                tally["not placed"] += 1
                print(f"  not placed: {file.name} p.{number} {quote!r}")
    read = iter(read_highlights([page for pages in placed.values() for page in pages]))
    for (name, number, quote), pages in placed.items():
        seen = " ".join(" ".join(next(read) for _ in pages).split())
        alike = SequenceMatcher(None, letters(quote), letters(seen), autojunk=False).ratio()
        verdict = "the same" if alike == 1 else "nearly" if alike >= ALIKE else "otherwise"
        tally[f"read {verdict}"] += 1
        if alike < 1:
            print(f"  {verdict}: {name} p.{number}\n    {quote!r}\n    {seen!r}")
    cost = f"{seconds / len(sizes):.2f} s and {sum(sizes) / len(sizes) / 1000:.0f} kB a page"
    print(f"{title}: {tally.total()} quotes, {dict(tally)}, {cost}", flush=True)


def scan(file: Path, copy: Path) -> None:
    """At 200 dpi, and a little askew."""
    pdf = pdfium.PdfDocument(file)
    pages = [pdf[number - 1].render(200 / 72, grayscale=True).to_pil() for number in SCANNED_PAGES]
    pages = [each.rotate(0.7, Image.Resampling.BICUBIC, fillcolor=255) for each in pages]
    pages[0].save(copy, save_all=True, append_images=pages[1:], resolution=200)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    facts = json.loads((data / "activision-facts.json").read_text(encoding="utf-8"))
    filing = data / "activision" / facts[0]["file"]
    with open_folder(filing.parent) as room:
        measure("The filing's facts", room, {filing: [(x["quote"], x["page"]) for x in facts]})
        measure("The filing", room, {filing: [*random_quotes(room, filing.name, 100, 1)]})
    with tempfile.TemporaryDirectory() as folder:
        scan(filing, Path(folder, "scanned filing.pdf"))
        scans = ["scanned filing.pdf", "loremipsum-flat.pdf"]
        for file in [data / "office" / scans[1], *data.glob("misread/*.pdf")]:
            Path(folder, file.name).write_bytes(file.read_bytes())
        with open_folder(folder) as room:
            odd = [x.name for x in room.files() if x.chars and x.name not in scans]
            for title, names, each in (("Scans", scans, 8), ("Awkward PDFs", odd, 2)):
                quotes = {Path(folder, x): [*random_quotes(room, x, 4, each)] for x in names}
                measure(title, room, quotes)


if __name__ == "__main__":
    main()
