"""The simulator, with Anthropic's and OpenAI's batch APIs, and OpenAI's Responses API.

Every request is answered by the simulator's own scripts, so `calls`, `counts` and `billed_usd`
hold live and batched calls alike. A batched one is made, at half price, when its batch ends.

    batches     every batch that was ever created, so its length counts submissions
    files       OpenAI's files that have not been deleted
    held        what the providers still hold: ids of Anthropic's batches, and of OpenAI's files
    after_s     a batch ends by itself once it is this old. With None it waits for `end()`
    end()       ends the open batches. With `made=N` the calls after the first N expire
    made_by_cancel  how many calls a batch has finished by the time that it is cancelled
    trouble     gets the method and path, and may return an answer to give instead
    on_created  is awaited once a batch exists, and may return an answer to give instead
    queue_room  OpenAI fails a batch that would leave more calls than this waiting

A script's `fail` statuses make failed items. Set OPENAI_BASE_URL to `url` + "/v1".
"""

import asyncio
import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from urllib.parse import parse_qs, urlsplit

from tests.support.simulator import Simulator, error, input_tokens, stream, usd_for

CLAUDE, GPT = "anthropic:claude-haiku-4-5", "openai:gpt-5-mini"
USD_PER_MILLION = {CLAUDE: (1, 5), GPT: (0.25, 2)}


@dataclass
class Batch:
    id: str
    requests: dict
    """Bodies by custom_id."""
    given: dict | None = None
    """What OpenAI's `create` was given."""
    created: float = field(default_factory=time.time)
    state: str = "in_progress"
    results: dict = field(default_factory=dict)
    """A status and a body by custom_id, for the calls that were made."""
    files: dict = field(default_factory=dict)
    deleted: bool = False
    polls: int = 0

    @property
    def age_s(self):
        return time.time() - self.created

    @property
    def is_open(self):
        return self.state in ("in_progress", "cancelling")


