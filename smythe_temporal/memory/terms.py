"""Turns entries and queries into the same search terms."""

import re
import unicodedata
from datetime import datetime
from typing import Any

from Stemmer import Stemmer  # type: ignore[import-not-found]

from smythe_temporal.spec.words import STOP_WORDS, words_of

_LONGEST_TERM = 64
_SKIPPED = STOP_WORDS - {"may"}  # the month
_ACCENTS = re.compile("[\u0300-\u036f]")
_NUMBER = re.compile(r"^0*(\d+)(?:st|nd|rd|th)?$")
# Not strftime's, which follow the locale of whichever process writes.
_MONTHS = "January February March April May June July August September October November December"


def terms_of(text: str) -> list[str]:
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))
    words = (word.replace(",", "") for word in words_of(plain) if word not in _SKIPPED)
    # A stemmer cannot be shared between threads, and one without a cache costs nothing to make.
    stems = Stemmer("english", 0).stemWords([_NUMBER.sub(r"\1", word) for word in words])
    return [stem[:_LONGEST_TERM] for stem in stems]


def day(at: datetime) -> str:
    return f"{at.day} {_MONTHS.split()[at.month - 1]} {at.year}"


def searchable(label: str, text: str, properties: dict[str, Any]) -> str:
    details = "; ".join(f"{name}: {value}" for name, value in properties.items())
    return "\n".join(part for part in (label, text, details) if part)
