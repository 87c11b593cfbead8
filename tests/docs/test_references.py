import ast
import re
import tomllib

import pytest
import typer.main
from typer.testing import CliRunner

import smythe_temporal
from smythe_temporal.cli import app
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.shipped import shipped_graphs
from tests.support.graphs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def words_in(*pages):
    return set(re.findall(r"[\w-]+", " ".join(page.read_text() for page in pages)))


def names_in(command):
    for name, each in getattr(command, "commands", {}).items():
        yield {name}
        yield from names_in(each)
    yield from ({*each.opts} for each in command.params if each.opts[0].startswith("-"))


def test_every_command_option_and_shipped_graph_is_listed():
    listed = words_in(ROOT / "docs/commands.md")
    names = [*names_in(typer.main.get_command(app)), *({name} for name in shipped_graphs())]
    assert [each for each in names if not each & listed] == []


def test_every_public_name_imports_and_is_listed():
    names = {name for name in smythe_temporal.__all__ if getattr(smythe_temporal, name)}
    unlisted = names - words_in(ROOT / "docs/python.md")
    assert {name for name in unlisted if not name.endswith("Event")} == set()


def test_every_key_of_a_graph_is_documented():
    assert {*Node.model_fields, *ExecutionGraph.model_fields} - words_in(*PAGES) == set()


def test_the_index_lists_every_page():
    index = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in index] == []


def test_troubleshooting_quotes_messages_that_exist():
    trees = (ast.parse(file.read_text()) for file in ROOT.glob("smythe_temporal/**/*.py"))
    constants = (each for tree in trees for each in ast.walk(tree) if type(each) is ast.Constant)
    texts = "\n".join(str(each.value) for each in constants)
    messages = re.findall(r"(?m)^\| `(.+?)` \|", (ROOT / "docs/troubleshooting.md").read_text())
    parts = [part.strip() for message in messages for part in message.split("…")]
    assert parts and [part for part in parts if part not in texts] == []


def test_the_command_prints_the_projects_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert CliRunner().invoke(app, ["--version"]).stdout == f"smythe-temporal {version}\n"


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert not anchor or anchor in slugs, f"{path}#{anchor}"