class BatchSimulator(Simulator):
    def __init__(self):
        self.batches, self.files, self._file_numbers = [], {}, count()
        self.after_s, self.made_by_cancel, self.queue_room = 0, 0, float("inf")
        self.trouble = lambda method, path: None
        self.on_created = lambda batch: asyncio.sleep(0)
        self.batched = []
        """Those of `calls` that were in a batch."""
        super().__init__()

    @property
    def sizes(self):
        return [len(batch.requests) for batch in self.batches]

    @property
    def held(self):
        return [*(x.id for x in self.batches if not (x.given or x.deleted)), *self.files]

    def end(self, made=None, state="expired"):
        async def end_all():
            for batch in [batch for batch in self.batches if batch.is_open]:
                await self._end(batch, made, state)

        asyncio.run_coroutine_threadsafe(end_all(), self._loop).result()

    async def _end(self, batch, made, state):
        batch.state = "finalizing"
        for id, body in list(batch.requests.items())[:made]:
            before = len(self.calls)
            batch.results[id] = await (self._respond if batch.given else self._whole)(body)
            for call in self.calls[before : before + 1]:
                call.usd /= 2
                self.batched.append(call)
        state = "completed" if made is None else state
        if batch.given:
            self._write_files(batch, state)
        batch.state = state

    async def _whole(self, request):
        assert "stream" not in request and "extra_body" not in request
        status, _, body = await self._answer(request)
        return status, json.loads(body)

    async def _route(self, method, path, body):
        url = urlsplit(path)
        if answer := self.trouble(method, url.path):
            return answer
        parts, query = url.path.split("/")[2:], parse_qs(url.query)
        match parts:
            case ["messages", "batches", *rest]:
                return await self._of_batches(False, method, rest, query, body)
            case ["batches", *rest]:
                return await self._of_batches(True, method, rest, query, body)
            case ["files", *rest]:
                return self._of_files(method, rest, body)
            case ["responses"]:
                status, whole = await self._respond(json.loads(body))
                done = [{"type": "response.completed", "response": whole}]
                return stream(done) if status == 200 else _json(whole, status)
        return await super()._route(method, path, body)

    async def _of_batches(self, is_openai, method, rest, query, body):
        own = [x for x in self.batches if bool(x.given) == is_openai and not x.deleted]
        if method == "POST" and not rest:
            batch = self._create(is_openai, json.loads(body))
            return await self.on_created(batch) or _json(self._described(batch))
        for batch in own:
            if batch.state == "cancelling":
                await self._end(batch, self.made_by_cancel, "cancelled")
            elif batch.is_open and self.after_s is not None and batch.age_s >= self.after_s:
                await self._end(batch, None, "completed")
        if not rest:
            return _page([self._described(x) for x in reversed(own)], query)
        if not (batch := next((x for x in own if x.id == rest[0]), None)):
            return error(404)
        batch.polls += 1
        if rest[1:] == ["cancel"]:
            if not batch.is_open:
                return error(400, message="It has ended.")
            batch.state = "cancelling"
        elif batch.is_open and (method == "DELETE" or rest[1:]):
            return error(400, message="It has not ended.")
        elif method == "DELETE":
            batch.deleted = True
        elif rest[1:] == ["results"]:
            return 200, {}, _lines(_claude_line(batch, id) for id in batch.requests)
        return _json(self._described(batch))

    def _create(self, is_openai, given):
        if is_openai:
            lines = list(map(json.loads, self.files[given["input_file_id"]][1].splitlines()))
            assert {(x["method"], x["url"]) for x in lines} == {("POST", given["endpoint"])}
        else:
            lines = given["requests"]
        requests = {x["custom_id"]: x["body" if is_openai else "params"] for x in lines}
        assert len(requests) == len(lines) and all(0 < len(id) <= 64 for id in requests)
        batch = Batch(f"batch_{len(self.batches)}", requests, given if is_openai else None)
        self.batches.append(batch)
        if is_openai and sum(len(x.requests) for x in self.batches if x.is_open) > self.queue_room:
            batch.state = "failed"
        return batch

    def _described(self, batch):
        if batch.given:
            full = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}
            errors = {"data": [full]} if batch.state == "failed" else None
            own = {"status": batch.state, "created_at": int(batch.created), "errors": errors}
            return {"id": batch.id, **batch.given, **batch.files, **own}
        states = {"in_progress": "in_progress", "finalizing": "in_progress"}
        state = (states | {"cancelling": "canceling"}).get(batch.state, "ended")
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        counts["succeeded" if state == "ended" else "processing"] = len(batch.requests)
        results = f"{self.url}/v1/messages/batches/{batch.id}/results"
        return {
            "id": batch.id,
            "processing_status": state,
            "request_counts": counts,
            "created_at": datetime.fromtimestamp(batch.created, UTC).isoformat(),
            "results_url": results if state == "ended" else None,
        }

    def _of_files(self, method, rest, body):
        if method == "POST":
            boundary = b"\r\n" + body.partition(b"\r\n")[0]
            name, _, after = body.partition(b'filename="')[2].partition(b'"')
            data = after.partition(b"\r\n\r\n")[2].partition(boundary)[0]
            return _json({"id": self._keep(name.decode(), data)})
        if not rest:
            listed = [{"id": id, "filename": name} for id, (name, _) in self.files.items()]
            return _json({"data": listed, "has_more": False})
        if rest[0] not in self.files:
            return error(404)
        if method == "DELETE":
            del self.files[rest[0]]
            return _json({"id": rest[0], "deleted": True})
        return 200, {}, self.files[rest[0]][1]

    def _keep(self, name, data):
        self.files[id := f"file-{next(self._file_numbers)}"] = name, data
        return id

    def _write_files(self, batch, state):
        found = {"output_file_id": [], "error_file_id": []}
        for id in batch.requests:
            status, body = batch.results.get(id, (None, None))
            line = {"custom_id": id, "response": None, "error": {"code": f"batch_{state}"}}
            if status:
                line |= {"response": {"status_code": status, "body": body}, "error": None}
            found["output_file_id" if status == 200 else "error_file_id"].append(line)
        batch.files = {key: self._keep(key, _lines(x)) for key, x in found.items() if x}

    async def _respond(self, request):
        """Answers a request of OpenAI's, which has no tools, as Anthropic's would be."""
        turns = [x for x in request["input"] if x.get("role") != "developer"]
        system = [x for x in request["input"] if x.get("role") == "developer"]
        asked = {"system": system, "messages": turns, "max_tokens": request["max_output_tokens"]}
        before = len(self.calls)
        status, whole = await self._whole({**asked, "model": request["model"]})
        if status != 200:
            return status, {"error": whole["error"]}
        call = self.calls[before]
        call.usd = usd_for(whole["usage"], USD_PER_MILLION[GPT])
        cached = {"cached_tokens": call.cached.read, "cache_write_tokens": call.cached.written}
        usage = {"input_tokens": input_tokens(asked), "input_tokens_details": cached}
        usage["output_tokens"] = whole["usage"]["output_tokens"]
        text = [{"type": "output_text", "text": block["text"]} for block in whole["content"]]
        output = [{"type": "message", "role": "assistant", "content": text}]
        return 200, {"status": "completed", "output": output, "usage": usage}


def _claude_line(batch, id):
    status, body = batch.results.get(id, (None, None))
    result = {"type": "canceled" if batch.state == "cancelled" else "expired"}
    if status:
        kind, key = ("succeeded", "message") if status == 200 else ("errored", "error")
        result = {"type": kind, key: body}
    if status == 400:
        body["error"]["type"] = "invalid_request_error"
    return {"custom_id": id, "result": result}


def _lines(lines):
    """In reverse, since results come in any order."""
    return "".join(json.dumps(x, ensure_ascii=False) + "\n" for x in list(lines)[::-1]).encode()


def _json(value, status=200):
    return status, {"content-type": "application/json"}, json.dumps(value).encode()


def _page(listed, query):
    """Two at most, so that whoever looks further has to turn the page."""
    ids, after = [x["id"] for x in listed], (query.get("after_id") or query.get("after") or [""])[0]
    rest = listed[ids.index(after) + 1 :] if after else listed
    page = rest[: min(int(query["limit"][0]), 2)]
    last = page[-1]["id"] if page else None
    return _json({"data": page, "has_more": len(rest) > len(page), "last_id": last})
