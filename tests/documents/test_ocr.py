"""Real Tesseract, behind a script that counts its calls outside the product."""

import os
import re
import shutil
from io import BytesIO

import pytest
from fpdf import FPDF
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from smythe_temporal import BadInput
from smythe_temporal.documents import read_path
from smythe_temporal.documents.ocr import tesseract
from smythe_temporal.documents.ocr.pages import completed
from smythe_temporal.documents.ocr.spec import PAGES_PER_STEP, ScannedPage
from smythe_temporal.documents.readers import read_file
from smythe_temporal.documents.spec import Section
from smythe_temporal.storage.programs import NotInstalled
from tests.documents.files import pdf
from tests.support.graphs import finish, graph, node, until

RENT = "The tenant shall pay rent of $48,000 a year."


def page(*lines):
    image = Image.new("L", (1700, 120 + 60 * len(lines)), "white")
    for row, line in enumerate(lines):
        for column, text in enumerate(line.split("|")):
            at = (60 + 400 * column, 60 + 60 * row)
            ImageDraw.Draw(image).text(at, text, font=ImageFont.load_default(36))
    return image


def saved(pages, kind, **options):
    more = {"save_all": True, "append_images": pages[1:]} if pages[1:] else {}
    pages[0].save(file := BytesIO(), kind, **more, **options)
    return file.getvalue()


def scan(*texts):
    return saved([page(text) for text in texts], "PDF", resolution=300)


@pytest.fixture
def room(tmp_path):
    (tmp_path / "room").mkdir()
    return tmp_path / "room"


@pytest.fixture
def ocr(tmp_path, monkeypatch):
    """Turns OCR on, and gives the number of times that Tesseract has been given a page."""
    monkeypatch.delenv("SMYTHE_OCR")
    script, log = tmp_path / "bin/tesseract", tmp_path / "pages.log"
    script.parent.mkdir()
    count = f'[ "$1" = stdin ] && echo >> "{log}"'
    script.write_text(f'#!/bin/sh\n{count}\nexec "{tesseract.find().command}" "$@"\n')
    script.chmod(0o755)
    log.touch()
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")
    return lambda: len(log.read_text())


def read(room, name, data):
    (room / name).write_bytes(data)
    [document] = read_path(room / name)
    return document


async def test_a_run_reads_a_scan_marks_its_quotes_and_reuses_it(swarm, sim, ocr, room, run_id):
    (room / "lease.pdf").write_bytes(scan(RENT))
    cited = '[lease.pdf p.1: "rent of $48,000 a year"]'
    work = graph(node("a", sim={"say": cited}, cite=True), node("b", ["a"], sim={"say": cited}))
    state = await finish(swarm, work, docs=room, id=run_id)
    assert (state.output, state.gaps, ocr()) == (f"{cited} [OCR]", [], 1)
    assert sim.of("b")[0].prompt.count(" [OCR]") == 1
    (room / "added.txt").write_text("A new file changes the batch.")
    state = await finish(swarm, work, docs=room, reuse=run_id)
    assert (state.output, ocr()) == (f"{cited} [OCR]", 1)


def test_without_ocr_a_scan_is_a_gap_that_says_how_to_read_it(room, monkeypatch):
    [problem] = read(room, "a.pdf", scan(RENT, RENT)).problems
    assert (problem.kind, problem.place) == ("scanned", "pp.1-2") and "SMYTHE_OCR" in problem.reason

    def offline(*_):
        tries.append(1)
        raise NotInstalled("No network.")

    tries = []
    monkeypatch.delenv("SMYTHE_OCR")
    monkeypatch.setattr(tesseract, "program", offline)
    monkeypatch.setattr(tesseract, "_failed_at", {})
    [problem] = read(room, "a.pdf", scan(RENT, RENT)).problems
    assert "No network. Put the `tesseract` command on PATH" in problem.reason and len(tries) == 1


def test_a_photograph_is_a_gap_only_where_it_is_the_page():
    prose = "\n".join(["The tenant shall keep the roof in good repair."] * 20)
    document, _ = read_file("a.pdf", pdf(prose, "", scanned=(1, 2)))
    nothing = ScannedPage(problem="Nothing.", is_picture=True)
    done = completed(document, [nothing, nothing])
    assert (done.text, [each.place for each in done.problems]) == (prose, ["p.2"])


