"""Each flag, layer and field changes what the provider receives or the caller sees."""

import re
from datetime import UTC, datetime

import pytest

from smythe_temporal import BadInput, DomainTemplate, MemoryAgent, MemoryConfig
from smythe_temporal.memory.hydration import DomainFacts
from smythe_temporal.memory.spec import LAYERS, Entry
from tests.memory.operations import block, edge, event, fact, skill, texts, trigger
from tests.memory.scripted import calling

pytestmark = pytest.mark.slow

EVERYTHING = [
    event("parcel episodic"),
    fact("Parcel", "parcel semantic"),
    skill("Parcels", "parcel procedural"),
    trigger("prospective"),
]


@pytest.mark.parametrize("layer", LAYERS)
async def test_a_layer_that_is_off_is_neither_written_nor_read(agent, model, layer):
    others = set(LAYERS) - {layer}
    agent.config = MemoryConfig(enabled_layers=others)
    model.will("Yes." + block(*EVERYTHING))
    await agent.run("Hello", "written", session_id="s")
    assert {each.layer for each in await agent.memory.entries("written")} == others
    operation = {"semantic": "upsert_node", "episodic": "create_event"}.get(layer)
    assert not operation or operation not in model.last.system

    await agent.memory.apply(EVERYTHING)
    earlier = [{"role": "user", "content": "working"}] if layer != "working" else None
    if not earlier:
        agent.config = MemoryConfig(enabled_layers=["working"])
        await agent.run("working", session_id="s")
        agent.config = MemoryConfig(enabled_layers=others)
    await agent.run("parcel", session_id="s", history=earlier)
    assert {name for name in LAYERS if name in str(model.last.request.messages)} == others


async def test_auto_hydrate_spreading_activation_and_recall_limit(agent, asked):
    await agent.memory.apply([fact("Van", "is blue"), fact("Bo", "drives"), edge("Bo", "Van")])

    async def recalled(**settings):
        return re.findall(r"\] (\w+):", (await asked("What is blue?", **settings)).prompt)

    assert await recalled() == ["Van", "Bo"]
    assert await recalled(spreading_activation=False) == await recalled(recall_limit=1) == ["Van"]
    assert await recalled(auto_hydrate=False) == []


async def test_auto_consolidate(agent, model, asked):
    model.will(*["Yes." + block(fact("a", "b"))] * 2)
    await agent.memory.apply([trigger("Once only")])
    assert "MEMORY_EXTRACT" not in (await asked("Hi")).system
    assert await agent.memory.entries() == []
    assert "MEMORY_EXTRACT" in (await asked("Hi", auto_consolidate=True)).system
    assert len(await agent.memory.entries()) == 5


async def test_history_token_budget(agent, model):
    agent.config = MemoryConfig(history_token_budget=10)
    for query in ("A long first message, over the budget", "Short", "Last"):
        await agent.run(query, session_id="s")
    assert model.last.history == [("user", "Short"), ("assistant", "Fine.")]


async def test_lazy_tooling(agent, model, asked):
    everything = {"weigh", "refund", "forecast"}
    assert (await asked("Ship it, weather allowing")).tools == everything
    await agent.memory.apply([skill("Shipping", "How to ship", "weigh")])
    assert (await asked("Ship it", lazy_tooling=False)).tools == everything
    assert (await asked("Ship it, weather allowing")).tools == {"weigh", "forecast", "more_tools"}
    model.will(calling("more_tools"), calling("refund", order=1))
    last = await asked("Ship it")
    assert (model.asked[-3].tools, last.tools) == (
        {"weigh", "more_tools"},
        {*everything, "more_tools"},
    )
    assert last.request.messages[-1].tool_results[0].text == "refunded"


def test_streaming_enabled(model):
    agent = MemoryAgent(model, memory=object(), config=MemoryConfig(streaming_enabled=False))
    for stream in (agent.stream, agent.stream_text, agent.stream_typed):
        with pytest.raises(BadInput, match="streaming_enabled"):
            stream("Hi")


