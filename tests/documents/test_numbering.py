import docx
import pytest

from tests.documents.files import edited, read_document, saved

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def val(**values):
    return "".join(f'<w:{name} w:val="{value}"/>' for name, value in values.items())


def level(at, style, text, start=1, **more):
    rules = val(start=start, numFmt=style, lvlText=text, **more)
    return f'<w:lvl w:ilvl="{at}">{rules}</w:lvl>'


def scheme(id, *levels):
    return f'<w:abstractNum w:abstractNumId="{id}">{"".join(levels)}</w:abstractNum>'


def listed(id, of, overrides=""):
    return f'<w:num w:numId="{id}">{val(abstractNumId=of)}{overrides}</w:num>'


def numbered(**values):
    return f"<w:numPr>{val(**values)}</w:numPr>"


def style(id, properties="", **more):
    return f'<w:style w:styleId="{id}">{val(**more)}<w:pPr>{properties}</w:pPr></w:style>'


def paragraph(properties, text="x"):
    return f"<w:p><w:pPr>{properties}</w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"


def item(at, id=1):
    return paragraph(numbered(ilvl=at, numId=id))


CLAUSES = scheme(
    0,
    level(0, "decimal", "%1.", start=7),
    level(1, "decimal", "%1.%2", pStyle="Clause"),
    level(2, "lowerLetter", "(%3)"),
    level(3, "lowerRoman", "(%4)"),
) + listed(1, 0)


def read(*body, numbering=CLAUSES, styles=""):
    edits = {
        "word/document.xml": lambda _: f"<w:document {WORD}>{''.join(body)}</w:document>",
        "word/numbering.xml": lambda _: f"<w:numbering {WORD}>{numbering}</w:numbering>",
        "word/styles.xml": lambda _: f"<w:styles {WORD}>{styles}</w:styles>",
    }
    document = read_document("a.docx", edited(saved(docx.Document()), edits))
    assert not document.problems
    return document


def labels(*body, **parts):
    return [line.removesuffix("x").strip() for line in read(*body, **parts).text.split("\n")]


def test_levels_count_on_and_restart_under_a_new_parent():
    found = labels(*map(item, [0, 1, 1, 2, 3, 3, 3, 3, 2, 3, 0, 1, 2]))
    assert " ".join(found) == "7. 7.1 7.2 (a) (i) (ii) (iii) (iv) (b) (i) 8. 8.1 (a)"


def test_styles_number_their_paragraphs_and_a_paragraph_may_opt_out():
    styles = style("H", numbered(numId=1), name="heading 1") + style("Clause", basedOn="Base")
    styles += style("Base", numbered(numId=1), basedOn="Clause")
    document = read(
        paragraph(val(pStyle="H"), "Term"),
        paragraph(val(pStyle="Clause"), "One"),
        paragraph(val(pStyle="Clause") + numbered(numId=0), "Aside"),
        paragraph(val(pStyle="Clause") + numbered(ilvl=2), "Deeper"),
        paragraph(val(pStyle="Clause"), "Two"),
        styles=styles,
    )
    assert document.text == "7. Term\n7.1 One\nAside\n(a) Deeper\n7.2 Two"
    assert document.sections[0].place == "7. Term"


def test_lists_of_one_scheme_count_together_unless_one_restarts():
    restart = f'<w:lvlOverride w:ilvl="0">{val(startOverride=1)}</w:lvlOverride>'
    lettered = f'<w:lvlOverride w:ilvl="0">{level(0, "upperLetter", "%1)")}</w:lvlOverride>'
    numbering = CLAUSES + listed(2, 0) + listed(3, 0, restart) + listed(4, 0, lettered)
    found = labels(*(item(0, id) for id in (1, 2, 3, 3, 4)), numbering=numbering)
    assert found == ["7.", "8.", "1.", "2.", "C)"]


def test_a_list_style_leads_to_its_scheme():
    numbering = CLAUSES + scheme(5, val(numStyleLink="Legal")) + listed(2, 5)
    styles = style("Legal", numbered(numId=1))
    assert labels(item(0), item(0, 2), numbering=numbering, styles=styles) == ["7.", "8."]


def test_legal_numbering_and_a_level_that_never_restarts():
    article = level(0, "upperRoman", "Article %1")
    section = level(1, "decimalZero", "Section %1.%2", isLgl=1, lvlRestart=0)
    found = labels(*map(item, [0, 1, 0, 1]), numbering=scheme(0, article, section) + listed(1, 0))
    assert found == ["Article I", "Section 1.01", "Article II", "Section 2.02"]


def test_a_clause_in_a_table_counts_and_a_deleted_one_does_not():
    table = f"<w:tbl><w:tr><w:tc>{item(0)}</w:tc></w:tr></w:tbl>"
    deleted = paragraph(numbered(numId=1) + "<w:rPr><w:del/></w:rPr>", "")
    assert labels(item(0), table, deleted, item(0)) == ["7.", "8.", "9."]


@pytest.mark.parametrize(
    ("kind", "start", "label"),
    [
        ("lowerLetter", 28, "bb"),
        ("upperRoman", 49, "XLIX"),
        ("lowerLetter", 999_999_999, "999999999"),
        ("cardinalText", 3, "3"),
        ("bullet", 1, ""),
    ],
)
def test_kinds_of_number(kind, start, label):
    numbering = scheme(0, level(0, kind, "%1", start)) + listed(1, 0)
    assert labels(item(0), numbering=numbering) == [label]


def test_a_number_is_hidden_only_with_all_of_its_clause():
    run_in = paragraph(numbered(numId=1) + "<w:rPr><w:vanish/></w:rPr>", "Term")
    hidden = item(0).replace("<w:r>", "<w:r><w:rPr><w:vanish/></w:rPr>")
    assert read(run_in, hidden).text == "7. Term\n[hidden: 8. x]"


def test_a_list_or_level_that_is_not_defined_leaves_the_text():
    assert (
        labels(item(0, id=9), item(8), item(0, id=2), numbering=CLAUSES + listed(2, 9)) == [""] * 3
    )
