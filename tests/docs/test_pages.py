import pytest

from tests.docs.examples import examples_in, follow
from tests.support.graphs import ROOT

# Its examples need a server and a worker: tests/journeys/test_clients.py follows it.
ON_A_CLUSTER = ROOT / "docs" / "operations.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page != ON_A_CLUSTER and examples_in(page)],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run(app, page):
    follow(app, page)


def page_of(app, *blocks):
    page = app.folder / "page.md"
    page.write_text("".join(f"```{tag}\n{text}\n```\n" for tag, text in blocks))
    return page


def test_examples_share_a_folder_and_a_shell_but_are_given_no_model(app):
    page = page_of(
        app,
        ("python file=own/app.py", "name = 'saved'"),
        ("bash", "cd own; WORD=carried"),
        ("sh", "exit 1"),
        ("python", "import app\nprint(app.name, 'in 2.5s')"),
        ("text output", "sav… in 0.1s"),
        ("bash", "echo $WORD ${SMYTHE_MODEL:-} ${ANTHROPIC_API_KEY:-}"),
    )
    assert follow(app, page).split() == ["saved", "in", "2.5s", "carried"]


@pytest.mark.parametrize(
    "block",
    [
        ("bash", "false | cat\ntrue"),
        ("python", "import asyncio; await asyncio.sleep(0)"),
        ("python", "print(word)"),
        ("text output", "second"),
    ],
)
def test_a_broken_example_fails_and_names_its_line(app, block):
    with pytest.raises(AssertionError, match=r"page.md:4"):
        follow(app, page_of(app, ("python", "print(word := 'first')"), block))
