"""The seven promises, held against the provider's books, counted effects, answers and files.

Each check yields what is wrong, after the number of the promise.
"""

import asyncio
import json
import re
import signal
from collections import Counter, defaultdict
from itertools import pairwise

from tests.chaos import deal
from tests.chaos.commands import Command
from tests.chaos.operators import RUN
from tests.client.erasing.traces import files_holding, has_marker

STORING_S = 5
"""A reply that has left the provider is in flight until its worker has had time to store it."""
CONCURRENCY = deal.KEYS["max_concurrency"]


async def check(stage, undisturbed):
    stage.broken += [
        *paid_once(stage),
        *within_the_cap(stage),
        *decided_first(stage, undisturbed),
        *recovered(stage, undisturbed),
        *[wrong async for wrong in gaps_shown(stage)],
    ]
    await check_strangers(stage)
    stage.broken += [wrong async for wrong in erased(stage)]


def repeats(stage):
    """Each call that was answered in full and yet sent again, with the one that followed it."""
    sends = defaultdict(list)
    for call in stage.provider.taken:
        sends[call.id].append(call)
    pairs = (pair for calls in sends.values() for pair in pairwise(calls))
    return [(call, again) for call, again in pairs if not call.fault]


def paid_once(stage):
    for call, again in repeats(stage):
        stored_at = _stored_at(stage, call)
        death = stage.deaths.get(call.worker, stored_at)
        cancels = stage.operator.cancels
        was_cancelled = any(start < stored_at and call.start < end for start, end in cancels)
        if call in stage.provider.batched:
            yield f"1: {call.id} was paid for again, after a batch had answered it"
        elif death >= stored_at and not was_cancelled:
            yield f"1: {call.id} was paid for twice, and no death or cancel had cut it off"
        reply = stage.provider.reply_to(call)
        if any(reply in each.prompt for each in stage.provider.calls if each.start < again.start):
            yield f"1: {call.id} was paid for again after its reply had been used"


def _stored_at(stage, call):
    moment = (call.end or call.start) + STORING_S
    for start, end in sorted(stage.standstills):
        if start < moment and end > call.start:
            moment = max(moment, end + STORING_S)
    return moment


def within_the_cap(stage):
    state, provider = stage.state, stage.provider
    calls, billed = provider.taken, stage.spent_before + provider.billed_usd
    if not billed - 1e-9 <= state["cost_usd"] <= stage.operator.budget:
        yield f"2: ${billed} billed, ${state['cost_usd']} reported, cap ${stage.operator.budget}"
    confirmed, told = state["cost_usd"] - state["unconfirmed_usd"], billed - provider.untold_usd
    if confirmed > told + 1e-9:
        yield f"2: ${confirmed} is said to be confirmed, but the provider told of ${told}"
    # A worker that stops may have been about to send as many calls as a run has at once.
    doubts = sum(call.fault not in (None, "error_opens_stream") for call in calls)
    doubts += CONCURRENCY * (len(stage.deaths) + len(stage.operator.cancels))
    dearest = max(2 * len(json.dumps(x.request)) + 5 * x.request["max_tokens"] for x in calls) / 1e6
    if state["cost_usd"] > billed + doubts * dearest + 1e-9:
        yield f"2: ${state['cost_usd']} reported for ${billed} billed, with {doubts} calls in doubt"


def decided_first(stage, undisturbed):
    def approvals(pattern, before):
        sent = stage.operator.approvals.items()
        return sum(at < before for gate, at in sent if re.match(pattern, gate))

    behind = {"supplier": "clerk:pay", "archive": "signoff", "letter": "signoff"}
    happened = [(name, times[0]) for name, times in stage.effects.items()]
    for name, at in [*happened, *((call.id, call.start) for call in stage.provider.calls)]:
        if (gate := behind.get(name.split()[0])) and not approvals(gate, at):
            yield f"3: {name} came before any approval of {gate}"
    again = Counter()
    for at, name in sorted((at, x) for x, times in stage.effects.items() for at in times[1:]):
        again[node := "file" if name.startswith("archive") else "clerk"] += 1
        if again[node] > approvals(f"{node}:unknown", at):
            yield f"3: {name} was repeated without a decision"
    if _names(stage.effects) != _names(undisturbed.effects):
        yield f"3: the effects, by their idempotency keys, were {[*stage.effects]}"


