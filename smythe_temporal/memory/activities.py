"""The steps that read and write memory. They are free, and safe to repeat.

Most of memory is imported on use: SQLAlchemy is slow to load, and most runs need none.
"""

import json
from datetime import datetime
from typing import TYPE_CHECKING

from pydantic_core import to_json

from smythe_temporal.memory.spec import (
    BYTES_PER_TOKEN,
    OWN_MEMORY,
    Consolidate,
    ConsolidationReport,
    Extract,
    Extracted,
    ExtractionReport,
    Hydrate,
    Hydration,
    HydrationReport,
    Reported,
    TenantScope,
    TokenBudget,
    Withdraw,
    Withdrawn,
    latest,
    storable,
    tokens_in,
)
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.provider import Message, ToolSpec
from smythe_temporal.spec.values import Input
from smythe_temporal.tools.engine_tools import toolset
from smythe_temporal.worker import transcripts
from smythe_temporal.worker.call import Call, succeeded

if TYPE_CHECKING:
    from smythe_temporal.memory.api import Memory


async def hydrate(call: Call, step: Hydrate) -> Outcome:
    """Recalls what bears on a turn, and makes the inputs and system prompt that show it."""
    from smythe_temporal.memory.hydration import Hydrator, route
    from smythe_temporal.memory.prompts import system_prompt

    turn, config, values = step.turn, step.turn.config, call.values
    scope, now = _scope(turn.scope), datetime.now().astimezone()
    query = f"{await values.join(turn.goal)}\n{await values.join(turn.asked)}"
    if turn.revision:
        await withdraw(call, Withdraw(revisions={call.node: turn.revision}))
    hydrator = Hydrator(memory_of(call), scope, config)
    if step.history is None:
        history = await hydrator.history(turn.session_id)
    else:
        history = latest(step.history, config.history_token_budget)
    await hydrator.gather(query, now)

    tools = [ToolSpec(**spec) for spec in json.loads(await values.text(step.tools))]
    routes = bool(tools) and config.lazy_tooling
    routing = route(query, tools, step.optional_tools, hydrator.shown) if routes else None
    offered = [tool for tool in tools if not routing or tool.name in routing.offered]
    manifest = [f"{x.name}{'' if x in offered else ' (call more_tools first)'}" for x in tools]
    learns = turn.extracts and config.auto_consolidate
    system = system_prompt(config, scope, manifest, learns, hydrator.missing, now)

    texts = hydrator.texts
    report = HydrationReport(
        entry_ids=[entry.id for entry in hydrator.shown],
        activation_log=hydrator.recollection.activation_log,
        graph_edges=hydrator.recollection.links,
        history=history,
        routing=routing,
        tokens=TokenBudget(
            budget=config.token_budget,
            recalled_tokens=tokens_in("".join(texts.values())),
            entries_left_out=hydrator.left_out,
            system_prompt_tokens=tokens_in(system) + step.persona_bytes // BYTES_PER_TOKEN,
            tool_tokens_saved=tokens_in(toolset(tools)) - tokens_in(toolset(offered)),
        ),
    )
    messages = [Message(role=each.role, text=each.content) for each in history]
    hydration = Hydration(
        report=await call.keep(report.model_dump_json()),
        at=now,
        system=await call.keep(system),
        inputs=[Input(source=name, text=await call.keep(x)) for name, x in texts.items()],
        history=await call.keep(to_json(messages).decode()) if messages else None,
        routed_tools=await call.keep(toolset(offered)) if offered != tools else None,
        fired=hydrator.fired,
        recalled=await call.keep(json.dumps(hydrator.recalled)),
    )
    return succeeded(hydration)


async def extract(call: Call, step: Extract) -> Outcome:
    """Splits a reply into the text that people read and the operations that it asks for."""
    from smythe_temporal.memory import extraction

    asides, at = [], step.transcript.last_turn if step.transcript else None
    while at:  # a model may write a block beside a tool call
        turn = transcripts.StoredTurn.model_validate_json(await call.values.get(at.ref))
        asides += [turn.answer.text] if turn.answer.tool_calls else []
        at = turn.before
    reply, config = await call.values.text(step.text), step.config
    found = extraction.extract(reply, config.enabled_layers, config.domain, asides[::-1])
    operations = [each.model_dump(mode="json") for each in found.operations]
    report = ExtractionReport(operations=operations, refused=[*map(storable, found.refused)])
    text = await call.keep(found.text)
    return succeeded(Extracted(text=text, report=await call.keep(report.model_dump_json())))


async def consolidate(call: Call, step: Consolidate) -> Outcome:
    """Writes a finished turn and its operations to memory."""
    from smythe_temporal.memory.extraction import operation_of
    from smythe_temporal.memory.hydration import DomainFacts
    from smythe_temporal.memory.writing import Author, FinishedTurn
    from smythe_temporal.storage.database import IN_MEMORY

    turn, config, values, memory = step.turn, step.turn.config, call.values, memory_of(call)
    scope, writes = _scope(turn.scope), config.auto_consolidate
    extracted = ExtractionReport.model_validate_json(await values.text(step.extraction))
    finished = FinishedTurn(
        key=step.key,
        goal=await values.join(turn.goal),
        asked=await values.join(turn.asked),
        answer=await values.text(step.answer),
        is_conversation=turn.session_id is not None,
        layers=config.enabled_layers if writes else (),
        operations=[operation_of(each) for each in extracted.operations if writes],
        fired=step.fired,
        recalled=json.loads(await values.text(step.recalled)),
    )
    if step.revised:  # 0.1.1 may have hydrated this turn, and it withdrew nothing then
        await withdraw(call, Withdraw(revisions={call.node: turn.revision}))
    if str(memory.database) not in (str(call.site.database()), IN_MEMORY):
        await values.write(OWN_MEMORY, str(memory.database).encode())
    author = Author.of(call.run_id, call.node, turn.revision)
    kept = await memory.write(scope, finished.write, step.at, turn.session_id, author)
    report = ConsolidationReport(
        operations=len(finished.operations) if kept else 0,
        triggers_fired=len(step.fired),
        refused=[] if kept else ["The turn was not kept: it recalled what is now forgotten."],
    )
    if config.domain and config.domain.monitoring.thresholds:
        report.alerts = (await DomainFacts.of(memory, scope, config.domain)).alerts(step.at)
    return succeeded(Reported(report=await call.keep(report.model_dump_json())))


async def withdraw(call: Call, step: Withdraw) -> Outcome:
    """Takes answers that were sent back out of recall."""
    from smythe_temporal.memory.authorship import RunMemory

    await RunMemory(memory_of(call), call.run_id).withdraw(step.revisions)
    return succeeded(Withdrawn())


def _scope(name: str) -> TenantScope:
    try:
        return parse(TenantScope, name)
    except BadInput as error:
        raise BadInput(f"Check `sub_tenant_id` in `memory`, and its input. {error}") from None


def memory_of(call: Call) -> "Memory":
    """Returns the worker's memory."""
    return call.toolbox.memory or call.toolbox.open_memory(call.site.database())
