"""Model providers and their prices. Importing this loads no SDK: each one costs seconds."""

from smythe_temporal.providers.lookup import default_model, load_provider, split_model
from smythe_temporal.providers.prices import known_price
from smythe_temporal.providers.traits import traits_of

__all__ = ["default_model", "known_price", "load_provider", "split_model", "traits_of"]
