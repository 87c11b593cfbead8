"""Answers a model step from an earlier run that asked the same thing."""

import json

from smythe_temporal.spec.steps import ModelStep, Output
from smythe_temporal.spec.values import Ref
from smythe_temporal.steps.call import Call
from smythe_temporal.storage.errors import StoreError


async def reused(call: Call, step: ModelStep) -> Output | None:
    if step.reuse is None:
        return None
    index = await call.cached(step.reuse.index, json.loads)
    by_node = index.get(step.content_key())
    if not by_node:
        return None
    output = Output.model_validate(by_node.get(call.node) or next(iter(by_node.values())))
    old = call.site.store.of(step.reuse.run)
    held = [output.text, *output.images, *(use.arguments for use in output.calls)]
    # Earlier turns are here already: the key covers the transcript that leads up to this one.
    held += [output.transcript.last_turn] if output.transcript else []
    try:
        copies = [await old.get(value.ref) for value in held if isinstance(value, Ref)]
    except StoreError:
        return None  # the old run has been deleted since
    for data in copies:
        await call.values.put(data)
    return output
