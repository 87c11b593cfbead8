"""A few small calls to a real model, which show whether it works as runs will need it to."""

import asyncio
import secrets
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from smythe_temporal.providers import traits_of
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import (
    Message,
    ModelReply,
    ModelRequest,
    ProviderError,
    ToolResult,
    ToolSpec,
)
from smythe_temporal.spec.schemas import parse_json, violation
from smythe_temporal.spec.steps import FRAMING_TOKENS
from smythe_temporal.worker.models import Models

TIMEOUT_S = 120
MAX_TOKENS = 2048
CACHED_LINES = 500
"""They come to over 4,096 tokens, the most that any model needs before it caches."""
NUMBER: dict[str, Any] = {
    "type": "object",
    "properties": {"number": {"type": "integer"}},
    "required": ["number"],
    "additionalProperties": False,
}
LOOK_UP = ToolSpec(name="look_up", description="Gives a locker's code.", input_schema=NUMBER)


class Doubt(SmytheError):
    """Runs would work, but cost more than they need to, or be charged more than they cost."""


class LiveChecks:
    """The checks of one model. Each returns what it found, or raises what is wrong."""

    def __init__(self, models: Models, name: str) -> None:
        self._models, self._name, self._price = models, name, models.price(name)
        self._calls: list[tuple[int, Usage | None]] = []
        """For each call, the input tokens that a run would reserve, and the usage reported."""

    async def text(self) -> str:
        """Asks for a word."""
        if not (await self._ask("Reply with the word: ready")).text.strip():
            raise SmytheError("It gave an empty reply. Check that it is a model that writes.")
        return "It answers."

    async def tool(self) -> str:
        """Asks for a tool call, and sends its result back."""
        question = "Use the tool to look up the code of locker 7, then tell me the code."
        reply = await self._ask(question, tools=(LOOK_UP,))
        if [call.arguments for call in reply.tool_calls] != [{"number": 7}]:
            raise SmytheError("It did not call the tool as asked. Give it no node with tools.")
        said = Message(
            role="assistant", text=reply.text, tool_calls=reply.tool_calls, native=reply.native
        )
        result = ToolResult(call_id=reply.tool_calls[0].id, name=LOOK_UP.name, text="heron")
        told = Message(role="user", tool_results=(result,))
        if "heron" not in (await self._ask(question, said, told, tools=(LOOK_UP,))).text.lower():
            raise SmytheError("It did not use the tool's result. Give it no node with tools.")
        return "It calls a tool and reads the result."

    async def schema(self) -> str:
        """Asks for JSON."""
        reply = await self._ask("How many legs has a spider?", output_schema=NUMBER)
        try:
            wrong = violation(parse_json(reply.text), NUMBER)
        except ValueError as error:
            wrong = str(error)
        if wrong:
            raise SmytheError(f"Its reply does not fit a schema ({wrong}). Use no output_schema.")
        return "Its reply fits a schema."

    async def cache(self) -> str:
        """Sends one long system prompt twice."""
        lines = (f"Locker {n} is on shelf {n % 9}." for n in range(CACHED_LINES))
        system = "\n".join([f"List {secrets.token_hex(4)}.", *lines])
        for locker in (1, 2):
            reply = await self._ask(f"Where is locker {locker}?", system=system, cache="system")
        if not (reply.usage and reply.usage.cache_read_tokens):
            raise Doubt("A repeated prompt was not read from a cache, so maps may cost more.")
        return f"{reply.usage.cache_read_tokens:,} repeated tokens were read from its cache."

    async def usage(self) -> str:
        """Compares what the calls used with what a run would have reserved and charged."""
        used = [(bound, usage) for bound, usage in self._calls if usage]
        if any(
            usage.input_tokens > bound or usage.output_tokens > MAX_TOKENS for bound, usage in used
        ):
            raise SmytheError(
                "It reports more tokens than a run reserves, so a budget would not hold. "
                "Check whether a gateway adds to requests or drops their limit."
            )
        if len(used) < len(self._calls):
            raise Doubt("It does not report its usage, so each call is charged its worst case.")
        inputs = sum(usage.input_tokens for _, usage in used)
        outputs = sum(usage.output_tokens for _, usage in used)
        tokens = f"{len(used)} calls used {inputs:,} tokens in and {outputs:,} out"
        if self._price is None:
            raise Doubt(f"{tokens}, at no known price. Give one in Swarm(prices=…).")
        price = self._price.at(datetime.now(UTC))
        cost = sum((price.cost(usage) for _, usage in used), Decimal(0))
        return f"{tokens}. A run would be charged ${cost:.4f}: compare that with the bill."

    async def _ask(self, question: str, *turns: Message, **options: Any) -> ModelReply:
        provider, id = await self._models.ready(self._name)
        messages = (Message(role="user", text=question), *turns)
        request = ModelRequest(model=id, messages=messages, max_tokens=MAX_TOKENS, **options)
        if traits_of(self._name).thinks:
            request = replace(request, effort="low")
        try:
            async with asyncio.timeout(TIMEOUT_S):
                reply = await provider.complete(request)
        except TimeoutError:
            raise ProviderError(f"It gave no reply in {TIMEOUT_S} s. Check the network.") from None
        # Like a run, this counts a token for each byte, and for each that may be sent back signed.
        earlier = MAX_TOKENS if turns else 0
        self._calls.append((FRAMING_TOKENS + len(repr(request).encode()) + earlier, reply.usage))
        if reply.stop != "done":
            raise SmytheError(f"Its reply was {reply.stop}. {reply.detail}".strip())
        return reply
