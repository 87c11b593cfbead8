"""From a model step to the provider's messages, and each new turn into the store."""

import json
from collections.abc import Sequence
from typing import Literal

from pydantic_core import to_json

from smythe_temporal.spec.base import Frozen
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.prose import quoted
from smythe_temporal.spec.provider import (
    Image,
    Message,
    ModelReply,
    ModelRequest,
    ToolResult,
    ToolSpec,
    once_for_each,
)
from smythe_temporal.spec.steps import (
    WORTH_MOVING_BYTES,
    ModelStep,
    Moved,
    MoveResults,
    Part,
    Transcript,
    moved_note,
)
from smythe_temporal.spec.values import Input, Ref
from smythe_temporal.storage.values import Values
from smythe_temporal.tools.spec import key_of
from smythe_temporal.worker.call import Call, succeeded
from smythe_temporal.worker.recent_turns import RecentTurns

PER_TURN_TOKENS = 100
USUAL_BYTES_PER_TOKEN = 4
USUAL_IMAGE_TOKENS = 1500
DOCUMENT = "the document"
"""The source of a value that is moved to the start of its message."""


class StoredTurn(Frozen):
    """One stored turn of a conversation, which points to the one before."""

    version: Literal[1]
    before: Ref | None
    speaker: str
    asked: Message
    images: list[Ref]
    """Of `asked`."""
    answer: Message


async def new_message(values: Values, step: ModelStep) -> Message:
    """Without its images, which stay values of their own."""
    shared, own = _arranged(step)
    start, rest = ["".join([await text_of(values, x) for x in parts]) for parts in (shared, own)]
    results = [
        ToolResult(
            call_id=each.call_id,
            name=each.name,
            text=await values.text(each.text),
            is_error=each.is_error,
        )
        for each in step.results
    ]
    return Message(
        role="user", text=start + rest, shared_chars=len(start), tool_results=tuple(results)
    )


def _arranged(step: ModelStep) -> tuple[list[Part], list[Part]]:
    """The parts that other requests begin with too, and the rest."""
    prompt = step.prompt
    if not step.document:
        return prompt[: step.shared_parts], prompt[step.shared_parts :]
    first = prompt[at := step.document[0]]
    if isinstance(first, Input):
        places = set(step.document)
        return [prompt[n] for n in step.document], [
            x for n, x in enumerate(prompt) if n not in places
        ]
    pointer = f'(the input from "{DOCUMENT}", above)'
    return [Input(source=DOCUMENT, text=first)], [*prompt[:at], pointer, *prompt[at + 1 :]]


async def request_for(
    values: Values,
    step: ModelStep,
    asked: Message,
    model_id: str,
    sees_images: bool = True,
    recent: RecentTurns[StoredTurn] | None = None,
) -> ModelRequest:
    """Returns all that a provider is sent for the step, whose new message is `asked`."""
    toolsets = [json.loads(await values.text(each)) for each in step.toolsets]
    is_shared = step.shared_parts or step.document is not None
    return ModelRequest(
        model=model_id,
        system=(await values.join(step.system)).lstrip(),
        messages=await messages_for(values, step, asked, sees_images, recent),
        max_tokens=step.allowed_tokens,
        tools=tuple(ToolSpec(**spec) for specs in toolsets for spec in specs),
        output_schema=step.output_schema,
        output=step.output,
        image_size=step.image_size,
        effort=step.effort,
        temperature=step.temperature,
        cache="conversation" if step.toolsets else "system" if is_shared else None,
    )


async def messages_for(
    values: Values,
    step: ModelStep,
    asked: Message,
    sees_images: bool,
    recent: RecentTurns[StoredTurn] | None = None,
) -> tuple[Message, ...]:
    """Returns the whole conversation for a provider, ending with `asked`."""

    async def shown(message: Message, images: Sequence[Ref]) -> Message:
        if images and not sees_images:
            return message.model_copy(update={"text": message.text + UNSEEN_IMAGES})
        loaded = [await image_of(values, image) for image in images]
        return message.model_copy(update={"images": tuple(loaded)}) if loaded else message

    newest_first = [await shown(asked, step.new_images)]
    own = True
    for turn in await _turns(values, step.transcript, recent):
        # A provider's signed reasoning holds only under the prompt and tools that produced it.
        own = own and turn.speaker == step.speaker
        answer = turn.answer if own else turn.answer.model_copy(update={"native": None})
        newest_first += [
            answer,
            await shown(turn.asked, turn.images) if turn.images else turn.asked,
        ]
    if step.history:
        newest_first += [Message(**x) for x in json.loads(await values.text(step.history))][::-1]
    return tuple(newest_first[::-1] if step.toolsets else map(_in_words, newest_first[::-1]))