def test_running_lines_are_found_across_typed_and_scanned_pages():
    document, _ = read_file("a.pdf", pdf("Lease\nThe rent", "", scanned=(2,)))
    section = Section(text="Lease\nis due.", page=2, place="p.2", ocr=True)
    done = completed(document, [ScannedPage(section=section)])
    assert [(each.header, each.ocr) for each in done.sections] == [(6, False), (6, True)]


def sideways_photo():
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved([page(RENT).rotate(90, expand=True)], "JPEG", exif=exif)


def ink_on_nothing():
    ink = Image.new("RGBA", page(RENT).size)
    ink.putalpha(page(RENT).point(lambda shade: 255 - shade))
    return saved([ink], "PNG")


PICTURES = {
    "photo.jpeg": sideways_photo,
    "clear.png": ink_on_nothing,
    "deep.png": lambda: saved(
        [page(RENT).convert("I").point(lambda x: x * 257).convert("I;16")], "PNG"
    ),
    "print.jpg": lambda: saved([page(RENT).convert("CMYK")], "JPEG"),
    "fax.tif": lambda: saved([page(RENT).convert("1", dither=0)], "TIFF", compression="group4"),
    "blank-back.tiff": lambda: saved([page(RENT), page("")], "TIFF"),
    **{
        f"turned-{angle}.png": lambda angle=angle: saved(
            [page(RENT).rotate(angle, expand=True)], "PNG"
        )
        for angle in (90, 180, 270)
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PICTURES)
def test_pictures_are_read_as_people_save_them(ocr, room, name):
    document = read(room, name, PICTURES[name]())
    assert (document.text, document.problems) == (RENT, [])


@pytest.mark.slow
def test_a_scan_keeps_its_typed_legend_once_and_its_empty_cells(ocr, room):
    draft = FPDF()
    draft.add_page()
    draft.set_font("helvetica", size=10)
    rows = ["Item|2022|2023", "Sales|900|950", "Grants||250", "Fines|120|", "Total|1,020|1,200"]
    draft.image(page(*rows, *[""] * 15).rotate(0.7, Image.BICUBIC, fillcolor=255), w=190)
    draft.text(10, 8, "Strictly confidential")
    lines = read(room, "a.pdf", bytes(draft.output())).text.splitlines()
    assert lines == ["Strictly confidential", *(r.rstrip("|").replace("|", " | ") for r in rows)]


@pytest.mark.slow
def test_an_illegible_page_is_a_gap(ocr, room):
    blurred = page(*[RENT] * 5).filter(ImageFilter.GaussianBlur(7))
    document = read(room, "a.png", saved([blurred], "PNG"))
    assert document.text == "" and "better scan" in document.problems[0].reason


@pytest.mark.slow
def test_the_language_can_be_set(ocr, room, monkeypatch):
    monkeypatch.setenv("SMYTHE_OCR", "rus")  # which cannot spell the page
    assert "tenant" not in read(room, "a.pdf", scan(RENT)).text
    monkeypatch.setenv("SMYTHE_OCR", "english")
    with pytest.raises(BadInput, match=r"'english'.* eng,"):
        read(room, "a.pdf", scan(RENT))


@pytest.mark.slow
async def test_scans_in_an_archive_keep_their_order(swarm, ocr, room, every_way):
    for name, pages in {"a.pdf": range(11, 17), "b.pdf": range(21, 24)}.items():
        (room / name).write_bytes(scan(*(f"The fee is {each} dollars." for each in pages)))
    cited = '[a.pdf p.6: "fee is 16 dollars"] [OCR] [b.pdf p.3: "fee is 23 dollars"] [OCR]'
    zipped = shutil.make_archive(room, "zip", room)
    state = await finish(swarm, graph(node("a", sim={"say": cited})), docs=zipped)
    assert (state.output, ocr()) == (cited, 9)


@pytest.mark.slow
def test_a_crash_repeats_no_finished_page_and_progress_is_shown(ocr, app, room):
    del app.env["SMYTHE_OCR"]
    (room / "a.pdf").write_bytes(scan(*(f"The fee is {each} dollars." for each in range(20, 44))))
    cited = '[a.pdf p.24: "fee is 43 dollars"]'
    work = app.graph([node("a", sim={"say": cited})])
    run = app.start("run", work, "--docs", "room", "--id", "r", "--concurrency", 1)
    until(lambda: ocr() >= 14)
    app.crash()
    assert re.search(r"OCR: \d+ of 24 pages", run.log())
    assert app.json("resume", "r")["output"] == f"{cited} [OCR]"
    assert ocr() <= 24 + PAGES_PER_STEP
