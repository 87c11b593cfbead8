"""Sets a text's claims beside their passages for a model to judge, and marks what it rejects."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from smythe_temporal.documents.activities import check_quotes, room_at
from smythe_temporal.documents.spec import (
    JUDGED_BYTES,
    JUDGED_CLAIMS,
    JUDGES_CALLS,
    CheckQuotes,
    ClaimBatch,
    ClaimBatches,
    ListClaims,
    MarkClaims,
)
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.worker.call import Call, succeeded

if TYPE_CHECKING:
    from smythe_temporal.documents import Room


class Case(NamedTuple):
    """A claim with its passages, as the judge reads it."""

    text: str
    mark_at: int
    """The end of its last citation."""

    @property
    def id(self) -> str:
        """Is the same wherever the claim is made again on the same passages."""
        return digest(self.text)[:12]


async def list_claims(call: Call, step: ListClaims) -> Outcome:
    """Sorts the claims that have no verdict yet into as few calls as will hold them."""
    text, room = await call.values.text(step.text), await room_at(call, step.room)
    cases = await asyncio.to_thread(_all_cases, text, room)
    groups: list[dict[str, str]] = []
    used = left_out = 0
    for id, case in ((id, case) for id, case in cases.items() if id not in step.judged):
        size = len(case.encode()) + 20
        is_full = not groups or used + size > JUDGED_BYTES or len(groups[-1]) == JUDGED_CLAIMS
        if size > JUDGED_BYTES or (is_full and len(groups) == JUDGES_CALLS):
            left_out += 1
            continue
        if is_full:
            groups.append({})
            used = 0
        groups[-1][id], used = f"# Claim {len(groups[-1]) + 1}\n{case}\n\n", used + size
    batches = [ClaimBatch(ids=list(x), text=await call.keep("".join(x.values()))) for x in groups]
    return succeeded(ClaimBatches(batches=batches, left_out=left_out))


async def mark_claims(call: Call, step: MarkClaims) -> Outcome:
    """Writes a judge's objections into the text, and checks it again to count them."""
    text, room = await call.values.text(step.text), await room_at(call, step.room)
    marked = await asyncio.to_thread(_with_objections, text, room, step.objections)
    return await check_quotes(call, CheckQuotes(room=step.room, text=marked, inline=step.inline))


def _all_cases(output: str, room: "Room") -> dict[str, str]:
    from smythe_temporal.documents.verdicts import each_text

    found: dict[str, str] = {}

    def collect(text: str) -> str:
        found.update({case.id: case.text for case in _cases(text, room)})
        return text

    each_text(output, collect)
    return found


def _with_objections(output: str, room: "Room", objections: Mapping[str, str]) -> str:
    from smythe_temporal.documents.checks import spliced
    from smythe_temporal.documents.verdicts import each_text

    def mark(text: str) -> str:
        marks = {x.mark_at: objections[x.id] for x in _cases(text, room) if x.id in objections}
        return spliced(text, [(at, at, _mark(why)) for at, why in marks.items()])

    return each_text(output, mark)


def _mark(objection: str) -> str:
    """A model's words must not pass for a citation, nor end the mark or a table's cell."""
    words = " ".join(re.sub(r"[^\w\s,.;%$€£'-]", " ", objection).split())
    return f" [UNSUPPORTED: {words or 'no reason was given'}]"


def _cases(text: str, room: "Room") -> Iterator[Case]:
    """A claim with no quote that holds is marked already, so it is not worth a judgement."""
    from smythe_temporal.documents.checks import cited_claims
    from smythe_temporal.documents.claims import UNTRACED_MARK
    from smythe_temporal.documents.passages import Tables
    from smythe_temporal.documents.pieces import quoted

    claims, cited = cited_claims(text, room)
    tables = Tables(claims.text)
    for each in cited:
        if held := [(verdict, passage) for verdict, passage in each.passages if verdict.verified]:
            table = tables.of_line.get(tables.line_at(each.claim.start))
            headings = [" | ".join(row) for row in table.headings[:1]] if table else []
            said = " ".join(UNTRACED_MARK.sub("", text[each.claim.start : each.claim.end]).split())
            passages = dict.fromkeys(quoted(x.file or "", passage.text) for x, passage in held)
            yield Case("\n".join([*headings, said, *passages]), held[-1][0].span[1])
