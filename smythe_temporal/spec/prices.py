"""Price arithmetic, in `Decimal`: what a call cost, and the most that it could."""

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


class Price(Rates):
    """What a model costs, in US dollars per million tokens."""

    tiers: tuple[Tier, ...] = ()
    context_tokens: PositiveInt | None = None
    """The model's context window, where it is known."""

    def cost(self, usage: Usage) -> Decimal:
        """What a call with this usage costs."""
        rates = self._reached(usage.input_tokens)[-1]
        total = usage.input_tokens * rates.input + usage.output_tokens * rates.output
        for tokens, rate, plain in (
            (usage.cache_read_tokens, rates.cache_read, rates.input),
            (usage.cache_write_tokens, rates.cache_write, rates.input),
            (usage.image_input_tokens, rates.image_input, rates.input),
            (usage.image_output_tokens, rates.image_output, rates.output),
        ):
            if rate is not None:
                total += tokens * (rate - plain)
        return total / MILLION

    def worst_case(self, input_tokens: int, output_tokens: int) -> Decimal:
        """No call of at most these sizes costs more, whatever its mix of tokens."""
        dearest_input, dearest_output = self._dearest(input_tokens)
        return (input_tokens * dearest_input + output_tokens * dearest_output) / MILLION

    def output_tokens_for(self, usd: Decimal, input_tokens: int) -> int:
        """How long a reply is sure to cost no more than `usd`."""
        dearest_input, dearest_output = self._dearest(input_tokens)
        left = usd * MILLION - input_tokens * dearest_input
        return int(left / dearest_output) if left > 0 and dearest_output else 0

    def _reached(self, input_tokens: int) -> list[Rates]:
        tiers = sorted(self.tiers, key=lambda tier: tier.above)
        return [self, *(tier for tier in tiers if input_tokens > tier.above)]

    def _dearest(self, input_tokens: int) -> tuple[Decimal, Decimal]:
        reached = self._reached(input_tokens)
        inputs = (x for r in reached for x in (r.input, r.cache_read, r.cache_write, r.image_input))
        outputs = (x for r in reached for x in (r.output, r.image_output))
        return max(x for x in inputs if x is not None), max(x for x in outputs if x is not None)


def require_prices(unpriced: list[str]) -> None:
    """Raises `BadInput` if any model is listed, since a budget cannot hold it."""
    if unpriced:
        raise BadInput(
            f"A budget cannot be kept, because no price is known for {unpriced[0]!r}. Check its "
            "name, or give its price in US dollars per million tokens: "
            f'`prices: {{"{unpriced[0]}": {{input: 1, output: 5}}}}` in the graph file, or '
            "Swarm(prices=…), which is the only way over HTTP and on a worker that caps budgets."
        )
