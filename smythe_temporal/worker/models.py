"""The providers and prices that one worker has."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal

from smythe_temporal.providers import default_model, known_price, load_provider, split_model
from smythe_temporal.providers.lookup import WITH_BATCHES, usual_model
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.limits import Limit
from smythe_temporal.spec.prices import Price
from smythe_temporal.spec.provider import Provider

CUSTOM = "custom"


class Models:
    """A model's full name is `provider:id`. Plans hold only full names."""

    def __init__(
        self,
        provider: Provider | None = None,
        default: str | None = None,
        prices: Mapping[str, Price] | None = None,
        limits: Mapping[str, Limit] | None = None,
    ) -> None:
        self._own = getattr(provider, "name", CUSTOM) if provider else None
        self._providers = {self._own: provider} if provider and self._own else {}
        self._given = set(self._providers)
        self._stands_in = getattr(provider, "replaces_every_model", False)
        """A test's provider, which is free and also answers for the models that a graph names."""
        self._default = default
        self._prices = dict(prices or {})
        self.limits = dict(limits or {})
        """By provider, by a model's full name or by its id."""
        for name in self.limits.keys() - self._given if not provider else ():
            if not (_is_built_in(name) or _is_built_in(f"{name}:model")):
                raise BadInput(
                    f"`limits` has {name!r}, which is no provider or model. "
                    "Name one, as in 'anthropic' or 'anthropic:claude-haiku-4-5'."
                )

    def adopt(self, role: str, provider: Provider | None, model: str | None) -> str | None:
        """The full name of a model that an architect or synthesizer came with, if any."""
        if provider is None or provider is self._providers.get(self._own or "") or self._stands_in:
            return self.full_name(model) if model or provider else None
        kind = getattr(provider, "name", CUSTOM)
        self._providers[name := f"{kind}@{role}"] = provider
        self._given.add(name)
        id = (model or usual_model(kind) or "default").removeprefix(f"{kind}:")
        return f"{name}:{id}"

    @property
    def has_default(self) -> bool:
        """Whether a node that names no model has one."""
        with suppress(BadInput):
            return bool(self._default or self._unnamed())
        return False

    def full_name(self, name: str | None) -> str:
        """Returns `provider:id` for a model's name, or for the default model."""
        name = (name or self._default or "").strip() or self._unnamed()
        prefix, colon, _ = name.partition(":")
        if colon and prefix in self._given:
            return name
        if self._stands_in:
            return f"{self._own}:{name}"
        try:
            provider, id = split_model(name)
        except BadInput:
            if prefix == CUSTOM or "@" in prefix:
                return name
            if not self._own:
                raise
            return f"{self._own}:{name}"
        if provider == "offline":
            return provider
        return f"{provider if colon or not self._own else self._own}:{id}"

    def _unnamed(self) -> str:
        if not self._own:
            return default_model()
        return usual_model(self._own) or f"{self._own}:default"

    def price(self, full_name: str, declared: Mapping[str, Price] = {}) -> Price | None:
        """Returns the price that was declared, given or listed, in that order."""
        price, name = self._price(full_name, declared), _split(full_name)[0]
        given = self._providers[name] if name in self._given else None
        has_api = getattr(given, "batches", None) if given else name in WITH_BATCHES
        return price if has_api or not price else price.model_copy(update={"batch": None})

    def _price(self, full_name: str, declared: Mapping[str, Price]) -> Price | None:
        provider, id = _split(full_name)
        given = self._providers[provider] if provider in self._given else None
        for table in (declared, self._prices, getattr(given, "prices", None) or {}):
            if price := table.get(full_name) or table.get(id):
                return Price.model_validate(price)
        if self._stands_in and given:
            return Price(input=Decimal(0), output=Decimal(0))
        return known_price(provider.partition("@")[0], id)

    def load(self, full_name: str) -> tuple[Provider, str]:
        """The provider and its own id for the model. The first use imports an SDK."""
        name, id = _split(full_name)
        name = self._own if self._stands_in and self._own else name
        if name not in self._providers:
            if not _is_built_in(full_name):
                raise BadInput(
                    f"The model {full_name!r} belongs to a provider that this worker was not "
                    "given. Use the Swarm that has it: --app MODULE:SWARM."
                )
            self._providers[name] = load_provider(name)
        provider = self._providers[name]
        if hasattr(provider, "objection_to") and (objection := provider.objection_to(id)):
            raise BadInput(objection)
        return provider, id

    async def ready(self, full_name: str) -> tuple[Provider, str]:
        """Does what `load` does, without blocking the event loop."""
        if _split(full_name)[0] in self._providers:
            return self.load(full_name)
        return await asyncio.to_thread(self.load, full_name)

    def preload(self) -> None:
        """An import takes seconds, which would hold up the first steps and their heartbeats."""
        with suppress(BadInput):
            self.load(self.full_name(None))


def _split(full_name: str) -> tuple[str, str]:
    provider, _, id = full_name.partition(":")
    return provider, id or provider


def _is_built_in(full_name: str) -> bool:
    with suppress(BadInput):
        return bool(split_model(full_name))
    return False
