"""Price arithmetic, in `Decimal`: what a call cost, and the most that it could."""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from smythe_temporal.spec.base import Frozen
from smythe_temporal.spec.errors import BadInput

MILLION = 1_000_000
Rate = Annotated[Decimal, Field(ge=0, le=MILLION)]


class Usage(Frozen):
    """The totals are inclusive: cached tokens are input, reasoning and image tokens are output."""

    input_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 0
    cache_read_tokens: NonNegativeInt = 0
    cache_write_tokens: NonNegativeInt = 0
    image_input_tokens: NonNegativeInt = 0
    image_output_tokens: NonNegativeInt = 0
    regional: bool = Field(default=False, exclude_if=lambda regional: not regional)
    """Whether the call was held to one region, which providers charge more for."""


class Rates(Frozen):
    """US dollars per million tokens. A rate left out is the plain input or output rate."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    image_input: Rate | None = None
    image_output: Rate | None = None


class Tier(Rates):
    """The rates for a call whose input is longer than a threshold."""

    above: PositiveInt
    """With more input tokens than this, these rates apply to every token of the call."""


class DatedRates(Rates):
    """The rates that a provider has announced for a later day."""

    starts: date
    """The first day, in UTC, on which they apply."""
    tiers: tuple[Tier, ...] = ()


class Price(Rates):
    """What a model costs, in US dollars per million tokens."""

    tiers: tuple[Tier, ...] = ()
    context_tokens: PositiveInt | None = None
    """The model's context window, where it is known."""
    regional_factor: Annotated[Decimal, Field(ge=1, le=100)] = Decimal(1)
    """What every rate is multiplied by for a call that is held to one region."""
    later: tuple[DatedRates, ...] = ()
    """Changes of price that a long run may meet."""
    batch: "Price | None" = None
    """The rates in the provider's batches. A model that has none is always called live."""

    def at(self, when: datetime) -> "Price":
        """Returns the price of a call that is made at this time, in UTC."""
        begun = [rates for rates in self.later if rates.starts <= when.date()]
        if not begun:
            return self
        latest = max(begun, key=lambda rates: rates.starts)
        return self.model_copy(update={name: rate for name, rate in latest if name != "starts"})

    def cost(self, usage: Usage) -> Decimal:
        """What a call with this usage costs."""
        rates = _reached(self, usage.input_tokens)[-1]
        total = usage.input_tokens * rates.input + usage.output_tokens * rates.output
        for tokens, rate, plain in (
            (usage.cache_read_tokens, rates.cache_read, rates.input),
            (usage.cache_write_tokens, rates.cache_write, rates.input),
            (usage.image_input_tokens, rates.image_input, rates.input),
            (usage.image_output_tokens, rates.image_output, rates.output),
        ):
            if rate is not None:
                total += tokens * (rate - plain)
        return total * (self.regional_factor if usage.regional else 1) / MILLION

    def worst_case(self, input_tokens: int, output_tokens: int) -> Decimal:
        """No call of at most these sizes costs more, whatever its tokens, region or day."""
        dearest_input, dearest_output = self._dearest(input_tokens)
        return (input_tokens * dearest_input + output_tokens * dearest_output) / MILLION

    def output_tokens_for(self, usd: Decimal, input_tokens: int) -> int:
        """How long a reply is sure to cost no more than `usd`."""
        dearest_input, dearest_output = self._dearest(input_tokens)
        left = usd * MILLION - input_tokens * dearest_input
        return int(left / dearest_output) if left > 0 and dearest_output else 0

    def _dearest(self, input_tokens: int) -> tuple[Decimal, Decimal]:
        periods: list[Price | DatedRates] = [self, *self.later]
        reached = [r for rates in periods for r in _reached(rates, input_tokens)]
        inputs = (x for r in reached for x in (r.input, r.cache_read, r.cache_write, r.image_input))
        outputs = (x for r in reached for x in (r.output, r.image_output))
        return (
            max(x for x in inputs if x is not None) * self.regional_factor,
            max(x for x in outputs if x is not None) * self.regional_factor,
        )


def _reached(rates: Price | DatedRates, input_tokens: int) -> list[Rates]:
    tiers = sorted(rates.tiers, key=lambda tier: tier.above)
    return [rates, *(tier for tier in tiers if input_tokens > tier.above)]


def require_prices(unpriced: list[str]) -> None:
    """Raises `BadInput` if any model is listed, since a budget cannot hold it."""
    if unpriced:
        raise BadInput(
            f"A budget cannot be kept, because no price is known for {unpriced[0]!r}. Check its "
            "name, or give its price in US dollars per million tokens: "
            f'`prices: {{"{unpriced[0]}": {{input: 1, output: 5}}}}` in the graph file, or '
            "Swarm(prices=…), which is the only way over HTTP and on a worker that caps budgets."
        )
