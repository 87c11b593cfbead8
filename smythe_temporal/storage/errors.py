from smythe_temporal.spec.errors import SmytheError


class StoreError(SmytheError):
    """The value store or the database cannot be used just now. A step waits for it to mend."""


class MissingKey(StoreError):
    """Another process may have the key, so a step that meets this is tried again."""
