import random
from io import BytesIO

import pytest
from PIL import Image

from smythe_temporal.documents.readers import read_file
from tests.documents.files import pdf, pdf_draft, picture

FONTS = (
    "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>/M 6 0 R>>"
)
PICTURE = "q 600 0 0 800 0 0 cm BI /W 2 /H 1 /BPC 8 /CS /G /I true /F /AHx ID 00FF> EI Q"
STRIPES = PICTURE.replace("/W 2", "/W 300").replace("00FF", "00FF" * 150)


def one_page(content, *annotations, page="", catalog="", mapped="<41> <0041>"):
    numbers = " ".join(f"{10 + at} 0 R" for at in range(len(annotations)))
    cmap = f"begincmap {mapped.count('<') // 2} beginbfchar {mapped} endbfchar endcmap"
    return f"""%PDF-1.7
    1 0 obj <</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[{numbers}]>>{catalog}>> endobj
    2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
    3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Annots[{numbers}]
    /Resources<<{FONTS}/Properties<</L 5 0 R>>/ExtGState<</Clear<</ca 0>>>>>>{page}>> endobj
    4 0 obj <</Length {len(content)}>> stream\n{content}\nendstream endobj
    5 0 obj <</Type/OCG/Name(Draft)>> endobj
    6 0 obj <</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 7 0 R>> endobj
    7 0 obj <</Length {len(cmap)}>> stream\n{cmap}\nendstream endobj
    {" ".join(f"{10 + at} 0 obj <<{each}>> endobj" for at, each in enumerate(annotations))}
    trailer <</Root 1 0 R>>""".encode()


def at(x, y, text, setup="", size=10):
    return f"q BT /F {size} Tf {setup} {x} {y} Td ({text}) Tj ET Q "


def read(*arguments, **options):
    return read_file("a.pdf", one_page(*arguments, **options))[0]


def field(x, y, entries):
    return f"/Subtype/Widget/F 4/T(f{x}{y})/Rect[{x} {y - 3} {x + 12} {y + 9}]/DA(/F 9 Tf){entries}"


@pytest.mark.parametrize(
    ("shown", "text"),
    [
        ("(Fee $410) Tj /F 6 Tf 4 Ts (2) Tj /F 10 Tf 0 Ts (, net) Tj", "Fee $410², net"),
        ("(Fee $410) Tj 4 Ts (2) Tj 0 Ts ( net) Tj", "Fee $410² net"),
        ("(Rent) Tj /F 6 Tf 4 Ts (a) Tj /F 10 Tf 0 Ts ( is due) Tj", "Rent[^a] is due"),
        ("/F 6 Tf 4 Ts (1) Tj /F 10 Tf 0 Ts (5 units) Tj", "¹5 units"),
        ("(Of CO) Tj /F 6 Tf -2 Ts (2) Tj /F 10 Tf 0 Ts (e 50 tonnes) Tj", "Of CO2e 50 tonnes"),
        ("(Fee ) Tj /F 7 Tf (410) Tj /F 10 Tf ( net) Tj", "Fee 410 net"),
    ],
)
def test_raised_text_does_not_fuse_with_its_neighbour(shown, text):
    assert read(f"BT /F 10 Tf 50 700 Td {shown} ET").text == text


@pytest.mark.parametrize(
    ("drawn", "annotations", "text"),
    [
        ("0.5 w 80 703 m 91 703 l S", [], "Due in [struck: 30]45 days"),
        ("80 703 11 0.6 re f", [], "Due in [struck: 30]45 days"),
        ("", ["/Subtype/StrikeOut/Rect[80 698 91 709]"], "Due in [struck: 30]45 days"),
        ("50 703 80 0.6 re f", [], "[struck: Due in 3045 days]"),
        ("80 698.5 11 0.6 re f", [], "Due in 3045 days"),
        ("0 703 600 0.6 re f", [], "Due in 3045 days"),
    ],
)
def test_a_line_through_text_strikes_it_but_not_one_under_or_past_it(drawn, annotations, text):
    assert (
        read(at(50, 700, "Due in ") + at(80, 700, "3045 days") + drawn, *annotations).text == text
    )


@pytest.mark.parametrize(
    "hidden",
    [
        at(50, 600, "No debt", "3 Tr"),
        at(50, 600, "No debt", "1 g"),
        at(50, 600, "No debt", "/Clear gs"),
        at(50, 600, "No debt", size=0.5),
        at(700, 600, "No debt"),
        at(50, 600, "No debt") + "1 g 40 590 100 30 re f",
        "40 590 100 30 re f " + at(50, 600, "No debt"),
        f"/OC /L BDC {at(50, 600, 'No debt')} EMC",
    ],
    ids=["inkless", "white", "clear", "tiny", "outside", "covered", "blacked", "layer"],
)
def test_text_that_cannot_be_seen_is_labelled(hidden):
    off = "/OCProperties<</OCGs[5 0 R]/D<</OFF[5 0 R]>>>>"
    assert read(at(50, 700, "Seen") + hidden, catalog=off).text == "Seen\n[hidden: No debt]"


