"""The steps that read a batch's scanned pages, and what they store."""

from smythe_temporal.documents.spec import Batches, Section
from smythe_temporal.spec.base import Frozen, Model
from smythe_temporal.spec.request import Reuse
from smythe_temporal.spec.steps import Step
from smythe_temporal.spec.values import Ref

PAGES_PER_STEP = 4


class ScannedPage(Frozen):
    """What OCR made of one page."""

    section: Section | None = None
    words: str = ""
    """Where its words stand, as in `Document.scanned_words`."""
    problem: str = ""
    """Why the page is a gap, if it is."""
    is_picture: bool = False
    """It is a gap for having no words, as a photograph has none."""
    is_settled: bool = True
    """Reading it again would give the same, so a later run may take this."""


class Recognised(Model):
    """Some pages that OCR has read."""

    pages: Ref
    """A JSON list of `ScannedPage`s."""
    keys: list[str]
    """For each, a hash of its file, its number and the language, by which `--reuse` finds it."""


class Recognise(Step[Recognised]):
    """Reads some of the pages that wait for OCR in a batch, counted across its documents."""

    activity = "smythe.ocr"
    returns = Recognised

    batch: Ref
    start: int
    end: int
    reuse: Reuse | None = None

    @property
    def summary(self) -> str:
        return f"OCR of scanned pages {self.start + 1} to {self.end}"


class AddRecognised(Step[Batches]):
    """Stores a batch again, with the text of its scanned pages."""

    activity = "smythe.add_ocr"
    returns = Batches

    batch: Ref
    pages: list[Ref]
