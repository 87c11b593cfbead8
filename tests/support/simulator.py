"""A loopback Anthropic Messages API that keeps its own books.

The product reaches it through the real SDK, so calls and their prices are counted outside the
product. A node scripts its replies with `SIM{json}` in its persona:

    id     the caller's name in the books
    sleep  seconds before each reply
    begin  seconds until the reply counts as begun, for the prompt cache; by default, its end
    fail   HTTP statuses for the first calls (0: answer that one); `retry_after` adds the header
    cut    how many of the first replies stop half-way, with no finish event
    say    the reply, or a list with one for each answer in turn;  pad: extra bytes after it
    stop   the stop reason, or a list likewise
    full   bill every output token that the request allowed
    tools  a turn each before the answer: [name suffix, arguments], or a list of those
    hold   the turn (from 0) that waits until `release()`

`Simulator.brain` makes the script for a request that carries none. `Simulator.intercept` may give
an answer in place of the script's, which is then not in the books, and `Simulator.headers` go with
each reply. `Simulator.cache` keeps the rules of prompt_cache.py. `Simulator.counted` lists the
requests for a token count, and `Simulator.count` makes the answer from the true one.
"""

import asyncio
import json
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from tests.support.prompt_cache import READ, WRITE, PromptCache, Use

MODEL = "claude-haiku-4-5"
ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


@dataclass
class Call:
    id: str
    request: dict
    start: float
    end: float | None = None
    status: int = 200
    usd: float = 0.0
    cached: Use = field(default_factory=Use)

    @property
    def prompt(self):
        return text_of(self.request["messages"])

    @property
    def system(self):
        return text_of(self.request.get("system"))

    @property
    def tools(self):
        return [tool["name"] for tool in self.request.get("tools", [])]


def text_of(content):
    if isinstance(content, str):
        return content
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("content") or "")
    return "\n".join(text_of(part) for part in content or [])


def turn_of(request):
    return sum(message["role"] == "assistant" for message in request["messages"])


