"""How fast one worker may call a provider or a model."""

from pydantic import PositiveInt

from smythe_temporal.spec.base import Frozen


class Limit(Frozen):
    """One worker's share of an account's rate limit. Calls beyond it wait, unsent and free."""

    rpm: PositiveInt | None = None
    """Requests in a minute."""
    tpm: PositiveInt | None = None
    """Tokens in a minute, input and output together."""
