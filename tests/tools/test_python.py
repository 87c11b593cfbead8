import asyncio
import json
import sys
import threading
from datetime import date
from functools import partial

import pytest
from pydantic import BaseModel, Field

from smythe_temporal import idempotency_key, tool, using_idempotency_key
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.tools import ToolOutcomeUnknown
from smythe_temporal.tools.python import PythonTool


class Order(BaseModel):
    item: str
    due: date


def repeat(order: Order, /, schema: int = Field(2, gt=0)) -> list[Order]:
    """Repeat an order.

    Args:
        schema: How many times.
    """
    return [order] * schema


def test_the_schema_comes_from_the_signature_and_docstring():
    offered = PythonTool(repeat).offered
    schema = offered.spec.input_schema
    assert (offered.spec.name, offered.spec.description) == ("repeat", "Repeat an order.")
    assert schema["required"] == ["order"]
    assert schema["properties"]["schema"] == {
        "type": "integer",
        "default": 2,
        "exclusiveMinimum": 0,
        "description": "How many times.",
    }
    assert not (offered.read_only or offered.idempotent or offered.needs_approval)


async def test_arguments_are_converted_and_the_result_is_json():
    order = {"item": "tea", "due": "2030-01-02"}
    assert json.loads((await PythonTool(repeat).call({"order": order}, 30)).text) == [order] * 2


async def test_wrong_arguments_are_named_to_the_model():
    output = await PythonTool(repeat).call({"order": {"item": "tea"}, "times": 1}, 30)
    assert output.is_error and "order.due: Field required" in output.text and "times" in output.text


async def test_the_decorator_leaves_a_method_callable():
    class Shop:
        @tool(name="stock", read_only=True, needs_approval=True)
        async def count(self, item: str) -> int:
            return len(item)

    made = PythonTool(Shop().count)
    assert (made.name, made.offered.idempotent, made.offered.needs_approval) == (
        "stock",
        True,
        True,
    )
    assert await Shop().count("tea") == 3 and (await made.call({"item": "tea"}, 30)).text == "3"


async def test_what_a_partial_fixes_is_hidden_from_the_model():
    @tool
    def greet(name: str, password: str) -> str:
        return f"{name}:{password}"

    made = PythonTool(partial(greet, password="hidden"))
    assert "hidden" not in str(made.offered)
    assert (await made.call({"name": "a"}, 30)).text == "a:hidden"
    assert (await made.call({"name": "a", "password": "b"}, 30)).is_error


def own_timeout():
    raise TimeoutError("the database is slow")


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(3), "SystemExit: 3"),
        (lambda: next(iter(())), "StopIteration"),
        (own_timeout, "the database is slow"),
    ],
)
async def test_an_exception_is_an_error_result(function, text):
    output = await PythonTool(function).call({}, 30)
    assert output.is_error and text in output.text


async def test_a_timeout_is_an_unknown_outcome():
    release = threading.Event()
    for function in (lambda: release.wait(), asyncio.Event().wait):
        with pytest.raises(ToolOutcomeUnknown, match=r"no result within 0.05 s"):
            await PythonTool(function).call({}, 0.05)
    release.set()


async def test_calls_side_by_side_each_see_their_own_key():
    meeting = threading.Barrier(12, timeout=30)

    def key() -> str:
        meeting.wait()
        return idempotency_key()

    async def call(given):
        with using_idempotency_key(given):
            return (await PythonTool(key).call({}, 30)).text

    keys = [str(number) for number in range(12)]
    assert await asyncio.gather(*map(call, keys)) == keys
    with pytest.raises(SmytheError, match="only inside a tool"):
        idempotency_key()


def takes_a_thread(thread: threading.Thread): ...


@pytest.mark.parametrize("function", [takes_a_thread, lambda *words: words])
def test_a_function_with_no_schema_is_refused(function):
    with pytest.raises(BadInput, match="cannot be a tool"):
        PythonTool(function)


async def test_a_tool_that_awaits_something_cancelled_has_only_failed():
    async def fetch():
        (pending := asyncio.Future()).cancel()
        await pending

    output = await PythonTool(fetch).call({}, 5)
    assert output.is_error and "cancelled" in output.text
