"""List prices from `genai-prices`, as a `Price` that a workflow can carry and compute with."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from smythe_temporal.providers.lookup import OFFLINE
from smythe_temporal.spec.prices import Price, Tier

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, TieredPrices

    Listed = dict[str, Decimal | TieredPrices]

# A compatible server sets its own prices, whatever its models are called, so it is not here.
_SELLERS = {"anthropic": "anthropic", "openai": "openai", "gemini": "google"}
_RATES = {
    "input_mtok": "input",
    "output_mtok": "output",
    "cache_read_mtok": "cache_read",
    "cache_write_mtok": "cache_write",
    "input_image_mtok": "image_input",
    "output_image_mtok": "image_output",
}
# No request of ours uses a hosted tool, an hour-long cache, audio or video input, and the image
# endpoint reports no cached tokens, so its image input is charged at the dearer, uncached rate.
_NEVER_INCURRED = {
    "web_searches_kcount",
    "storage_searches_kcount",
    "cache_write_1h_mtok",
    "input_audio_mtok",
    "cache_audio_read_mtok",
    "input_video_mtok",
    "cache_image_read_mtok",
}
# These pay a fee for each search whether or not they are given the tool.
_ALWAYS_SEARCHES = re.compile(r"-search-|deep-research")


def known_price(provider_name: str, model_id: str) -> Price | None:
    """Today's price, or None where it is unknown or has a part that `Price` would leave out."""
    if provider_name == OFFLINE:
        return Price(input=Decimal(0), output=Decimal(0))
    model = _find(_SELLERS[provider_name], model_id) if provider_name in _SELLERS else None
    if model is None or _ALWAYS_SEARCHES.search(model.id):
        return None
    today = vars(model.get_prices(datetime.now(UTC)))
    listed = {k: v for k, v in today.items() if v is not None and k not in _NEVER_INCURRED}
    if not {"input_mtok", "output_mtok"} <= listed.keys() <= _RATES.keys():
        return None
    starts = {tier.start for rate in listed.values() for tier in getattr(rate, "tiers", ())}
    tiers = tuple(Tier(above=start, **_rates(listed, start + 1)) for start in sorted(starts))
    return Price(tiers=tiers, context_tokens=model.context_window, **_rates(listed, 0))


def _find(seller: str, model_id: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model_id, None, seller, None)[1]
    except LookupError:
        return None


def _rates(listed: "Listed", input_tokens: int) -> dict[str, Decimal]:
    return {_RATES[key]: _rate(rate, input_tokens) for key, rate in listed.items()}


def _rate(rate: "Decimal | TieredPrices", input_tokens: int) -> Decimal:
    if isinstance(rate, Decimal):
        return rate
    reached = [tier.price for tier in rate.tiers if input_tokens > tier.start]
    return reached[-1] if reached else rate.base
