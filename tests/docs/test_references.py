import re

import pytest
import typer.main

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert not anchor or anchor in slugs, f"{path}#{anchor}"