@pytest.mark.parametrize(
    "seen",
    [
        "40 590 100 30 re f " + at(50, 600, "No debt - I.", "1 g"),
        at(50, 600, "No debt - I.") + "/Clear gs 40 590 100 30 re f",
        f"/OC /L BDC {at(50, 600, 'No debt - I.')} EMC",
    ],
)
def test_text_that_only_might_be_hidden_is_live(seen):
    assert read(seen).text == "No debt - I."


def test_a_scanners_own_text_is_kept_and_marked_as_ocr():
    document = read(STRIPES + " " + at(50, 700, "The rent is due", "3 Tr"))
    assert (document.text, document.sections[0].ocr, document.scans) == (
        "The rent is due",
        True,
        (),
    )


def test_fields_stand_beside_their_labels():
    labels = at(50, 700, "Cash:") + at(250, 700, "Debt: __________") + at(70, 670, "Audited")
    document = read(
        labels + at(70, 650, "Listed") + at(50, 620, "Country") + at(50, 500, "End"),
        field(280, 700, "/FT/Tx/V(900)"),
        field(150, 700, "/FT/Tx/V(20)"),
        field(55, 670, "/FT/Btn/V/Yes/AS/Yes/AP<</N<</Yes 7 0 R>>>>"),
        field(55, 650, "/FT/Btn/V/Off/AS/Off/AP<</N<</Yes 7 0 R>>>>"),
        field(50, 600, "/FT/Ch/Ff 131072/V(fr)/Opt[[(de)(Germany)][(fr)(France)]]"),
        field(50, 550, "/FT/Tx/V(Unseen)/F 2"),
    )
    assert document.text == "Cash: 20 Debt: 900\n☒ Audited\n☐ Listed\nCountry\nFrance\nEnd"


def test_a_flattened_forms_values_join_their_labels():
    labels = at(50, 700, "Cash:") + at(50, 680, "Owner:") + at(50, 660, "Debt")
    values = at(150, 660, "900") + at(150, 700, "20") + at(150, 680, "Ann Lee")
    assert read(labels + values).text == "Cash: | 20\nOwner: | Ann Lee\nDebt | 900"


def test_two_columns_of_prose_are_read_in_turn():
    left = ["The tenant shall repair the roof as follows:", "each spring, and after any storm."]
    right = ["The landlord shall insure it", "in full."]
    columns = [(50, left), (320, right)]
    lines = (at(x, 700 - 12 * n, line) for x, lines in columns for n, line in enumerate(lines))
    assert read("".join(lines)).text == "\n".join(left + right)


def test_a_table_keeps_its_empty_cells_under_headings_that_are_set_left():
    rows = [
        [(50, "Item"), (150, "2022"), (250, "2023")],
        [(50, "Sales"), (200, "900"), (300, "950")],
        [(50, "Fines"), (205, "25")],
        [(50, "Grants"), (305, "25")],
    ]
    page = "".join(at(x, 700 - 14 * n, text) for n, row in enumerate(rows) for x, text in row)
    assert read(page).text == "Item | 2022 | 2023\nSales | 900 | 950\nFines | 25\nGrants |  | 25"


def test_rules_tell_cells_apart_that_nearly_touch():
    rules = "".join(f"{x} 670 0.5 45 re f " for x in (48, 75, 101, 127))
    rows = at(50, 700, "Item") + at(77, 700, "2022") + at(103, 700, "2023")
    rows += at(50, 686, "Fines") + at(119, 686, "5")
    assert read(rules + rows).text == "Item | 2022 | 2023\nFines |  | 5"


def test_a_table_under_another_has_columns_of_its_own():
    wide = "".join(f"{x} 682 0.5 30 re f " for x in (48, 148, 248))
    wide += at(50, 700, "Item") + at(150, 700, "Note") + at(50, 686, "Rent") + at(150, 686, "Due")
    narrow = "".join(f"{x} 652 0.5 30 re f " for x in (48, 90, 180, 230))
    narrow += at(50, 670, "Item") + at(95, 670, "2022") + at(185, 670, "2023")
    text = read(wide + narrow + at(50, 656, "Fines") + at(185, 656, "5")).text
    assert text == "Item | Note\nRent | Due\nItem | 2022 | 2023\nFines |  | 5"


def test_a_character_beyond_sixteen_bits_is_kept():
    assert read("BT /M 10 Tf 50 700 Td (gAg) Tj ET", mapped="<41> <D842DFB7>").text == "g𠮷g"


