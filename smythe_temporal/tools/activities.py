"""Lists and calls an agent's tools, whatever their source."""

import asyncio
import json
from decimal import Decimal

from smythe_temporal.documents.activities import room_at
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.steps import Join, Output
from smythe_temporal.spec.tools import ToolNotSent, ToolOutcomeUnknown, ToolOutput
from smythe_temporal.tools import built_in
from smythe_temporal.tools.calling import using_idempotency_key
from smythe_temporal.tools.engine_tools import toolset
from smythe_temporal.tools.python import PythonTool
from smythe_temporal.tools.skills import Skill
from smythe_temporal.tools.spec import (
    PART_CHARS,
    CloseTools,
    ListTools,
    ReadPart,
    Tool,
    ToolListing,
    ToolReply,
    ToolSources,
    ToolStep,
    key_of,
)
from smythe_temporal.worker.call import Call, NotSent, failed, succeeded


async def list_tools(call: Call, step: ListTools) -> Outcome:
    """Lists what an agent may call, which opens its MCP sessions."""
    sources, toolbox = step.kit, call.toolbox
    skills = await _skills(call, sources)
    offered = [tool.offered for tool in await _python_tools(call, sources, skills)]
    session, servers = (
        _session(call, sources.session),
        [toolbox.server(each) for each in sources.servers],
    )
    try:
        for listed in await asyncio.gather(*(toolbox.mcp.list_tools(session, s) for s in servers)):
            offered += listed
    except (ToolNotSent, ToolOutcomeUnknown) as error:
        await toolbox.mcp.close(session)
        return failed(str(error), cost_usd=Decimal(0))
    listing = ToolListing(
        specs=await call.keep(toolset([tool.spec for tool in offered])),
        tools={tool.spec.name: Tool(**tool.model_dump(exclude={"spec"})) for tool in offered},
        notes=await call.keep(built_in.skill_notes(skills)) if skills else "",
        worker=call.site.own_queue if servers else None,
    )
    return succeeded(listing)


async def call_tool(call: Call, step: ToolStep) -> Outcome:
    """Makes one tool call. It is `lost` if its outcome is unknown and it may not be repeated."""
    try:
        output = await _output_of(call, step)
    except ToolNotSent as error:
        output = ToolOutput(text=str(error), is_error=True)
    except ToolOutcomeUnknown as error:
        if not step.repeatable:
            return failed(str(error), status="lost", cost_usd=Decimal(0))
        output = ToolOutput(text=str(error), is_error=True)
    return succeeded(await call.patiently(lambda: _kept(call, output)))


async def close_tools(call: Call, step: CloseTools) -> Outcome:
    """Closes one node's MCP sessions."""
    await call.toolbox.mcp.close(_session(call, step.session))
    return succeeded(Output(text=""))


async def close_sessions(call: Call) -> None:
    """Closes all of a run's MCP sessions on this worker."""
    if call.toolbox.mcp.has_sessions:
        await call.toolbox.mcp.close(_session(call, ""))


async def read_part(call: Call, step: ReadPart) -> Outcome:
    """Returns the part of a long text that starts at an offset."""
    text = await call.values.text(step.value)
    return succeeded(Output(text=await call.keep(_part(text, step.offset, "the same key"))))


async def join(call: Call, step: Join) -> Outcome:
    """Joins values into one."""
    return succeeded(Output(text=await call.keep(await call.values.join(step.pieces))))


async def _output_of(call: Call, step: ToolStep) -> ToolOutput:
    arguments = json.loads(await call.values.text(step.arguments))
    if step.tool.server:
        server, session = call.toolbox.server(step.kit.servers[0]), _session(call, step.kit.session)
        async with call.working():
            return await call.toolbox.mcp.call(
                session, server, step.tool.name, arguments, step.timeout_s
            )
    tools = await _python_tools(call, step.kit, await _skills(call, step.kit))
    tool = {each.name: each for each in tools}[step.tool.name]
    async with call.working():
        with using_idempotency_key(step.idempotency_key):
            return await tool.call(arguments, step.timeout_s)


async def _kept(call: Call, output: ToolOutput) -> ToolReply:
    values, text, whole = call.values, output.text, None
    if len(text) > PART_CHARS:
        whole = await values.put(text.encode(errors="replace"))
        text = _part(text, 0, key_of(whole))
    return ToolReply(
        text=await values.put_text(text),
        images=[await values.put(image.data, image.media_type) for image in output.images],
        is_error=output.is_error,
        whole=whole,
        session=output.session,
        worker=call.site.own_queue if output.session else None,
    )


def _part(text: str, start: int, key: str) -> str:
    end = start + PART_CHARS
    if end >= len(text):
        return text[start:] or f"The text has only {len(text)} characters."
    more = f"[Cut at character {end} of {len(text)}. To read on: gather, {key}, offset {end}.]"
    return f"{text[start:end]}\n{more}"


async def _python_tools(call: Call, sources: ToolSources, skills: list[Skill]) -> list[PythonTool]:
    if missing := [name for name in sources.tools if name not in call.toolbox.tools]:
        raise NotSent(f"A worker lacks the tool {missing[0]!r}. Start each with the same --app.")
    tools = [call.toolbox.tools[name] for name in sources.tools]
    tools += built_in.skill_tools(skills) if sources.skills else []
    tools += built_in.document_tools(await room_at(call, sources.room)) if sources.room else []
    return tools


async def _skills(call: Call, sources: ToolSources) -> list[Skill]:
    if not sources.skills:
        return []
    profile = AgentProfile(name=call.node, skills=sources.skills)
    return await asyncio.to_thread(call.toolbox.registry.skills_of, profile)


def _session(call: Call, name: str) -> str:
    return f"{call.site.id}\0{call.run_id}\0{name}"
