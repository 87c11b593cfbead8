"""The user message of an agent node. The workflow lists its parts and a step joins them."""

import html
import re
from collections.abc import Mapping, Sequence

from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.journal import NodeRecord
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.steps import Part
from smythe_temporal.spec.values import Input, Value, fill

MISSING = "This input is missing: its step did not finish. Do not guess what it held."


def task(
    graph: ExecutionGraph,
    node: Node,
    values: Mapping[str, Value],
    inputs: Sequence[Input],
    record: NodeRecord,
) -> list[Part]:
    instruction = fill(node.instruction, values)
    return [*briefing(graph, values), *inputs, *_feedback(record), *instruction]


def briefing(graph: ExecutionGraph, values: Mapping[str, Value]) -> list[Value]:
    text = f"Goal: {graph.goal}\n\n" if graph.goal else ""
    if graph.constraints:
        text += "Constraints:\n" + "".join(f"- {each}\n" for each in graph.constraints) + "\n"
    return fill(text, values)


def _feedback(record: NodeRecord) -> list[Part]:
    if not record.feedback:
        return []
    comments = "".join(f"- {comment}\n" for comment in record.feedback)
    return [
        Input(source="your earlier answer", text=record.earlier_output),
        f"Your earlier answer was sent back. Write it again in full, and meet these comments:\n"
        f"{comments}\n",
    ]


def quoted(source: str, text: str | None) -> str:
    """An input as data. Its text cannot close the tag, and keeps its length."""
    body = MISSING if text is None else re.sub(r"<(?=/?input\b)", "[", text, flags=re.IGNORECASE)
    return f'<input from="{html.escape(source)}">\n{body}\n</input>\n\n'
