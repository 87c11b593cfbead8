"""Runs one of the company's own activities as a step."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from temporalio.exceptions import ApplicationError

from smythe_temporal.nodes.activity.heartbeats import Heartbeats
from smythe_temporal.nodes.activity.spec import ActivityStep, Arguments, FillArguments
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.payloads import LARGEST_IN_HISTORY
from smythe_temporal.spec.schemas import json_or_text, parse_json
from smythe_temporal.spec.steps import Output
from smythe_temporal.spec.values import split_template
from smythe_temporal.storage.values import Values
from smythe_temporal.tools.calling import describe_error, using_idempotency_key
from smythe_temporal.worker.call import Call, NotSent, failed, succeeded
from smythe_temporal.worker.sdk_internals import activity_name

Function = Callable[..., Any]


def by_name(functions: Iterable[Function]) -> dict[str, Function]:
    """Under the name that `@activity.defn` gave, or else the function's own."""
    return {activity_name(each): each for each in functions}


async def run(call: Call, step: ActivityStep) -> Outcome:
    """Calls the activity with its arguments filled in and converted."""
    function = call.toolbox.activities.get(step.name)
    if function is None:
        raise NotSent(f"A worker lacks the activity {step.name!r}. Start each with the same --app.")
    arguments = await arguments_of(call.values, step)
    try:
        bound = _typed(function, arguments)
    except (TypeError, ValidationError) as error:
        wrong = f"`args` do not fit {step.name}{inspect.signature(function)}: {error}"
        return failed(wrong, status="rejected", cost_usd=Decimal(0))
    heartbeats = Heartbeats(call, step.idempotency_key)
    await heartbeats.load()
    async with call.working():
        try:
            with using_idempotency_key(step.idempotency_key):
                result = await heartbeats.run(partial(function, *bound.args, **bound.kwargs))
        except Exception as error:
            final = isinstance(error, ApplicationError) and error.non_retryable
            message = f"{step.name} raised {describe_error(error)}"
            return failed(message, status="rejected" if final else "failed", cost_usd=Decimal(0))
    try:
        text = result if isinstance(result, str) else to_json(result, fallback=str).decode()
    except Exception as error:
        message = f"{step.name} ran, but its result is not JSON ({describe_error(error)})."
        # A failure would be tried again by `retry` or a resume, so a person decides instead.
        status = "rejected" if step.repeatable else "lost"
        return failed(message, status=status, cost_usd=Decimal(0))
    return succeeded(Output(text=text if step.gives_a_verdict else await call.keep(text)))


async def fill_arguments(call: Call, step: FillArguments) -> Outcome:
    """Gives the arguments as plain JSON, unless they are too large for Temporal to carry."""
    args = await arguments_of(call.values, step.call)
    if (size := len(to_json(args))) > LARGEST_IN_HISTORY:
        raise BadInput(
            f"The arguments have {size:,} bytes, and a call to another queue may have "
            f"{LARGEST_IN_HISTORY:,}. Pass less, or give the function to Swarm(activities=[…])."
        )
    return succeeded(Arguments(args=args))


async def arguments_of(values: Values, step: ActivityStep) -> Any:
    """Returns the step's `args` with each placeholder filled in."""
    texts = {
        name: None if pieces is None else await values.join(pieces)
        for name, pieces in step.values.items()
    }
    return _filled(step.args, texts, step.json_values)


def bind(function: Function, args: list[Any] | dict[str, Any]) -> inspect.BoundArguments:
    """Matches `args` to the function's parameters, or raises `TypeError`."""
    signature = inspect.signature(function)
    return signature.bind(**args) if isinstance(args, dict) else signature.bind(*args)


def _filled(value: Any, texts: Mapping[str, str | None], as_json: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, texts, as_json) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, texts, as_json) for item in value]
    if not isinstance(value, str):
        return value
    pieces = list(split_template(value))
    if len(pieces) == 2 and pieces[0][0] == pieces[1][0] == "":
        text = texts[pieces[0][1] or ""]  # so that a skipped node arrives as None
        return json_or_text(text) if text and pieces[0][1] in as_json else text
    return "".join(literal + (texts.get(name or "") or "") for literal, name in pieces)


def _typed(function: Function, args: list[Any] | dict[str, Any]) -> inspect.BoundArguments:
    """Converts each argument to its annotation, reading text as JSON where that needs it."""
    bound, hints = bind(function, args), get_type_hints(function)
    for name, value in bound.arguments.items():
        parameter = bound.signature.parameters[name]
        if name in hints and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            bound.arguments[name] = _converted(value, TypeAdapter(hints[name]))
    return bound


def _converted(value: Any, adapter: TypeAdapter[Any]) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):
            return adapter.validate_python(value)
        with suppress(ValueError):
            value = parse_json(value)
    return adapter.validate_python(value)
