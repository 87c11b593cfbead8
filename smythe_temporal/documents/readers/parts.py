"""The two names that `folder.py` takes from the reading model."""

from smythe_temporal.documents.readers.model import TOO_LARGE, Unread

__all__ = ["TOO_LARGE", "Unread"]
