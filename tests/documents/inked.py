"""Pages whose cited words are printed in blue, so that a highlight is judged by its pixels."""

from io import BytesIO

import pypdfium2 as pdfium
from fpdf import FPDF
from PIL import Image, ImageChops, ImageDraw

CLAUSE = "the tenant may end this lease on a change of control"
FILLER = "The landlord shall keep the roof and the walls in good repair."


def write(draft, left, top, text):
    """What stands between asterisks is blue."""
    for row, line in enumerate(text.splitlines()):
        at = left
        for number, words in enumerate(line.split("*")):
            draft.set_text_color(0, 0, 255 * (number % 2))
            draft.text(at, top + 8 * row, words)
            at += draft.get_string_width(words)


def draft_of(*pages):
    """A page is its text, or a pair of columns."""
    draft = FPDF()
    draft.set_font("helvetica", size=12)
    for page in pages:
        draft.add_page()
        for column, text in enumerate([page] if isinstance(page, str) else page):
            write(draft, 20 + 95 * column, 40, text)
    return draft


def inked(*pages):
    return bytes(draft_of(*pages).output())


def altered(data, rotation=0, crop=None):
    page = (pdf := pdfium.PdfDocument(data))[0]
    page.set_rotation(rotation)
    if crop:
        page.set_cropbox(*crop)
    pdf.save(file := BytesIO())
    return file.getvalue()


def photographed(data):
    return pdfium.PdfDocument(data)[0].render(3, crop=(0, 500, 0, 0)).to_pil().convert("RGB")


def saved(image, kind, **options):
    image.save(file := BytesIO(), kind, **options)
    return file.getvalue()


def assert_marks_the_blue(picture, areas):
    """All of the blue ink is in the areas, and none of the black."""
    red, _, blue = Image.open(BytesIO(picture)).convert("RGB").split()
    cited = ImageChops.subtract(blue, red).point(lambda shade: 255 * (shade > 100))
    other = blue.point(lambda shade: 255 * (shade < 70))
    pen = ImageDraw.Draw(marked := Image.new("L", red.size))
    for area in areas:
        pen.rectangle(area, fill=255)

    def pixels(ink, within=None):
        return (ImageChops.multiply(ink, within) if within else ink).histogram()[255]

    assert pixels(cited) > 100
    assert pixels(cited, marked) > 0.99 * pixels(cited)
    assert pixels(other, marked) < 0.01 * pixels(cited)