async def extended(
    values: Values, step: ModelStep, asked: Message, reply: ModelReply
) -> Transcript:
    """Stores a turn, and returns the transcript that ends with it."""
    answer = Message(
        role="assistant", text=reply.text, tool_calls=reply.tool_calls, native=reply.native
    )
    turn = StoredTurn(
        version=1,
        before=None,
        speaker=step.speaker or "",
        asked=asked,
        images=step.new_images,
        answer=answer,
    )
    # Reasoning that is sent back as a short signature may be billed at its full length.
    reasoning = reply.usage.output_tokens if reply.native and reply.usage else 0
    return await _followed_by(values, step.transcript, turn, reasoning)


async def move_results(call: Call, step: MoveResults) -> Outcome:
    """Stores the conversation anew, with a key in place of each older tool result."""
    values, turns = call.values, (await _turns(call.values, step.transcript))[::-1]
    left = sum(len(result.text.encode()) for turn in turns for result in turn.asked.tool_results)
    keep, moved = min(step.keep_bytes, left // 2), {}
    transcript: Transcript | None = None
    for turn in turns:
        results = []
        for result in turn.asked.tool_results:
            data = result.text.encode()
            if left > keep and len(data) > WORTH_MOVING_BYTES:
                whole = await values.put(data)
                moved[key_of(whole)] = whole
                result = result.model_copy(update={"text": moved_note(key_of(whole), len(data))})
            left -= len(data)
            results.append(result)
        asked = turn.asked.model_copy(update={"tool_results": tuple(results)})
        # A provider's signed reasoning holds only after the very turns that came before it.
        answer = turn.answer.model_copy(update={"native": None})
        shorter = turn.model_copy(update={"asked": asked, "answer": answer})
        transcript = await _followed_by(values, transcript, shorter)
    shortened = transcript if transcript and moved else step.transcript
    return succeeded(Moved(transcript=shortened, results=moved))


async def _turns(
    values: Values, transcript: Transcript | None, recent: RecentTurns[StoredTurn] | None = None
) -> list[StoredTurn]:
    """Newest first. Only those are read that `recent` lacks."""
    turns, at = [], transcript.last_turn if transcript else None
    while at:
        if recent and (known := recent.take(values.name, at.ref)):
            turns += known
            break
        turns.append(StoredTurn.model_validate_json(await values.get(at.ref)))
        at = turns[-1].before
    if recent and transcript:
        recent.keep(values.name, transcript, turns)
    return turns


async def _followed_by(
    values: Values, earlier: Transcript | None, turn: StoredTurn, unseen_tokens: int = 0
) -> Transcript:
    turn = turn.model_copy(update={"before": earlier.last_turn if earlier else None})
    stored = await values.put(turn.model_dump_json(exclude_defaults=True).encode())
    return Transcript(
        last_turn=stored,
        size=(earlier.size if earlier else 0) + stored.size + unseen_tokens + PER_TURN_TOKENS,
        images=(earlier.images if earlier else 0) + len(turn.images),
    )


def likely_tokens(request: ModelRequest) -> int:
    """An estimate of a request's input, where `ModelStep.input_bound` is the most it could be."""
    texts = [request.system, *(tool.model_dump_json() for tool in request.tools)]
    size = len("".join(texts).encode(errors="replace")) + sum(map(_likely_bytes, request.messages))
    return size // USUAL_BYTES_PER_TOKEN


@once_for_each
def _likely_bytes(message: Message) -> int:
    texts = [message.text, *(each.text for each in message.tool_results)]
    texts += [str(each.arguments) for each in message.tool_calls]
    images = len(message.images) * USUAL_IMAGE_TOKENS * USUAL_BYTES_PER_TOKEN
    return len("".join(texts).encode(errors="replace")) + images


async def image_of(values: Values, image: Ref) -> Image:
    """Loads an image from the run's values."""
    return Image(media_type=image.media_type or "image/png", data=await values.get(image.ref))


async def text_of(values: Values, part: Part) -> str:
    """Returns a prompt's part as it is sent."""
    if isinstance(part, Input):
        text = None if part.text is None else await values.text(part.text)
        if text and part.span:
            text = text.encode()[slice(*part.span)].decode(errors="ignore")
        return quoted(part.source, text)
    return await values.text(part)


def _in_words(message: Message) -> Message:
    """Some providers refuse tool calls in a conversation that offers no tools."""
    if not (message.tool_calls or message.tool_results):
        return message
    calls = [f"(called {c.name} with {to_json(c.arguments).decode()})" for c in message.tool_calls]
    results = [quoted(each.name, each.text) for each in message.tool_results]
    text = "\n".join(filter(None, [*results, message.text, *calls]))
    return Message(role=message.role, text=text, images=message.images)


UNSEEN_IMAGES = "\n\n(You are not shown the images that came with this. Do not guess at them.)"
