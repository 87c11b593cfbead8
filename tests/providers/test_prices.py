import genai_prices
import pytest
from genai_prices.data import providers

from smythe_temporal.providers import known_price
from smythe_temporal.spec.prices import Usage

SELLERS = {"anthropic": "anthropic", "openai": "openai", "gemini": "google"}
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
        ("mine", "gpt-6-luna"),
    ],
)
def test_a_price_that_could_be_too_low_is_unknown(name, model_id):
    assert known_price(name, model_id) is None


def test_offline_is_free():
    assert known_price("offline", "offline").worst_case(10**6, 10**6) == 0
