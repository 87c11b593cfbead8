"""What each peer is given: python on_PEER.py GRAPH CONCURRENCY. Run again, it resumes."""

import json
import sys
from functools import cache
from pathlib import Path

from anthropic import AsyncAnthropic

MODEL = "claude-haiku-4-5"
FILE, CONCURRENCY = sys.argv[1], int(sys.argv[2])
NODES = {node["id"]: node for node in json.loads(Path(FILE).read_text())["nodes"]}


@cache
def _client():
    return AsyncAnthropic()


async def answer(id, inputs):
    reply = await _client().messages.create(
        model=MODEL,
        max_tokens=4096,
        system=NODES[id]["agent"]["persona"],
        messages=[{"role": "user", "content": "\n".join([*inputs, NODES[id]["label"]])}],
    )
    return reply.content[0].text
