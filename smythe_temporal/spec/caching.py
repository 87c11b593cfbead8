"""What of a request others may repeat, and which requests have one entry in a prompt cache."""

from typing import NamedTuple, TypeGuard

from smythe_temporal.spec.base import digest
from smythe_temporal.spec.steps import ModelStep, Part, bytes_in
from smythe_temporal.spec.values import Input, Ref

WORTH_CACHING_BYTES = 4096


class Document(NamedTuple):
    """The long text that a request is about: a value in its texts, or else all its inputs."""

    parts: tuple[int, ...]
    """Its places in the prompt. It has none if it is in the system prompt."""
    name: str
    """The value's hash, or the source of the first input."""
    is_read_again: bool = False


def is_long(part: Part) -> TypeGuard[Ref]:
    """Whether it is a value that is worth a cache entry."""
    return isinstance(part, Ref) and part.size >= WORTH_CACHING_BYTES


def document_in(step: ModelStep) -> Document | None:
    """Returns the text that a first turn could share with other nodes, if that would pay."""
    price = step.price
    if not price or price.cache_read is None or price.cache_read >= price.input:
        return None
    if step.transcript or step.history or step.output != "text":
        return None
    prompt = step.prompt
    found = [
        Document((n,), part.ref, part in step.read_again)
        for n, part in enumerate(prompt)
        if is_long(part)
    ]
    if inputs := {n: part for n, part in enumerate(prompt) if isinstance(part, Input)}:
        found.append(Document(tuple(inputs), inputs[min(inputs)].source))

    def size(document: Document) -> int:
        return sum(bytes_in(prompt[n]) for n in document.parts)

    # What a map's items all begin with is cached only as long as nothing is put before it.
    least = max(WORTH_CACHING_BYTES, 2 * sum(map(bytes_in, prompt[: step.shared_parts])))
    if found and size(longest := max(found, key=size)) >= least:
        return longest
    in_system = [] if step.shared_parts else [part for part in step.system if is_long(part)]
    return Document((), max(in_system, key=bytes_in).ref) if in_system else None


def document_key(step: ModelStep, document: Document | None) -> str:
    """Equal for the steps that would have one cache entry for the document. Empty with none."""
    return _key(step, [step.prompt[n] for n in document.parts]) if document else ""


def prefix_key(step: ModelStep) -> str:
    """The same for what a map's items all begin with."""
    return _key(step, [*step.prompt[: step.shared_parts], ""]) if step.shared_parts else ""


def _key(step: ModelStep, parts: list[Part]) -> str:
    """Providers put the tools, the schema and the effort before the text, and we the images."""
    before = step.model, step.toolsets, step.output_schema, step.effort, step.system
    return digest(before, step.new_images, parts)
