"""A data room as text that keeps its place, and the steps that read it and check quotes."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field

from smythe_temporal.spec.base import Frozen, Model
from smythe_temporal.spec.coverage import Coverage, Problem, Quotes
from smythe_temporal.spec.request import Docs, Reuse
from smythe_temporal.spec.steps import Step
from smythe_temporal.spec.values import Ref, Value

PARTS_NAMED = 10
COMPLAINT_BYTES = 24_000
"""The most that an author is told about what failed."""
JUDGED_CLAIMS, JUDGED_BYTES, JUDGES_CALLS = 40, 48_000, 8
"""The most that one call of a judge is shown, and the most calls for one text."""
SCAN_GRID = 2000
"""The edges of a scanned word are counted in this many parts of its page."""

Span = tuple[int, int]
"""The start and the end of a stretch of text."""
Label = Literal["struck", "hidden", "proposed insertion", "proposed deletion", "comment"]
"""The states of text that is shown under a label, as in `[struck: 30]`."""
TextState = Literal["live", "raised"] | Label
AsideKind = Literal["note", "raised"] | Label


class Aside(Frozen):
    """A stretch of a section, with its label if it has one, that is not the running text."""

    start: int
    end: int
    kind: AsideKind


class Section(Frozen):
    """A page, a slide, a sheet, or the text under one heading."""

    text: str
    page: int | None = None
    """The page or slide, from 1. Other formats have none."""
    place: str = ""
    unit: Literal["row", "line"] | None = None
    """Set where the lines of `text` are numbered, from 1."""
    header: int = 0
    """How many characters at the start are a running header, which a quote may skip."""
    footer: int = 0
    asides: tuple[Aside, ...] = ()
    ocr: bool = False
    """Whether the text was recognised in a picture, and so may be misread."""


class Document(Frozen):
    """A file's text, and what could not be read of it."""

    name: str
    size: int = 0
    """Of the file, in bytes."""
    pages: int | None = None
    sections: list[Section] = Field(default_factory=list)
    problems: list[Problem] = Field(default_factory=list)
    copy_of: str | None = None
    """The identical file that was read in its place. A copy has no text until it is indexed."""
    scans: tuple[int, ...] = ()
    """The pages that wait for OCR. Until it has read them, they are among the problems."""
    original: str = ""
    """For a PDF or a picture in a run: its SHA-256, by which the store holds it."""
    scanned_words: dict[int, str] = Field(default_factory=dict)
    """For each page that OCR read, where its words stand. It is JSON, parsed only for a picture:
    the clockwise quarter turns that made it upright, and each word with its edges after them."""

    @property
    def text(self) -> str:
        """What every offset into a document counts in."""
        return "\n".join(section.text for section in self.sections)

    def named(self, name: str) -> Self:
        """Returns the same document under another name."""
        problems = [each.model_copy(update={"file": name}) for each in self.problems]
        return self.model_copy(update={"name": name, "problems": problems})


class Listing(Frozen):
    """What a folder holds."""

    files: list[str]
    """Relative POSIX names, sorted, of the files that may be opened."""
    skipped: list[Document] = Field(default_factory=list)
    """The rest, with no text and one problem each. Index them too, so that they are listed."""


class FileInfo(Frozen):
    """A document without its text, as a room lists it."""

    name: str
    size: int
    pages: int | None
    chars: int
    """0 when nothing of the file could be read."""
    problems: list[Problem]
    copy_of: str | None = None
    """The identical file that was read in its place."""
    original: str = ""
    """For a PDF or a picture in a run: its SHA-256."""

    @property
    def unread_parts(self) -> str:
        """For a file that was read in part: what is missing, and why. Else empty."""
        if not (self.chars and self.problems):
            return ""
        parts = [f"{each.place}: {each.reason}".removeprefix(": ") for each in self.problems]
        more = f" And {len(parts) - PARTS_NAMED:,} more." if parts[PARTS_NAMED:] else ""
        return f"Read only in part. {' '.join(parts[:PARTS_NAMED])}{more}"


class Piece(Frozen):
    """A stretch of one document, ready for a prompt."""

    file: str
    place: str
    text: str
    """Wrapped as quoted data, with a marker at each new place."""
    offset: int
    next_offset: int | None
    """Where to read on, or None at the end of the document."""


class Hit(Frozen):
    """An excerpt that a search found."""

    file: str
    page: int | None
    place: str
    text: str
    offset: int


class Location(Frozen):
    """Where a quote stands in `Document.text`."""

    start: int
    end: int
    place: str
    first_page: int | None
    last_page: int | None
    ocr: bool = False
    """Whether any of the quote stands in text that was recognised in a picture."""


class Untraced(Frozen):
    """A figure that none of its claim's passages gives, and that no arithmetic does."""

    written: str
    reason: str
    claim: str = Field(repr=False)
    span: tuple[int, int]
    """The figure in the checked text, with any arithmetic that follows it."""
    miscalculated: bool = False
    """Its arithmetic comes to something else."""