def recovered(stage, undisturbed):
    if stage.state["output"] != undisturbed.state["output"]:
        yield "5: the output is not the undisturbed run's"
    own, usual = ({call.id for call in each.provider.taken} for each in (stage, undisturbed))
    if differing := sorted(id for id in own ^ usual if _was_judged(stage) or "judge" not in id):
        yield f"5: these calls are only in it or in the undisturbed run: {differing}"
    if stage.state["kept_events"]:
        yield f"5: an event counted twice: {stage.state['kept_events']}"


async def gaps_shown(stage):
    state, operator = stage.state, stage.operator
    gaps = stage.gaps | ({} if _was_judged(stage) else {"tender": "gave no grade"})
    if {gap.get("file") or gap["node"] for gap in state["gaps"]} != {*gaps}:
        yield f"6: its gaps are {state['gaps']}"
    if (state["quotes"]["verified"], state["quotes"]["failed"]) != (1, 1):
        yield f"6: of one true quote and one false, it counts {state['quotes']}"
    paths = "/result", "/report?format=html", "/report?format=md"
    places = {path: (await operator.get(path)).text for path in paths}
    places["the list"] = (await operator.request("GET", "/runs")).text
    places["the gate"] = "".join(operator.gates_shown[-1:])
    for command in ("status", "result"):
        places[command] = await Command(stage.product, command, RUN).output()
    for place, text in places.items():
        if not all(words in text for words in gaps.values()):
            yield f"6: {place} leaves out a gap"


async def check_strangers(stage):
    """Another tenant, with every role, gets what it would for an id that was never used."""
    ask = stage.operator.request
    reads = [("GET", x) for x in ("", "/result", "/report", "/events", "/gates/signoff")]
    for method, path in [*reads, ("POST", "/cancel"), ("POST", "/resume"), ("DELETE", "")]:
        answer = await ask(method, f"/runs/{RUN}{path}", "stranger")
        if answer.status_code not in (404, 503) or has_marker(answer.content):
            stage.broken.append(f"7: a stranger's {method} {path} got {answer.status_code}")
    for path in ("/runs", "/spend"):
        answer = await ask("GET", path, "stranger")
        if answer.is_success and answer.json():
            stage.broken.append(f"7: a stranger's {path} has {answer.text}")


async def erased(stage):
    home, operator = stage.product.home, stage.operator
    assert files_holding(home), "the search would find nothing in any case"
    if not (answer := await operator.request("DELETE", f"/runs/{RUN}")).is_success:
        yield f"7: it could not be deleted: {answer.text}"
    for path in ("", "/result", "/report", "/events"):
        if (answer := await operator.get(path)).status_code != 404:
            yield f"7: after the delete, GET {path} got {answer.status_code}"
    if (await operator.request("GET", "/runs")).json():
        yield "7: it is still listed"
    if stage.provider.held:
        yield f"7: the provider still holds {stage.provider.held}"
    for worker in (workers := stage.live_workers):  # so that whatever they still write is seen
        worker.send_signal(signal.SIGTERM)
    await asyncio.gather(*(worker.output() for worker in workers))
    if left := [*files_holding(home), *home.glob(f"values/*/*/{RUN}-*")]:
        yield f"7: the delete left {[str(path.relative_to(home)) for path in left]}"


def _was_judged(stage):
    """An auction goes on without its judge, if that call fails in a batch."""
    return not stage.batch or any(call.id.startswith("judge") for call in stage.provider.taken)


def _names(effects):
    return sorted(name.split()[0] for name in effects)