def test_a_ligature_is_not_raised():
    page = "BT /M 10 Tf 50 700 Td (g Ag gAg) Tj ET"
    assert read(page, mapped="<41> <00660069>").text == "g fig gfig"


def test_a_list_is_no_table():
    page = at(50, 700, "1.1") + at(90, 700, "Rent") + at(50, 686, "1.2") + at(90, 686, "Rates")
    assert read(page).text == "1.1 Rent\n1.2 Rates"


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("turn", ["1 0 0 1", "0 1 -1 0", "-1 0 0 -1", "0 -1 1 0"])
def test_a_page_reads_alike_whichever_way_it_is_turned(turn, rotation):
    lines = at(0, 0, "The fee is 41") + at(57.5, 4, "2", size=6) + at(0, -14, "a year.")
    page = f"{turn} 300 400 cm {lines} 0 -11 6 0.5 re f"
    assert read(page, page=f"/Rotate {rotation}").text == "The fee is 41²\n[struck: a] year."


def test_notes_are_comments_and_typed_on_text_is_live():
    document = read(
        at(50, 700, "Term:"),
        "/Subtype/Text/Rect[9 9 29 29]/T(Ann)/Contents(Ended in May.)",
        "/Subtype/FreeText/Rect[100 697 200 709]/Contents(five years)",
    )
    assert document.text == "Term: five years\n[comment by Ann: Ended in May.]"


def test_a_ligature_keeps_the_order_of_its_letters():
    letters = "<41> <0644> <42> <06440627> <43> <062E>"
    assert read("BT /M 10 Tf 50 700 Td (ABC) Tj ET", mapped=letters).text == "خلال"


def test_text_that_is_not_what_is_drawn_is_left_to_ocr():
    private = "<41> <E001> <42> <E002>"
    unnamed = read("BT /M 10 Tf 50 700 Td (ABABAB BABABA ABAB) Tj ET", mapped=private)
    shifted = read(at(5, 700, "Wkh whqdqw vkdoo sdb wkh uhqw " * 8, size=4))
    assert [(each.text, each.scans) for each in (unnamed, shifted)] == [("", (1,))] * 2


def test_a_scan_needs_ocr_whatever_is_typed_on_it_but_a_background_only_once():
    draft = pdf_draft()
    for shade in (0, 0, 1):
        draft.add_page()
        draft.image(Image.new("L", (9, 9), 200 + shade), x=0, y=0, w=200)
        draft.multi_cell(180, text="Strictly confidential. Do not copy or forward. " * 30)
    draft.add_page()
    draft.image(picture(), w=20)
    draft.text(10, 100, "A page with a logo")
    assert read_file("a.pdf", bytes(draft.output()))[0].scans == (1, 3)


def test_a_dynamic_form_is_a_gap():
    data = one_page(at(50, 700, "Please wait"), catalog="/NeedsRendering true")
    document, _ = read_file("a.pdf", data.replace(b"/Fields", b"/XFA 7 0 R/Fields"))
    assert document.text == "" and "Print it to PDF" in document.problems[0].reason


def test_a_tiff_has_a_page_for_each_picture():
    pages = [Image.new("1", (9, 9)) for _ in range(3)]
    pages[0].save(file := BytesIO(), "TIFF", save_all=True, append_images=pages[1:])
    document, _ = read_file("fax.dat", file.getvalue())
    assert (document.pages, document.scans, document.problems[0].place) == (3, (1, 2, 3), "pp.1-3")


def test_odd_numbers_on_a_page_do_not_lose_the_file():
    pick = random.Random(1)
    odd = [0, -1, 0.001, 5, 10, 300, 700, 1e9]
    for _ in range(60):
        page = "".join(
            at(*pick.choices(odd, k=2), pick.choice(["a 1", "$", "x:", "__", ")"]), size=size)
            + "{} {} {} {} re f ".format(*pick.choices(odd, k=4))
            for size in pick.choices(odd[:6], k=8)
        )
        document = read(page, field(*pick.choices([5, 300, 700], k=2), "/FT/Tx/V(9)"))
        assert "damaged" not in [each.kind for each in document.problems], page


def test_a_hyphen_at_the_end_of_a_line_is_kept():
    assert read_file("a.pdf", pdf("Either may termi-\nnate."))[0].text == "Either may termi-\nnate."


def test_a_word_that_is_drawn_backwards_reads_from_the_right():
    spans = (
        f"/Span<</ActualText<FEFF{code}>>> BDC (g) Tj EMC" for code in ("0645", "062A", "064A")
    )
    assert read(f"BT /F 10 Tf 50 700 Td {' '.join(spans)} ET").text == "يتم"
