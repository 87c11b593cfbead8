"""The errors of a store that cannot be used."""

from smythe_temporal.spec.errors import SmytheError


class StoreError(SmytheError):
    """The value store or the database cannot be used just now. A step waits for it to mend."""


class MissingValue(StoreError):
    """The store answers, and does not have the value."""


class MissingKey(StoreError):
    """This process lacks the key of encrypted data. Another may have it, so a step retries."""
