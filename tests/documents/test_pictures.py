"""A highlight is on the cited words, and on no others."""

import pytest
from PIL import Image

from smythe_temporal.documents import Room, build_index, read_path
from smythe_temporal.documents.pictures.drawing import draw_pages
from smythe_temporal.documents.pictures.placing import Glyph, Placer
from smythe_temporal.documents.pictures.spec import Area, pages_to_draw
from smythe_temporal.documents.spec import Section
from tests.documents.files import room_of
from tests.documents.inked import (
    CLAUSE,
    FILLER,
    altered,
    assert_marks_the_blue,
    draft_of,
    inked,
    photographed,
    saved,
    write,
)

PAGE = f"{FILLER}\nIf it wishes, *{CLAUSE[:29]}*\n*{CLAUSE[30:]}* at once.\n{FILLER}"


def drawn(room, data, quote, page=1):
    name = room.files()[0].name
    spans = room.spans(name, quote, room.locate(name, quote, page))
    return draw_pages(data, pages_to_draw(room.document(name), page, spans))


def check(room, data, quote, page=1):
    pages = drawn(room, data, quote, page)
    for each in pages:
        assert_marks_the_blue(each.picture.data, each.highlights[0].areas)
    return pages


@pytest.fixture
def typed(tmp_path):
    return lambda data, *quote: check(room_of(tmp_path, {"a.pdf": data}), data, *quote)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_on_a_page_that_is_rotated_and_cropped(typed, rotation):
    [page] = typed(altered(inked(PAGE), rotation, crop=(30, 600, 480, 800)), CLAUSE)
    assert page.picture.width > page.picture.height  # it is turned to be read
    assert len(page.highlights[0].areas) == 2


def test_text_that_runs_up_the_margin(typed):
    draft = draft_of("\n".join([FILLER] * 5))
    with draft.rotation(90, 190, 200):
        write(draft, 190, 200, f"Note: *{CLAUSE}* at once")
    typed(bytes(draft.output()), CLAUSE)


def test_over_two_columns(typed):
    left = "The rent is due in advance.\nRepairs are shared and\n*the tenant may end this*"
    right = "*lease on a change of control* if it\ngives notice to the landlord in time\nby post."
    typed(inked((left, right)), CLAUSE)


def test_over_two_pages_but_not_on_their_running_lines(typed):
    bodies = [f"{FILLER}\nSo *the tenant may end this*", "*lease on a change of control* at once."]
    pages = [f"Fictional lease\n{x}\nPage {n}" for n, x in enumerate([*bodies, "The end."], 1)]
    assert len(typed(inked(*pages), CLAUSE)) == 2


def test_words_that_occur_twice_are_marked_where_they_verified(typed):
    data = inked(f"Elsewhere {CLAUSE}.", f"It is not {CLAUSE}.\nBut *{CLAUSE}*.\nAgain {CLAUSE}.")
    [page] = typed(data, CLAUSE, 2)
    assert page.highlights[0].is_repeated


def test_a_figure_is_not_found_inside_another(typed):
    typed(inked("The cap is $1,250,000 and the fee is *250,000* a year."), "250,000")


@pytest.mark.parametrize("label", [False, True])
def test_struck_words_are_marked_only_if_they_are_quoted(typed, label):
    draft = draft_of(
        "Pay it *within* *thirty* *45 days* or so".replace(
            "*thirty*", "*thirty*" if label else "thirty"
        )
    )
    start = 20 + draft.get_string_width("Pay it within ")
    draft.set_draw_color(0, 0, 255 * label)
    draft.line(start, 38.8, start + draft.get_string_width("thirty"), 38.8)
    typed(bytes(draft.output()), f"within {'[struck: thirty] ' * label}45 days")


def test_words_that_are_cropped_away_are_not_placed(tmp_path):
    data = altered(inked(f"{CLAUSE}\n\n\n\n{FILLER}"), crop=(0, 0, 595, 680))
    [page] = drawn(room_of(tmp_path, {"a.pdf": data}), data, f"[hidden: {CLAUSE}]")
    assert page.highlights[0].areas == []


def test_a_damaged_page_is_none(tmp_path):
    document = room_of(tmp_path, {"a.pdf": inked(PAGE)}).document("a.pdf")
    assert draw_pages(b"%PDF-1.4", pages_to_draw(document, 1, [])) == [None]


@pytest.mark.parametrize(
    ("read", "printed", "marked"),
    [
        ("Rent: [ten pounds a year]. Tax: nil.", "Tax: nil. Rent: ten pounds a year.", 3),
        (
            "Rent is ten pounds. The tax is [ten pounds].",
            "The tax is ten pounds. Rent is ten pounds.",
            3,
        ),
        ("Rent: [ten pounds a year].", "Tax: ten pounds a year; Fee: ten pounds a year;", None),
        ("Rent: [10].", "Tax: 2100.", None),
    ],
)
def test_text_that_was_read_otherwise_is_placed_only_beyond_doubt(read, printed, marked):
    glyphs = [Glyph(x, Area(10 * n, 0, 10 * n + 9, 5)) for n, x in enumerate(printed.split())]
    section = Section(text=read.replace("[", "").replace("]", ""))
    areas = Placer(section, glyphs).highlight([(read.index("["), read.index("]") - 1)]).areas
    assert (areas[0].left / 10 if areas else None) == marked


def test_a_field_is_marked_only_if_all_of_it_is_quoted():
    glyphs = [Glyph("Cap:", Area(0, 0, 9, 5)), Glyph("ten or more", field := Area(20, 0, 90, 5))]
    placer = Placer(Section(text="Cap: ten or more"), glyphs)
    assert [placer.highlight([(5, end)]).areas for end in (16, 8)] == [[field], []]


def sideways_jpeg(image):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    return saved(image.rotate(90, expand=True), "JPEG", exif=exif, quality=95)


SCANS = {
    "skewed.png": lambda image: saved(image.rotate(1, Image.BICUBIC, fillcolor="white"), "PNG"),
    "fed-sideways.tif": lambda image: saved(image.rotate(90, expand=True), "TIFF"),
    "photo.jpg": sideways_jpeg,
    "upside-down.pdf": lambda image: altered(
        saved(image, "PDF", resolution=216, quality=95), 180, crop=(30, 100, 500, 300)
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SCANS)
def test_on_a_scan(tmp_path, monkeypatch, name):
    monkeypatch.delenv("SMYTHE_OCR")
    page = f"It is not {CLAUSE}.\n{PAGE}"
    (file := tmp_path / name).write_bytes(data := SCANS[name](photographed(inked(page))))
    build_index(read_path(file), tmp_path / "room.sqlite")
    monkeypatch.setenv("SMYTHE_OCR", "off")  # what the run read is enough
    [page] = check(Room(tmp_path / "room.sqlite"), data, CLAUSE)
    assert page.picture.width > page.picture.height
