"""A provider that answers from a script."""

from collections import Counter
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from pydantic_core import to_json

from smythe_temporal.spec.errors import did_you_mean
from smythe_temporal.spec.gaps import ancestors
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import ModelReply, ModelRequest, ProviderUnavailable, ToolCall


class InTurn:
    """The entries for a node's first, second and later turns. The last one repeats."""

    def __init__(self, first: Any, *later: Any) -> None:
        self.entries = (first, *later)


class Script:
    """Entries by node, of which each node takes its own in turn."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self.entries = dict(entries)
        self._turns: Counter[str] = Counter()

    def key_for(self, path: str) -> str | None:
        """The node's path, its id or a pattern; then those of the nodes that hold it; then `*`."""
        keys: list[str] = []
        for each in (path, *ancestors(path)):
            patterns = (key for key in self.entries if key != "*" and fnmatchcase(each, key))
            keys += [each, each.rpartition("/")[2], *patterns]
        return next((key for key in [*keys, "*"] if key in self.entries), None)

    def take(self, path: str) -> Any:
        """Returns the node's next entry. Raises `LookupError`, with the reason, if it has none."""
        if (key := self.key_for(path)) is None:
            raise LookupError(f"nothing for {path!r}.{did_you_mean(path, self.entries)}")
        entry, turn = self.entries[key], self._turns[path]
        self._turns[path] += 1
        if isinstance(entry, InTurn):
            return entry.entries[min(turn, len(entry.entries) - 1)]
        return entry


class ScriptedModel:
    """A provider that answers by node id, free of charge, in place of every model.

    Pass it as `Swarm(provider=…)`. A reply is a text, a value that is sent as JSON, a `ModelReply`,
    an exception to raise, or a function from the `ModelRequest` to one of those.
    """

    name = "scripted"
    replaces_every_model = True

    def __init__(self, replies: Mapping[str, Any]) -> None:
        self._script = Script(replies)
        self.requests: list[ModelRequest] = []
        """Every call so far, in order."""

    def prompts(self, node: str) -> list[str]:
        """Returns the last message of each call that this node has made, or any tool results."""
        last = (each.messages[-1] for each in self.requests if each.node == node)
        return ["\n".join([*(x.text for x in m.tool_results), m.text]).strip() for m in last]

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Gives the node's next reply. One that has none stops the run, whatever its policy."""
        self.requests.append(request)
        try:
            reply = self._script.take(request.node)
        except LookupError as error:
            raise ProviderUnavailable(f"The ScriptedModel has {error} Give it a reply.") from None
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Exception):
            raise reply
        if not isinstance(reply, ModelReply):
            reply = ModelReply(text=reply if isinstance(reply, str) else to_json(reply).decode())
        request.on_text(reply.text)
        turn = len(request.messages)
        calls = tuple(x.model_copy(update={"id": x.id or f"call_{turn}"}) for x in reply.tool_calls)
        return reply.model_copy(update={"usage": reply.usage or Usage(), "tool_calls": calls})


def tool_call(name: str, /, **arguments: Any) -> ModelReply:
    """Returns a reply in which the model calls a tool."""
    return ModelReply(tool_calls=(ToolCall(id="", name=name, arguments=arguments),))
