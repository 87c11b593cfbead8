"""The marks on payloads that pass between a run and a company's own code. Codecs read them."""

USE = "smythe-use"
"""The key of the mark, in a payload's metadata."""
OUTSIDE = b"outside"
"""An argument for a worker that has neither our key nor our store."""
WHOLE = b"whole"
"""A parent's copy of a result, which it must be able to replay after the run has been deleted."""
REQUEST = b"request"
"""The input of a child workflow."""
ANY_RUN = b"any-run"
"""The input of a Schedule, which Temporal gives to runs whose ids nobody knows yet."""
LARGEST_IN_HISTORY = 1_500_000
"""Temporal takes no payload over 2 MiB."""
