"""Whatever escapes from users' code, and whatever it returns, it runs once."""

import asyncio
import logging

import pytest

from smythe_temporal import DeterministicArchitect, ProviderRejected, Swarm, Task
from smythe_temporal.client.results import executions_of
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.worker.call import NotSent
from tests.support.graphs import finish, graph, node, waiting_at


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


ESCAPES = [
    SystemExit(0),
    KeyboardInterrupt(),
    GeneratorExit(),
    asyncio.CancelledError(),
    BaseExceptionGroup("several", [SystemExit(1)]),
    Unprintable(),
    NotSent("from a Swarm inside", 0.1),
    StoreError("from a Swarm inside"),
    ValueError("half a character: \ud800"),
]


@pytest.fixture(autouse=True)
def unlogged():
    """pytest-xdist cannot send a captured log that holds half a character."""
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize("kind", ["plain", "awaited", "provider"])
async def test_an_activity_or_a_provider_that_raises_fails_once(home, kind):
    calls = []

    def plain(number: int):
        calls.append(number)
        raise ESCAPES[number]

    async def awaited(number: int):
        plain(number)

    class Own:
        async def complete(self, request):
            plain(int(request.messages[-1].text))

    work = {"kind": "activity", "activity": kind} if kind != "provider" else {}
    nodes = [
        {"id": f"n{n}", "label": str(n), "failure_policy": "skip"} | (work and work | {"args": [n]})
        for n in range(len(ESCAPES))
    ]
    state = await finish(Swarm(activities=[plain, awaited], provider=Own()), graph(*nodes))
    assert sorted(calls) == list(range(len(ESCAPES)))
    assert all(each.error for each in state.nodes) and "SystemExit: 0" in state.nodes[0].error


async def test_a_tool_that_raises_is_an_error_for_the_model(home, sim):
    calls = []

    async def act(number: int):
        calls.append(number)
        raise ESCAPES[number]

    turn = [["act", {"number": n}] for n in range(len(ESCAPES))]
    work = graph(node("a", sim={"tools": [turn]}, agent={"tools": ["act"]}))
    assert (await finish(Swarm(tools=[act]), work)).status == "completed"
    assert sorted(calls) == list(range(len(ESCAPES)))


async def test_an_architect_that_exits_fails_once(home):
    calls = []

    class Exits(DeterministicArchitect):
        def plan(self, task):
            calls.append(task)
            raise SystemExit(0)

    state = await finish(Swarm(architect=Exits()), Task(goal="Anything"))
    assert (state.status, len(calls)) == ("failed", 1) and "SystemExit" in state.error


async def test_an_effect_whose_result_is_not_json_goes_to_a_person(home):
    calls = []

    def pay():
        calls.append(1)
        return b"\xff"

    work = graph({"id": "pay", "kind": "activity", "activity": "pay", "failure_policy": "retry"})
    handle = await Swarm(activities=[pay]).start_async(work)
    await waiting_at(handle, "pay:unknown")
    await handle.revise("pay:unknown", "paid")
    assert ((await handle.wait()).output, calls) == ("paid", [1])


@pytest.mark.parametrize(
    ("words", "status"), [("No credit.", "unavailable"), ("The text is too long.", "rejected")]
)
async def test_an_own_providers_refusal_is_sorted_by_its_words(home, connection, words, status):
    class Own:
        async def complete(self, request):
            raise ProviderRejected(words)

    state = await finish(Swarm(provider=Own()), graph(node("a")))
    (step,) = (await executions_of(connection, state.id))[-1].steps.values()
    assert (step.outcome.status, state.cost_usd) == (status, 0) and words in state.error
