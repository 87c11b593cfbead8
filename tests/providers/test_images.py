import base64

import pytest

from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import Image, Message, ProviderRejected, StreamBroken
from tests.providers.server import failure, stream
from tests.providers.wires import KEY, WIRES, ask

PICTURE = Image(media_type="image/png", data=b"\x89PNG\xff\xfe pixels")
ENCODED = base64.b64encode(PICTURE.data).decode()


def drawing(**options):
    return ask("A lighthouse", **{"output": "image", "max_tokens": 8192} | options)


def from_openai(kind="image_generation", image_tokens=0):
    details = {"image_tokens": image_tokens, "text_tokens": 9}
    usage = {
        "input_tokens": 9 + image_tokens,
        "input_tokens_details": details,
        "output_tokens": 196,
    }
    return stream([{"type": f"{kind}.completed", "b64_json": ENCODED, "usage": usage}])


def from_gemini(**usage):
    image = {"inlineData": {"mimeType": "image/png", "data": ENCODED}}
    candidate = {"content": {"parts": [image | {"thought": True}, image]}, "finishReason": "STOP"}
    counts = {"promptTokenCount": 9, "candidatesTokenCount": 1200, "thoughtsTokenCount": 50}
    return stream([{"candidates": [candidate], "usageMetadata": counts | usage}])


@pytest.mark.parametrize(("cap", "quality"), [(8192, "high"), (7000, "medium"), (1024, "low")])
async def test_openai_draws_at_the_quality_that_the_cap_pays_for(connect, server, cap, quality):
    server.answer = from_openai()
    reply = await connect("openai").complete(drawing(max_tokens=cap, system="Ink only."))
    assert reply.images == (PICTURE,)
    assert reply.usage == Usage(input_tokens=9, output_tokens=196, image_output_tokens=196)
    assert server.sent == {
        "model": "m",
        "prompt": "Ink only.\n\nA lighthouse",
        "quality": quality,
        "n": 1,
        "size": "1024x1024",
        "partial_images": 0,
        "stream": True,
    }


async def test_openai_draws_from_the_images_that_it_is_given(connect, server):
    server.answer = from_openai("image_edit", image_tokens=700)
    given = Message(role="user", text="Make it night", images=(PICTURE,))
    reply = await connect("openai").complete(drawing(messages=(given,)))
    assert server.received[0].path == "/images/edits" and PICTURE.data in server.received[0].body
    assert (reply.images, reply.usage.image_input_tokens) == ((PICTURE,), 700)


@pytest.mark.parametrize(
    ("details", "image_tokens"), [([{"modality": "IMAGE", "tokenCount": 1120}], 1120), ([], 1200)]
)
async def test_gemini_draws_and_is_charged_at_the_image_rate(
    connect, server, details, image_tokens
):
    server.answer = from_gemini(candidatesTokensDetails=details)
    reply = await connect("gemini").complete(drawing())
    assert reply.images == (PICTURE,)
    assert reply.usage == Usage(
        input_tokens=9, output_tokens=1250, image_output_tokens=image_tokens
    )
    assert server.sent["generationConfig"]["responseModalities"] == ["IMAGE"]
    assert server.sent["generationConfig"]["maxOutputTokens"] == 8192


@pytest.mark.parametrize("name", ["openai", "gemini"])
async def test_an_image_that_could_pass_the_cap_is_not_asked_for(provider, server):
    reply = await provider.complete(drawing(max_tokens=1000))
    assert (reply.stop, reply.usage, server.received) == ("truncated", Usage(), [])
    assert "max_tokens" in reply.detail


@pytest.mark.parametrize("name", ["openai", "gemini"])
async def test_a_stream_with_no_image_is_broken(provider, server):
    server.answer = stream([])
    with pytest.raises(StreamBroken):
        await provider.complete(drawing())


@pytest.mark.parametrize("name", ["anthropic", "openai-chat"])
async def test_the_others_say_who_can_draw(provider, server):
    with pytest.raises(ProviderRejected, match="openai: or gemini:"):
        await provider.complete(drawing())
    assert not server.received


@pytest.mark.parametrize(
    ("size", "pixels", "quality"),
    [
        ("3:2", "1536x1024", "high"),
        ("16:9", "1280x720", "high"),
        ("1920:1080", "1280x720", "high"),
        ("1024x1536", "1024x1536", "high"),
        ("2880x2880", "2880x2880", "low"),
    ],
)
async def test_openai_draws_to_a_size_within_the_cap(connect, server, size, pixels, quality):
    server.answer = from_openai()
    await connect("openai").complete(drawing(image_size=size))
    assert (server.sent["size"], server.sent["quality"]) == (pixels, quality)


async def test_gemini_draws_to_a_ratio_or_as_near_to_a_size_as_it_can(server):
    provider = WIRES["gemini"].provider(api_key=KEY, base_url=server.url)
    server.answer = from_gemini()
    await provider.complete(drawing(image_size="21:9"))
    server.first = [failure(400, {"message": "Unsupported image_size for this model."})]
    assert (await provider.complete(drawing(image_size="1920x1080"))).images == (PICTURE,)
    assert [each.json["generationConfig"]["imageConfig"] for each in server.received] == [
        {"aspectRatio": "21:9"},
        {"imageSize": "1920x1080"},
        {"aspectRatio": "16:9", "imageSize": "2K"},
    ]
    too_dear = await provider.complete(drawing(image_size="4096x4096", max_tokens=2000))
    assert too_dear.stop == "truncated" and len(server.received) == 3
