"""One image from OpenAI's image endpoints, which take no limit on output tokens."""

import base64

import httpx2
from openai.resources.images import AsyncImages

from smythe_temporal.providers._base import too_small_for_an_image
from smythe_temporal.providers._errors import EndedEarly
from smythe_temporal.providers._http import Json
from smythe_temporal.providers._openai import events_of, usage_of
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import Image, ModelReply, ModelRequest

# The count, size and quality fix an image's tokens, so they stand in for the cap. Each allowance
# leaves a margin over the most that a known model bills: 7,024, 1,756 and 272 tokens.
_ALLOWANCES = {"high": 8192, "medium": 2560, "low": 1024}
_ONE_SQUARE: Json = {"n": 1, "size": "1024x1024", "partial_images": 0}


async def draw(images: AsyncImages, request: ModelRequest) -> ModelReply:
    quality = next((q for q, tokens in _ALLOWANCES.items() if tokens <= request.max_tokens), None)
    if quality is None:
        return too_small_for_an_image(min(_ALLOWANCES.values()))
    response = await _send(images, request, quality)
    whole = [e async for e in events_of(response) if e.get("type", "").endswith(".completed")]
    if not whole:
        raise EndedEarly
    media_type = f"image/{whole[0].get('output_format') or 'png'}"
    image = Image(media_type=media_type, data=base64.b64decode(whole[0]["b64_json"]))
    return ModelReply(images=(image,), usage=_usage(whole[0].get("usage") or {}))


async def _send(images: AsyncImages, request: ModelRequest, quality: str) -> httpx2.Response:
    prompt = "\n\n".join(filter(None, [request.system, *(m.text for m in request.messages)]))
    options: Json = {"model": request.model, "prompt": prompt, "quality": quality, **_ONE_SQUARE}
    given = [
        (f"input.{image.media_type.partition('/')[2]}", image.data, image.media_type)
        for message in request.messages
        for image in message.images
    ]
    if given:
        options["image"] = given
    stream = await (images.edit if given else images.generate)(**options, stream=True)
    response: httpx2.Response = stream.response
    return response


def _usage(reported: Json) -> Usage | None:
    """Output that is not declared to be text is charged at the dearer, image rate."""
    usage = usage_of(reported)
    text = (reported.get("output_tokens_details") or {}).get("text_tokens") or 0
    return usage and usage.model_copy(update={"image_output_tokens": usage.output_tokens - text})
