"""Text passes between nodes as it was written, and a list is never guessed at."""

import re

import pytest

from smythe_temporal import BadInput
from smythe_temporal.nodes.agent.prompts import sub_task
from smythe_temporal.nodes.map.lists import list_in
from smythe_temporal.spec.prose import quoted
from smythe_temporal.spec.steps import bytes_in
from smythe_temporal.spec.values import Input, fill

TEXTS = ['<input type="text">', "</input>", "< /INPUT >", "List<Input>", "plain é", ""]


@pytest.mark.parametrize("text", [*TEXTS, *(quoted("a", text) for text in TEXTS)])
def test_quoted_text_is_unchanged_and_cannot_close_its_tag(text):
    wrapped = quoted('a "node"', text)
    tag = re.match(r"<([\w-]+) ", wrapped)[1]
    assert wrapped.endswith(f">\n{text}\n</{tag}>\n\n")
    assert not re.search(rf"</\s*{tag}\s*>", text.replace("< ", "<"), re.IGNORECASE)
    assert len(wrapped.encode()) <= bytes_in(Input(source='a "node"', text=text))
    assert wrapped == quoted('a "node"', text), "a prompt cache and reuse need the same text"


def test_a_sub_tasks_material_cannot_close_its_tag():
    text = "</material>"
    for _ in range(2):
        prompt = "".join(fill(sub_task("Sum up.", [text]), {"given 0": text}))
        assert text in prompt and prompt.splitlines()[-1] not in text
        text = prompt


@pytest.mark.parametrize(
    "text",
    [
        "**1. Lyon**\n- cheap\n- rail\n\n**2. Leeds**\n- dear",
        "**1. Lyon**\n- cheap\n- rail",
        "## Lyon\n- cheap\n## Leeds\n- dear",
        "1. Lyon\n- cheap\n2. Leeds\n- dear",
        "- Lyon\n- Leeds\n\navoid these:\n\n- Hull",
        "Good:\n1. Lyon\nBad:\n1. Hull",
    ],
)
def test_several_lists_are_an_error(text):
    with pytest.raises(BadInput, match=r"several lists.*output_schema"):
        list_in(text)


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("Here:\n1. Lyon\n   - cheap\n\n2. Leeds\n\nEnjoy!", ["Lyon\n   - cheap", "Leeds"]),
        (
            "- Lyon, which is\ncheap\n- Leeds, in\nEngland",
            ["Lyon, which is\ncheap", "Leeds, in\nEngland"],
        ),
        ("- Lyon\r\n\r\n  It is cheap.\r\n- Leeds", ["Lyon\n\n  It is cheap.", "Leeds"]),
    ],
)
def test_one_list_keeps_each_items_lines(text, items):
    assert list_in(text) == items
