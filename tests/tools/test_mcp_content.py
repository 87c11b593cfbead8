"""What a model is shown of a real MCP server's results and instructions."""

import base64
import random
import sys
from io import BytesIO

import pytest
from mcp import Client, types
from mcp.server import MCPServer
from PIL import Image as pillow

from smythe_temporal.spec.tools import MCPServerSpec
from smythe_temporal.tools.mcp_content import tool_output
from smythe_temporal.tools.mcp_runtime import MCPToolRuntime
from smythe_temporal.tools.mcp_secrets import Secrets

SPEC = MCPServerSpec(name="crm", command="unused")


async def output_of(tool):
    server = MCPServer("crm", log_level="ERROR")
    server.tool(name="t")(tool)
    async with Client(server) as client:
        return tool_output(await client.call_tool("t", {}), Secrets(SPEC), "session")


async def test_data_is_kept_beside_a_summary():
    def tool() -> types.CallToolResult:
        summary = types.TextContent(type="text", text="Found 1 deal.")
        return types.CallToolResult(content=[summary], structured_content={"deals": ["Zoë"]})

    assert (await output_of(tool)).text == 'Found 1 deal.\n{"deals": ["Zoë"]}'


@pytest.mark.parametrize(
    ("kind", "value"),
    [(str, "77"), (int, 77), (list[str], ["a", "77"]), (dict[str, int], {"n": 77})],
)
async def test_data_that_the_text_holds_is_not_said_twice(kind, value):
    def tool() -> kind:
        return value

    assert (await output_of(tool)).text.count("77") == 1


def png(width, height, noisy=False):
    pixels = random.Random(0).randbytes(width * height * 3) if noisy else bytes(width * height * 3)
    file = BytesIO()
    pillow.frombytes("RGB", (width, height), pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()


async def shown(data, media_type="image/png"):
    encoded = base64.b64encode(data).decode()
    return await output_of(
        lambda: types.ImageContent(type="image", data=encoded, mime_type=media_type)
    )


@pytest.mark.parametrize(
    ("given", "size"), [((90, 9000), (20, 2000)), ((1200, 1200, True), (1200, 1200))]
)
async def test_an_oversize_image_is_shrunk(given, size):
    [image] = (await shown(png(*given))).images
    picture = pillow.open(BytesIO(image.data))
    assert (picture.size, picture.get_format_mimetype()) == (size, image.media_type)
    assert len(base64.b64encode(image.data)) <= 5_000_000


async def test_a_small_image_is_kept_under_its_true_type():
    [image] = (await shown(png(8, 8), "image/jpeg")).images
    assert (image.media_type, image.data) == ("image/png", png(8, 8))


async def test_a_damaged_image_becomes_a_note():
    output = await shown(png(64, 64, noisy=True)[:5000])
    assert not output.images and "5,000 bytes" in output.text


async def test_a_servers_instructions_are_told_once(tmp_path):
    (script := tmp_path / "crm.py").write_text("""
from mcp.server import MCPServer
server = MCPServer("crm", instructions="Amounts are in cents.", log_level="ERROR")
for name in "ba":
    server.tool(name=name, description=f"Does {name}.")(lambda: "")
server.run()
""")
    runtime, spec = (
        MCPToolRuntime(),
        MCPServerSpec(name="crm", command=sys.executable, args=[str(script)]),
    )
    try:
        first, second = (tool.spec.description for tool in await runtime.list_tools("run", spec))
    finally:
        await runtime.aclose()
    assert first.startswith("Does a.") and first.endswith("Amounts are in cents.")
    assert second == "Does b."
