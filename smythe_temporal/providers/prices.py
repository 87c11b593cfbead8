"""List prices from `genai-prices`, as a `Price` that a workflow can carry and compute with."""

import re
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from smythe_temporal.providers.lookup import OFFLINE, WITH_BATCHES
from smythe_temporal.spec.prices import DatedRates, Price, Tier

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, TieredPrices

# A compatible server sets its own prices, whatever its models are called, so it is not here.
# Nor is Azure, where a deployment's name says neither its model nor its kind of billing.
_SELLERS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "gemini": "google",
    "vertex": "google",
    "bedrock": "aws",
}
# The models that cost a tenth more when held to a region. Bedrock's ids have that in their rates.
_REGIONAL = {
    "anthropic": r"claude-[a-z]+-(4-[6-9]|[5-9])",
    "openai": r"gpt-(5\.[4-9]|[6-9]|image-[2-9])",
    "vertex": r"claude-[a-z]+-(4-[5-9]|[5-9])|gemini-[3-9]",
}
# Which of our rates a listed one counts towards: the first that matches. Where several count
# towards one, as `cache_write_5m_mtok` would beside `cache_write_mtok`, the dearest is taken.
_RATES = {
    "cache_write": r"cache.*write",
    "cache_read": r"cache",
    "image_output": r"output.*image",
    "image_input": r"image",
    "output": r"output|reasoning",
    "input": r"",
}
# No request of ours asks for a cache that lasts hours, or has audio or video, and the image
# endpoint reports no cached tokens, so its image input is charged at the dearer, uncached rate.
_NEVER_INCURRED = re.compile(r"_\d+h_|audio|video|cache_image")
# These pay for searches or for speech whether or not they are asked for any.
_ALWAYS_PAYS_MORE = re.compile(r"-search-|deep-research|audio|realtime|-tts|-live")


def known_price(provider_name: str, model_id: str) -> Price | None:
    """Returns the list price with its announced changes, or None if it could be too low."""
    if provider_name == OFFLINE:
        return Price(input=Decimal(0), output=Decimal(0))
    model = _find(_SELLERS[provider_name], model_id) if provider_name in _SELLERS else None
    if model is None or _ALWAYS_PAYS_MORE.search(model.id) or not (live := _listed(model, None)):
        return None
    batch = _listed(model, "batch") if provider_name in WITH_BATCHES else None
    regional = provider_name in _REGIONAL and re.match(_REGIONAL[provider_name], model.id)
    factor = Decimal("1.1" if regional else 1)
    cheaper = Price(**batch) if batch and batch != live else None
    return Price(context_tokens=model.context_window, regional_factor=factor, batch=cheaper, **live)


def _listed(model: "ModelInfo", processing: str | None) -> dict[str, Any] | None:
    """Today's rates, and the changes that have been announced."""
    now = datetime.now(UTC)
    periods = [*(model.prices if isinstance(model.prices, list) else ())]
    variants = (model.price_variants or ()) if processing else ()
    starts = (getattr(each.constraint, "start_date", None) for each in [*periods, *variants])
    later = tuple(
        DatedRates(starts=day, **rates)
        for day in sorted({day for day in starts if day and day > now.date()})
        if (rates := _rates_at(model, datetime.combine(day, time(), UTC), processing))
    )
    today = _rates_at(model, now, processing)
    return today and {**today, "later": later}


def _rates_at(model: "ModelInfo", when: datetime, processing: str | None) -> dict[str, Any] | None:
    """Fees other than for tokens are for hosted tools and files, unless each request pays one."""
    prices = model.get_prices(when, {"processing": processing} if processing else None)
    listed = {key: rate for key, rate in vars(prices).items() if rate is not None}
    if "requests_kcount" in listed or not {"input_mtok", "output_mtok"} <= listed.keys():
        return None
    tokens = {k: v for k, v in listed.items() if "_mtok" in k and not _NEVER_INCURRED.search(k)}
    starts = {tier.start for rate in tokens.values() for tier in getattr(rate, "tiers", ())}
    tiers = tuple(Tier(above=start, **_rates(tokens, start + 1)) for start in sorted(starts))
    return {"tiers": tiers, **_rates(tokens, 0)}


def _find(seller: str, model_id: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model_id, None, seller, None)[1]
    except LookupError:
        return None


def _rates(listed: "dict[str, Decimal | TieredPrices]", input_tokens: int) -> dict[str, Decimal]:
    rates: dict[str, Decimal] = {}
    for key, rate in listed.items():
        name = next(name for name, words in _RATES.items() if re.search(words, key))
        rates[name] = max(_rate(rate, input_tokens), rates.get(name, Decimal(0)))
    return rates


def _rate(rate: "Decimal | TieredPrices", input_tokens: int) -> Decimal:
    if isinstance(rate, Decimal):
        return rate
    reached = [tier.price for tier in rate.tiers if input_tokens > tier.start]
    return reached[-1] if reached else rate.base
