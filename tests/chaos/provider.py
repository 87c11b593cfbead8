"""A provider that goes wrong at random, and knows which worker made each call."""

import asyncio
import json
import re
from collections import Counter
from contextvars import ContextVar

from tests.support.batches import BatchSimulator
from tests.support.simulator import error, stream

_worker = ContextVar("worker", default=None)
REFUSALS = {"http_429": 429, "http_5xx": 503, "credit_runs_out": 400, "batch_item_fails": 500}
EVENTS_BEFORE = {"error_opens_stream": 0, "error_before_output": 1, "error_in_output": 3}
USUAL = ["http_429", "http_5xx", *EVENTS_BEFORE, "broken_stream", "dropped_connection"]
WEIGHTS = dict.fromkeys(USUAL, 3) | {"credit_runs_out": 1}
SHARE_SPOILT = 0.45
MOST_FOR_ONE_CALL = 2
"""With more, and a few crashes, a node would use up its repeats and rightly be skipped."""


class Provider(BatchSimulator):
    def __init__(self, think, random, faults, is_faulty):
        super().__init__()
        self._is_faulty, self.has_credit = is_faulty, True
        self._think, self._random, self._faults, self._spoilt = think, random, faults, Counter()
        self._doors, self.on_submission = [], lambda worker: None
        self.untold_usd = 0
        """How far the bill is above all that its streams have let a client work out."""
        self.after_s, self.made_by_cancel = 3, 1
        self.trouble, self.on_created = self._trouble_for_batches, self._answer_submission

    def url_for(self, worker):
        """An address whose calls are put down to this worker."""

        async def serve(reader, writer):
            _worker.set(worker)
            await self._serve(reader, writer)

        listening = asyncio.start_server(serve, "127.0.0.1", 0)
        self._doors.append(door := asyncio.run_coroutine_threadsafe(listening, self._loop).result())
        return f"http://127.0.0.1:{door.sockets[0].getsockname()[1]}"

    def close(self):
        for door in self._doors:
            self._loop.call_soon_threadsafe(door.close)
        super().close()

    async def _answer(self, request):
        script = self._think(request) | {"sleep": 0.3}
        fault = self._fault_for(script, is_live="stream" in request)
        if fault in REFUSALS:
            script |= {"fail": [REFUSALS[fault]] * 999, "retry_after": "0.2"}
        self.brain, number = lambda request: script, len(self.calls)
        self._sender = _worker.get(), fault
        answer = await super()._answer(request)
        if fault == "credit_runs_out":
            return error(400, message="Your credit balance is too low to access the API.")
        if fault in ("dropped_connection", "broken_stream"):
            self.untold_usd += self.calls[number].usd
        if fault == "dropped_connection":
            raise ConnectionError
        if fault == "broken_stream":
            return stream(_events_of(answer)[:3])
        if fault in EVENTS_BEFORE:
            events = _events_of(answer)[: EVENTS_BEFORE[fault]]
            if len(events) < 2:
                read = sum(each["message"]["usage"]["input_tokens"] for each in events)
                self.calls[number].usd = read * self.usd_per_million[0] / 1e6
            else:  # its output is charged by a bound, of a token for each byte
                self.untold_usd -= len(json.dumps(events[-1])) * self.usd_per_million[1] / 1e6
            return stream([*events, json.loads(error(529)[2])])
        return answer

    def _content(self, request, script):
        self.calls[-1].worker, self.calls[-1].fault = self._sender
        return super()._content(request, script)

    def _fault_for(self, script, is_live):
        if not is_live:
            return (
                "batch_item_fails"
                if "fail" not in script and self._strikes(0.15, "batch_item_fails")
                else None
            )
        if not self.has_credit:
            return "credit_runs_out"
        is_spared = "fail" in script or self._spoilt[script["id"]] >= MOST_FOR_ONE_CALL
        if not self._is_faulty() or is_spared or self._random.random() > SHARE_SPOILT:
            return None
        [fault] = self._random.choices([*WEIGHTS], [*WEIGHTS.values()])
        self._faults[fault] += 1
        self._spoilt[script["id"]] += 1
        self.has_credit = fault != "credit_runs_out"
        return fault

    def _trouble_for_batches(self, method, path):
        is_poll = method != "POST" and "/batches" in path
        return error(503) if is_poll and self._strikes(0.1, "batch_request_fails") else None

    async def _answer_submission(self, batch):
        """The batch exists, and its sender may never hear of it."""
        if self._strikes(0.2, "kill_while_submitting"):
            self.on_submission(_worker.get())
            raise ConnectionError
        return error(500) if self._strikes(0.25, "batch_answer_lost") else None

    async def _end(self, batch, made, state):
        if made is None and self._strikes(0.15, "batch_expires"):
            made, state = len(batch.requests) // 2, "expired"
        await super()._end(batch, made, state)

    def _strikes(self, chance, fault):
        strikes = self._is_faulty() and self._random.random() < chance
        self._faults.update([fault] * strikes)
        return strikes

    def reply_to(self, call):
        """The checksum in a call's reply, or else words that are in no prompt."""
        found = re.search(r"\w+:[0-9a-f]{12}", self._think(call.request)["say"])
        return found[0] if found else call.id

    @property
    def taken(self):
        """The calls that it did not refuse."""
        return [call for call in self.calls if hasattr(call, "worker")]


def _events_of(answer):
    lines = answer[2].decode().splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