class Check(Frozen):
    """The verdict on one citation or quotation, and on the figures of its claim.

    A claim that cites nothing has one only if it has untraced amounts, with no file and no quote.
    """

    file: str | None
    """None for a quotation that is in no document."""
    page: int | None = None
    """The right page if the quote is verified, else the cited one."""
    quote: str
    verified: bool
    reason: str = ""
    """Why it failed or what was corrected, in words for the author. Else empty."""
    span: tuple[int, int]
    """The citation in the checked text, with any mark that follows it."""
    location: Location | None = None
    figures: tuple[Untraced, ...] = ()
    """Those of its claim that are untraced."""

    def __str__(self) -> str:
        return f'{self.file or "No citation"}: "{self.quote[:300]}" {self.reason}'

    @property
    def untraced(self) -> list[str]:
        """The untraced figures, as they are written."""
        return [each.written for each in self.figures]

    @property
    def is_a_quote(self) -> bool:
        """False for the entry of a claim that cites nothing."""
        return self.file is not None or bool(self.quote)


def untraced_in(checks: Iterable[Check]) -> list[Untraced]:
    """Returns the untraced figures of these verdicts. A claim that is made twice counts once."""
    return list({(x.claim, x.written): x for each in checks for x in each.figures}.values())


def count_quotes(checks: Iterable[Check]) -> Quotes:
    """The counts of these verdicts."""
    checks = list(checks)
    # What only looks like a citation has no quote to be told apart by.
    distinct = {(c.file, c.page, c.quote or c.span, c.verified) for c in checks if c.is_a_quote}
    verified, untraced = sum(each[-1] for each in distinct), len(untraced_in(checks))
    return Quotes(verified=verified, failed=len(distinct) - verified, untraced=untraced)


class Passage(Frozen):
    """A verified quote and its surroundings, in the document's own wording."""

    file: str
    page: int | None
    place: str
    before: str
    quote: str
    after: str
    ocr: bool = False


class Batches(Model):
    """Stored batches of files to read, or of the documents that came of them."""

    batches: list[Ref]
    digests: Ref | None = None
    """Of a snapshot: JSON that gives each file's SHA-256, to tell later whether it has changed."""
    attached: Ref | None = None
    """Of a reading: the files that were found inside those read."""
    scans: int = 0
    """Of a reading: how many pages of its one batch wait for OCR."""


class Snapshot(Step[Batches]):
    """Copies the files into the store, and sorts them into batches to read."""

    activity = "smythe.snapshot"
    returns = Batches

    docs: Docs


class ReadBatch(Step[Batches]):
    """Reads one batch of files into documents."""

    activity = "smythe.read_documents"
    returns = Batches

    batch: Ref


class BatchAttachments(Step[Batches]):
    """Sorts attachments into batches to read, leaving out copies of what the room has."""

    activity = "smythe.batch_attachments"
    returns = Batches

    earlier: list[Ref]
    """Every batch that has been read so far."""
    attached: list[Ref]


class Indexed(Model):
    """A data room that is ready for use."""

    coverage: Coverage
    text: Value
    """The coverage in words."""
    reuse: Reuse | None = None
    """The step's, with the changes to the documents."""


class Index(Step[Indexed]):
    """Puts the documents into one file that can be searched."""

    activity = "smythe.index"
    returns = Indexed

    batches: list[Ref]
    digests: Ref | None = None
    reuse: Reuse | None = None
    built: Ref | None = None
    """An index to take as it is, in place of batches."""


class Checked(Model):
    """A text whose quotes have been checked."""

    text: Value
    """With pages corrected, and failed quotes and untraced figures marked."""
    complaint: Value = ""
    quotes: Quotes | None = None
    """None in a result that was stored before quotes were counted."""


class CheckQuotes(Step[Checked]):
    """Checks a text's quotes against the data room."""

    activity = "smythe.check_quotes"
    returns = Checked

    room: Ref
    text: Value
    inline: bool = False


class ClaimBatch(Model):
    """The claims that one call judges, numbered from 1, each with its passages."""

    ids: list[str]
    text: Value


class ClaimBatches(Model):
    """A text's claims, ready for a judge."""

    batches: list[ClaimBatch]
    left_out: int = 0
    """Claims for which the calls had no room."""


class ListClaims(Step[ClaimBatches]):
    """Sets a text's cited claims beside their passages."""

    activity = "smythe.list_claims"
    returns = ClaimBatches

    room: Ref
    text: Value
    judged: list[str] = []
    """The ids of claims that need no second verdict."""


class MarkClaims(Step[Checked]):
    """Marks the claims that a judge has found unsupported."""

    activity = "smythe.mark_claims"
    returns = Checked

    room: Ref
    text: Value
    objections: dict[str, str]
    """By the claim's id."""
    inline: bool = False
