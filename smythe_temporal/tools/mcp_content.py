"""From the SDK's tools and results to ours."""

import base64
import json
from collections.abc import Sequence

from mcp import types

from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.provider import Image, ToolSpec
from smythe_temporal.spec.tools import MCPServerSpec, OfferedTool, ToolOutput, portable_name
from smythe_temporal.tools.mcp_secrets import Secrets

_IMAGES_THAT_MODELS_READ = ("image/png", "image/jpeg", "image/gif", "image/webp")


def offered_tools(
    spec: MCPServerSpec, tools: Sequence[types.Tool], secrets: Secrets
) -> list[OfferedTool]:
    """Sorted, so that a server's changing order does not spoil the provider's prompt cache."""
    by_name = {tool.name: tool for tool in tools}
    _check_names(spec, sorted(by_name))
    names = by_name.keys() if spec.allowed_tools is None else set(spec.allowed_tools)
    return [_offer(spec, by_name[name], secrets) for name in sorted(names)]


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
    if not parts and result.structured_content is not None:
        parts = [json.dumps(result.structured_content, ensure_ascii=False)]
    return ToolOutput(
        text=secrets.redact("\n".join(part for part in parts if isinstance(part, str))),
        images=tuple(part for part in parts if isinstance(part, Image)),
        is_error=result.is_error,
        session=session,
    )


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
        return Image(media_type=media_type, data=base64.b64decode(data))
    return f"[{media_type or 'binary'} content, which cannot be shown]"