async def test_enable_hms_prompt(agent, model, asked):
    assert MemoryAgent(model, enable_hms_prompt=True).config.enable_hms_prompt
    brief = re.findall("## (.*)", (await asked("Hi", auto_consolidate=True)).system)
    assert brief == ["Memory Context", "Memory Extraction", "Graph Operations"]
    full = (await asked("Hi", auto_consolidate=True, enable_hms_prompt=True)).system
    assert len(re.findall("## (.*)", full)) == 9
    assert '"default" alone' in full and "- weigh\n" in full


async def test_a_domain_is_onboarded(agent, model):
    domain = DomainTemplate(
        name="restaurants",
        instructions="Quote prices in pesos.",
        required_labels=["SOUL", "MENU", "HOURS"],
        onboarding_checklist=["business name", "location"],
        soul_schema={"business_name": "str", "founded_year": "int"},
    )
    agent.config = MemoryConfig(domain=domain)
    wrong = [fact("SOUL", founded_year="long ago"), fact("SOUL", busines_name="x")]
    right = [
        fact("SOUL", business_name="Marinos"),
        fact("Menu: steak", "30"),
        edge("SOUL", "HOURS"),
    ]
    model.will("Hello." + block(*wrong, *right))
    response = await agent.run("Hi")
    for told in (
        "restaurants",
        "pesos",
        "for: SOUL, MENU, HOURS.",
        "business name, location",
        "founded_year (int)",
    ):
        assert told in model.last.system
    assert ["should be int" in why or "Did you mean" in why for why in response.refused_ops] == [
        True
    ] * 2
    assert dict(await agent.missing()) == {
        "labels": ["HOURS"],
        "checklist": ["location"],
        "soul_fields": ["founded_year"],
    }
    await agent.run("Anything")
    assert "for: HOURS." in model.last.system and "label: location." in model.last.system
    assert "Marinos" in model.last.prompt
    assert (await agent.missing("other")).labels == ["SOUL", "MENU", "HOURS"]


@pytest.mark.parametrize(
    ("written", "read"),
    [("$1,250,000", "1,250,000"), ("1,200.5", "1,200.5"), ("12,50", None), ("high", None)],
)
def test_a_figure_is_watched_as_a_model_writes_it(written, read):
    domain, now = (
        DomainTemplate(name="d", monitoring={"thresholds": {"debt": 9}}),
        datetime.now(UTC),
    )
    bank = Entry(id="1", layer="semantic", text="", label="B", properties={"debt": written}, at=now)
    alerts = [f"debt of B is {read}, which is above 9."] if read else []
    assert DomainFacts(domain, [bank]).alerts(now) == alerts


async def test_monitoring(agent, model, asked):
    def watching(**monitoring):
        return DomainTemplate(name="d", monitoring=monitoring)

    agent.config = MemoryConfig(domain=watching(thresholds={"food cost": 35, "cash": {"min": 10}}))
    await agent.memory.apply([fact("Bank", "low", cash=12)], at="2020-01-01")
    model.will("Noted." + block(fact("Kitchen", "dear", food_cost="41%")))
    assert (await agent.run("Hi")).alerts == ["food cost of Kitchen is 41, which is above 35."]
    assert "food cost, cash" in model.last.system and "alert]" not in model.last.prompt
    low = await asked("Hm", domain=watching(thresholds={"cash": {"min": 20}}))
    assert "[alert] cash of Bank is 12, which is below 20." in low.prompt
    old = await asked(
        "Hm", domain=watching(thresholds={"cash": 99, "food_cost": 99}, check_interval_s=3600)
    )
    assert re.findall(r"alert\] (\w+).*due for a check", old.prompt) == ["cash"]
    assert texts(await agent.memory.entries(layer="semantic")) == ["dear", "low"]
