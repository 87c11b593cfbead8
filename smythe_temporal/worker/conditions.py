"""Evaluates a node's condition, and picks the fields that its texts name."""

import asyncio
import json
import re
from collections.abc import Mapping
from typing import Any

from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.references import (
    INPUTS,
    OUTPUTS,
    Evaluate,
    Evaluation,
    FieldValue,
    Source,
    path_of,
)
from smythe_temporal.spec.schemas import Path, json_or_text, json_type
from smythe_temporal.worker.call import Call, succeeded

PATIENCE_S = 30
"""For a condition with a macro, which alone can take long."""
_TEST_FIRST = " Test first for what may be missing, with has(id.field) or id != null."


async def evaluate(call: Call, step: Evaluate) -> Outcome:
    """Says whether the condition holds, and if it does gives each field's text."""
    inputs = {name: Source(texts=[value]) for name, value in step.inputs.items()}
    if step.when and not await _holds(call, step, step.when, inputs):
        return succeeded(Evaluation(holds=False))
    sources, fields = {**step.outputs, **inputs}, {}
    for name in step.fields:
        root, *keys = path_of(name, sources) or ()
        source = sources[str(root)]
        value = _field(await _value(call, source), tuple(keys), name, source.has_schema)
        is_json = not isinstance(value, str)
        text = json.dumps(value, ensure_ascii=False) if is_json else value
        fields[name] = FieldValue(text=await call.keep(text), is_json=is_json)
    return succeeded(Evaluation(fields=fields))


async def _holds(call: Call, step: Evaluate, when: str, inputs: Mapping[str, Source]) -> bool:
    from smythe_temporal.spec.cel import Condition

    condition = Condition(when)
    names, tables = {**inputs, **step.outputs}, {OUTPUTS: step.outputs, INPUTS: inputs}
    read: dict[tuple[str, ...], Source] = {}
    as_text = {use.path for use in condition.uses if use.as_text}
    for name, *keys in (use.path for use in condition.uses):
        if name in names:
            read[name,] = names[name]
        elif name in tables:
            wanted = [key for key in tables[name] if keys[:1] in ([], [None], [key])]
            read |= {(name, key): tables[name][key] for key in wanted}
    if step.is_a_gate and any(source.is_incomplete for source in read.values()):
        return True
    values: dict[str, Any] = {table: {} for table in tables if table not in names}
    for path, source in read.items():
        value = await _value(call, source, as_text=path in as_text)
        (values[path[0]] if path[1:] else values)[path[-1]] = value
    try:
        if condition.loops:
            return await _in_a_child(when, values)
        return await asyncio.to_thread(condition.holds, values)
    except BadInput as error:
        advice = _TEST_FIRST if re.search("null|no field", str(error)) else ""
        mend = f"Mend `when: {when[:200]}`.{advice}"
        raise BadInput(f"Its condition cannot be evaluated: {error}. {mend}") from None


async def _in_a_child(when: str, values: dict[str, Any]) -> bool:
    """Nested macros can take any time or memory, and native code stops only with its process."""
    from smythe_temporal.documents.isolation import in_child_async
    from smythe_temporal.documents.readers.model import Unread
    from smythe_temporal.spec.cel import verdict

    try:
        async with asyncio.timeout(PATIENCE_S):
            result = await in_child_async(verdict, when, values)
    except (TimeoutError, Unread):
        result = "it takes too much time or memory"
    if isinstance(result, str):
        raise BadInput(result)
    return result


async def _value(call: Call, source: Source, as_text: bool = False) -> Any:
    """Null for a node that gave nothing, and a list for one that gave several outputs."""
    texts = [await call.values.text(each) for each in source.texts]
    values = [_parsed(text, as_text or source.is_text) for text in texts]
    return values if len(values) > 1 else next(iter(values), None)


def _parsed(text: str, as_text: bool) -> Any:
    value = json_or_text(text.strip())
    return text.strip() if as_text and isinstance(value, int | float) else value


def _field(value: Any, keys: Path, name: str, has_schema: bool) -> Any:
    """What a schema allows to be absent is null. Without one, the name may be misspelt."""
    for key in keys:
        if isinstance(value, dict) and str(key) in value:
            value = value[str(key)]
        elif isinstance(value, list) and isinstance(key, int) and key < len(value):
            value = value[key]
        elif value is None or has_schema:
            return None
        else:
            hint = did_you_mean(str(key), value if isinstance(value, dict) else ())
            raise BadInput(
                f"${{{name}}} cannot be filled in: the {json_type(value)} has no {key!r}."
                + (hint or " Give the node that makes it an `output_schema`.")
            )
    return value
