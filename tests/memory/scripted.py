"""A provider that says what it is told to, in pieces, and keeps what it was asked."""

import asyncio
from dataclasses import dataclass

from smythe_temporal import ModelReply, ModelRequest, ToolCall, Usage


@dataclass
class Asked:
    request: ModelRequest

    @property
    def system(self):
        return self.request.system

    @property
    def prompt(self):
        return self.request.messages[-1].text

    @property
    def history(self):
        return [(each.role, each.text) for each in self.request.messages[:-1]]

    @property
    def tools(self):
        return {tool.name for tool in self.request.tools} - {"gather"}


def calling(name, text="", **arguments):
    return ModelReply(text=text, tool_calls=(ToolCall(id="c", name=name, arguments=arguments),))


class Scripted:
    """A reply is a text, a `ModelReply`, or a list of texts, events to wait for and errors."""

    def __init__(self):
        self.replies, self.asked = [], []

    def will(self, *replies):
        self.replies += replies

    @property
    def last(self):
        return self.asked[-1]

    async def complete(self, request):
        self.asked.append(Asked(request))
        reply = self.replies.pop(0) if self.replies else "Fine."
        if isinstance(reply, ModelReply):
            return reply
        text = ""
        for piece in [reply] if isinstance(reply, str) else reply:
            if isinstance(piece, Exception):
                raise piece
            if isinstance(piece, asyncio.Event):
                await piece.wait()
            else:
                request.on_text(piece)
                text += piece
        return ModelReply(text=text, usage=Usage(input_tokens=10, output_tokens=5))