class Simulator:
    def __init__(self):
        self.calls = []
        self.brain = lambda request: {"id": "?"}
        self.intercept = lambda request: None
        self.headers = dict
        self.usd_per_million = (1, 5)
        self.cache, self.counted = PromptCache(), []
        self.count = lambda tokens: as_json({"input_tokens": tokens})
        self._calls, self._answers = Counter(), Counter()
        self._loop = asyncio.new_event_loop()
        self._released = asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        listening = asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=2048)
        self._server = asyncio.run_coroutine_threadsafe(listening, self._loop).result()
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def close(self):
        async def stop():
            self._server.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def release(self):
        self._loop.call_soon_threadsafe(self._released.set)

    def hold_again(self):
        self._loop.call_soon_threadsafe(self._released.clear)

    def of(self, caller):
        return [call for call in self.calls if call.id == caller]

    @property
    def counts(self):
        return Counter(call.id for call in self.calls)

    @property
    def billed_usd(self):
        return sum(call.usd for call in self.calls)

    @property
    def makespan(self):
        return max(call.end for call in self.calls) - min(call.start for call in self.calls)

    @property
    def peak_in_flight(self):
        moves = [(c.start, 1) for c in self.calls] + [(c.end, -1) for c in self.calls if c.end]
        peak = now = 0
        for _, move in sorted(moves):
            now += move
            peak = max(peak, now)
        return peak

    async def _serve(self, reader, writer):
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                length = int([*head.lower().partition("content-length:")[2].split(), 0][0])
                status, headers, body = await self._route(
                    *head.split()[:2], await reader.readexactly(length)
                )
                lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
                writer.write(
                    f"HTTP/1.1 {status} X\r\n{lines}content-length: {len(body)}\r\n\r\n".encode()
                )
                writer.write(body)
                await writer.drain()
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            writer.close()

    async def _route(self, method, path, body):
        request = json.loads(body)
        if path.endswith(("/count_tokens", "/input_tokens")):
            self.counted.append(request)
            return self.count(input_tokens({"messages": request.get("input"), **request}))
        return await self._answer(request)

    async def _answer(self, request):
        if answer := self.intercept(request):
            return answer
        headers = self.headers()
        _, found, rest = text_of(request.get("system")).partition("SIM{")
        script = json.JSONDecoder().raw_decode("{" + rest)[0] if found else self.brain(request)
        earlier = self._calls[script["id"]]
        self._calls[script["id"]] += 1
        call = Call(script["id"], request, time.monotonic())
        self.calls.append(call)
        if status := [*script.get("fail", []), 0][min(earlier, len(script.get("fail", [])))]:
            call.status, call.end = status, time.monotonic()
            return error(status, script.get("retry_after"))
        blocks, stop = self._content(request, script)
        call.cached = self.cache.use(request, text_of)
        usage = _usage(request, script, blocks, call.cached)
        # Billed even when the caller hangs up, as a provider may.
        call.usd = usd_for(usage, self.usd_per_million)
        if "begin" in script:
            self._loop.call_later(script["begin"], self.cache.begin, request, call.cached)
        if script.get("hold") == turn_of(request):
            await self._released.wait()
        await asyncio.sleep(script.get("sleep", 0))
        call.end = time.monotonic()
        if "begin" not in script:
            self.cache.begin(request, call.cached)
        if not request.get("stream"):
            whole = {**_message(request), "content": blocks, "stop_reason": stop, "usage": usage}
            return as_json(whole)
        events = _events(request, blocks, stop, usage)
        events = events[:3] if earlier < script.get("cut", 0) else events
        return stream(events, headers)

    def _content(self, request, script):
        turn, turns = turn_of(request), script.get("tools", [])
        if turn < len(turns):
            wanted = [turns[turn]] if isinstance(turns[turn][0], str) else turns[turn]
            offered = [tool["name"] for tool in request.get("tools", [])]
            return [
                {
                    "type": "tool_use",
                    "id": f"toolu_{turn}_{index}",
                    "name": next((name for name in offered if name.endswith(suffix)), suffix),
                    "input": arguments,
                }
                for index, (suffix, arguments) in enumerate(wanted)
            ], "tool_use"
        answer = self._answers[script["id"]]
        self._answers[script["id"]] += 1
        text = _nth(script.get("say", f"<{script['id']}> done"), answer)
        text += " x" * (script.get("pad", 0) // 2)
        return [{"type": "text", "text": text}], _nth(script.get("stop", "end_turn"), answer)


def _nth(one_or_many, number):
    return (
        one_or_many
        if isinstance(one_or_many, str)
        else one_or_many[min(number, len(one_or_many) - 1)]
    )


def input_tokens(request):
    size = len(text_of(request.get("system"))) + len(text_of(request["messages"]))
    return (size + len(json.dumps(request.get("tools", [])))) // 4 + 1


def usd_for(usage, usd_per_million):
    read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
    as_input = usage["input_tokens"] + READ * read + WRITE * written
    return (as_input * usd_per_million[0] + usage["output_tokens"] * usd_per_million[1]) / 1e6


def _usage(request, script, blocks, cached):
    allowed = request["max_tokens"]
    used = allowed if script.get("full") else min(allowed, len(json.dumps(blocks)) // 4)
    return {
        "input_tokens": input_tokens(request) - cached.read - cached.written,
        "cache_read_input_tokens": cached.read,
        "cache_creation_input_tokens": cached.written,
        "output_tokens": used,
    }


def as_json(value):
    return 200, {"content-type": "application/json"}, json.dumps(value).encode()


def stream(events, headers=None):
    body = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return 200, {"content-type": "text/event-stream", **(headers or {})}, body.encode()


def error(status, retry_after=None, message=None):
    error = {
        "type": ERROR_TYPES.get(status, "api_error"),
        "message": message or f"simulated {status}",
    }
    headers = {"content-type": "application/json"} | (
        {"retry-after": retry_after} if retry_after else {}
    )
    return status, headers, json.dumps({"type": "error", "error": error}).encode()


def _message(request):
    return {"id": "msg_sim", "type": "message", "role": "assistant", "model": request["model"]}


def _events(request, blocks, stop, usage):
    message = _message(request)
    message |= {"content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    events = [{"type": "message_start", "message": message}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            opened, text = {**block, "text": ""}, block["text"]
            pieces = (text[at : at + 65536] for at in range(0, len(text), 65536))
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
        else:
            opened = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        events.append({"type": "content_block_start", "index": index, "content_block": opened})
        events += [
            {"type": "content_block_delta", "index": index, "delta": each} for each in deltas
        ]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"delta": {"stop_reason": stop}, "usage": {"output_tokens": usage["output_tokens"]}}
    return [*events, {"type": "message_delta", **ending}, {"type": "message_stop"}]
