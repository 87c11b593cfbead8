"""The pydantic bases that the other models share."""

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """A misspelt key is an error, never ignored."""

    # Deferred, so that a command pays only for the models that it uses.
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)


class Frozen(Model):
    model_config = ConfigDict(frozen=True)
