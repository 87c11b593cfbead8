"""From the SDK's tools and results to ours."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mcp import types

from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.provider import Image, ToolSpec
from smythe_temporal.spec.tools import MCPServerSpec, OfferedTool, ToolOutput, portable_name
from smythe_temporal.tools.images import viewable
from smythe_temporal.tools.mcp_secrets import Secrets

_IMAGES_THAT_MODELS_READ = ("image/png", "image/jpeg", "image/gif", "image/webp")


def offered_tools(
    spec: MCPServerSpec,
    tools: Sequence[types.Tool],
    secrets: Secrets,
    instructions: str | None = None,
) -> list[OfferedTool]:
    """Returns a server's tools, sorted so that a changing order does not spoil a prompt cache.

    The server's instructions go with the first. There they are offered, paid for and cached as
    its tools are, and a server's words stay out of the user's system prompt.
    """
    by_name = {tool.name: tool for tool in tools}
    _check_names(spec, sorted(by_name))
    names = by_name.keys() if spec.allowed_tools is None else set(spec.allowed_tools)
    chosen = [by_name[name] for name in sorted(names)]
    if chosen and instructions and instructions.strip():
        own = chosen[0].description or chosen[0].title or ""
        told = f"{own}\n\nThe server {spec.name!r} says of all its tools:\n{instructions.strip()}"
        chosen[0] = chosen[0].model_copy(update={"description": told.lstrip()})
    return [_offer(spec, tool, secrets) for tool in chosen]


def _check_names(spec: MCPServerSpec, known: list[str]) -> None:
    hint = f" It has: {', '.join(known) or 'none'}."
    mistakes = [
        f"`{key}` names {name!r}, but MCP server {spec.name!r} has no such tool."
        + (did_you_mean(name, known) or hint)
        for key in ("allowed_tools", "needs_approval", "idempotent")
        if isinstance(names := getattr(spec, key), tuple)
        for name in names
        if name not in known
    ]
    if mistakes:
        raise BadInput("\n".join(mistakes))


def _offer(spec: MCPServerSpec, tool: types.Tool, secrets: Secrets) -> OfferedTool:
    hints = tool.annotations or types.ToolAnnotations()
    repeatable = hints.read_only_hint or hints.idempotent_hint
    return OfferedTool(
        spec=ToolSpec(
            name=portable_name(spec.name, tool.name),
            description=secrets.redact(tool.description or tool.title or ""),
            input_schema=secrets.redact_json(tool.input_schema),
        ),
        server=spec.name,
        name=tool.name,
        read_only=bool(hints.read_only_hint),
        idempotent=repeatable or _selects(spec.idempotent, tool.name),
        needs_approval=_selects(spec.gated, tool.name),
        approvers=spec.approvers,
    )


def _selects(selection: bool | tuple[str, ...], name: str) -> bool:
    return selection if isinstance(selection, bool) else name in selection


def tool_output(result: types.CallToolResult, secrets: Secrets, session: str) -> ToolOutput:
    """Returns a call's result as a model is shown it, without the server's secrets."""
    parts = [_part(block) for block in result.content]
    data = result.structured_content
    if data is not None and not _repeats(data, [part for part in parts if isinstance(part, str)]):
        parts.append(json.dumps(secrets.redact_json(data), ensure_ascii=False))
    return ToolOutput(
        text=secrets.redact("\n".join(part for part in parts if isinstance(part, str))),
        images=tuple(part for part in parts if isinstance(part, Image)),
        is_error=result.is_error,
        session=session,
    )


def _repeats(data: Any, texts: list[str]) -> bool:
    """Many servers send their data as text too, and some wrap it as `result` on one side only."""
    if any(_spells(text, data) for text in texts):
        return True
    if not (texts and isinstance(data, dict) and data.keys() == {"result"}):
        return False
    value = data["result"]
    each = isinstance(value, list) and len(value) == len(texts) and all(map(_spells, texts, value))
    return each or any(_spells(text, value) for text in texts)


def _spells(text: str, value: Any) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(text == value or json.loads(text) == value)
    return False


def _part(block: types.ContentBlock) -> str | Image:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[{block.name}: {block.uri}] {block.description or ''}".rstrip()
    if not isinstance(block, types.EmbeddedResource):
        return _binary(block.mime_type, block.data)
    if isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return _binary(block.resource.mime_type, block.resource.blob)


def _binary(media_type: str | None, data: str) -> str | Image:
    if media_type in _IMAGES_THAT_MODELS_READ:
        return viewable(base64.b64decode(data))
    return f"[{media_type or 'binary'} content, which cannot be shown]"
