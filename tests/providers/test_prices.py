from datetime import UTC, datetime, timedelta
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data import providers
from genai_prices.types import ConditionalPrice, ModelPrice, StartDateConstraint

from smythe_temporal.providers import known_price, prices
from smythe_temporal.spec.prices import Price, Usage

SELLERS = {"anthropic": "anthropic", "openai": "openai", "gemini": "google", "vertex": "google"}
THEIR_NAMES = {
    "image_input_tokens": "input_image_tokens",
    "image_output_tokens": "output_image_tokens",
}


def usages(price):
    for size in (1000, 900_000, *(tier.above + n for tier in price.tiers for n in (0, 1))):
        totals = {"input_tokens": size, "output_tokens": 777}
        yield Usage(**totals)
        yield Usage(**totals, cache_read_tokens=300, cache_write_tokens=200)
        yield Usage(**totals, image_input_tokens=400, image_output_tokens=700)


@pytest.mark.parametrize(("name", "seller"), SELLERS.items())
def test_every_known_price_agrees_with_genai_prices(name, seller):
    listed = next(provider for provider in providers if provider.id == seller).models
    priced = {model.id: price for model in listed if (price := known_price(name, model.id))}
    assert len(priced) > len(listed) / 2
    for model_id, price in priced.items():
        for usage in usages(price):
            counts = {THEIR_NAMES.get(k, k): v for k, v in usage.model_dump().items() if v}
            bill = genai_prices.calc_price(
                genai_prices.Usage(**counts), model_id, provider_id=seller
            )
            assert price.cost(usage) == bill.total_price, (model_id, usage)
            assert bill.total_price <= price.worst_case(usage.input_tokens, usage.output_tokens)


def test_a_dated_id_has_its_models_price_and_context():
    price = known_price("anthropic", "claude-haiku-4-5-20251001")
    assert (price.input, price.output, price.context_tokens) == (1, 5, 200_000)


@pytest.mark.parametrize(
    ("name", "model_id"),
    [
        ("openai", "no-such-model"),
        ("openai", "whisper-1"),
        ("openai", "gpt-audio"),
        ("openai", "gpt-4o-search-preview"),
        ("gemini", "gemma-3"),
        ("openai-chat", "gpt-6-luna"),
        ("azure", "gpt-6-luna"),
        ("mine", "gpt-6-luna"),
    ],
)
def test_a_price_that_could_be_too_low_is_unknown(name, model_id):
    assert known_price(name, model_id) is None


def test_offline_is_free():
    assert known_price("offline", "offline").worst_case(10**6, 10**6) == 0


MILLION_OUT = Usage(output_tokens=10**6)


@pytest.mark.parametrize(
    ("name", "model_id", "factor"),
    [
        ("anthropic", "claude-sonnet-5-6", "1.1"),
        ("anthropic", "claude-haiku-4-5", "1"),
        ("openai", "gpt-6.2-sol", "1.1"),
        ("vertex", "claude-haiku-4-5@20251001", "1.1"),
        ("vertex", "gemini-4-hydrogen", "1.1"),
        ("gemini", "gemini-4-hydrogen", "1"),
    ],
)
def test_a_call_in_one_region_costs_more_and_is_reserved_for(name, model_id, factor):
    price = known_price(name, model_id)
    dearer = price.cost(MILLION_OUT.model_copy(update={"regional": True}))
    assert dearer == price.cost(MILLION_OUT) * Decimal(factor) == price.worst_case(0, 10**6)
    assert price.output_tokens_for(dearer, 0) == 10**6


@pytest.mark.parametrize(("prefix", "usd"), [("global.", 10), ("us.", 11), ("", 11)])
def test_a_bedrock_id_says_whether_it_is_regional(prefix, usd):
    assert known_price("bedrock", f"{prefix}anthropic.claude-sonnet-5-5").cost(MILLION_OUT) == usd


def listed_as(monkeypatch, listing):
    monkeypatch.setattr(prices._find("anthropic", "claude-haiku-4-5"), "prices", listing)
    return known_price("anthropic", "claude-haiku-4-5")


def test_a_run_that_is_open_over_a_rise_pays_it_from_its_day(monkeypatch):
    now = datetime.now(UTC)
    then = now + timedelta(days=3)
    cheap, dear = (ModelPrice(input_mtok=Decimal(1), output_mtok=Decimal(n)) for n in (5, 8))
    rise = ConditionalPrice(StartDateConstraint(then.date()), prices=dear)
    price = listed_as(monkeypatch, [ConditionalPrice(prices=cheap), rise])
    carried = Price.model_validate_json(price.model_dump_json(exclude_defaults=True))
    assert [carried.at(when).cost(MILLION_OUT) for when in (now, then)] == [5, 8]
    assert carried.worst_case(0, 10**6) == 8


@pytest.mark.parametrize(
    ("key", "rates"),
    [
        ("code_executions_kcount", (1, 5, None)),
        ("cache_write_12h_mtok", (1, 5, None)),
        ("output_audio_mtok", (1, 5, None)),
        ("cache_write_5m_mtok", (1, 5, 7)),
        ("output_reasoning_mtok", (1, 7, None)),
        ("requests_kcount", None),
    ],
)
def test_a_new_rate_unprices_a_model_only_if_every_request_pays_a_fee(monkeypatch, key, rates):
    listing = ModelPrice(input_mtok=Decimal(1), output_mtok=Decimal(5))
    vars(listing)[key] = Decimal(7)
    price = listed_as(monkeypatch, listing)
    assert (price and (price.input, price.output, price.cache_write)) == rates
