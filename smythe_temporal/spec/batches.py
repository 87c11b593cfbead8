"""Model calls that wait in a provider's batch, as the journal and clients see them."""

from datetime import UTC, datetime
from decimal import Decimal

from smythe_temporal.spec.base import Frozen, Model, Money, Usd, View, counted, dollars
from smythe_temporal.spec.steps import ModelStep


class OpenBatch(View):
    """A batch that is still at its provider."""

    name: str
    """The run's own name for it, which it has before it is sent."""
    id: str | None = None
    """The provider's, once that is known."""
    model: str
    calls: int
    sent_at: datetime
    reserved_usd: Money = Decimal(0)
    """The most that its calls can cost."""
    held_back: int = 0
    """How many more calls were ready, but did not fit the budget."""
    is_stopping: bool = False
    """The run is ending, and waits for the provider to cancel it."""
    is_collected: bool = False
    """The run has its results, but could not delete the provider's copy."""

    @property
    def title(self) -> str:
        """What it is, without its age."""
        named = f"Batch {self.id}" if self.id else "A batch"
        return f"{named} of {counted(self.calls, 'call')} to {self.model}"

    def described(self, run_is_open: bool = True) -> str:
        """Returns sentences that say what it is, how old, and what comes next."""
        minutes = max(int((datetime.now(UTC) - self.sent_at).total_seconds()) // 60, 0)
        age = f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min"
        said = f"{self.title}, {'sent' if self.id else 'being sent since'} {age} ago"
        if self.is_collected:
            return f"{said}, is done, but still at its provider. Deleting the run deletes it."
        if not run_is_open:
            return (
                f"{said}, was left at its provider, and counts as {dollars(self.reserved_usd)}. "
                "Resuming the run within 29 days collects it, and deleting the run deletes it."
            )
        if self.is_stopping:
            return f"{said}, is being cancelled. The run ends once it has what was finished."
        wanting = (
            f" {counted(self.held_back, 'more call')} did not fit the budget, and will follow it. "
            "To send those now, resume with a higher budget."
        )
        return f"{said}, may take up to 24 hours.{wanting if self.held_back else ''}"


class BatchedCall(Frozen):
    """A model step that is in a batch, or whose result its node has yet to take."""

    id: str
    """In its batch. It also names the receipt that the result is put on."""
    step: str
    """As `Ticket.step`."""
    epoch: int = 0
    reserved_usd: Usd = Decimal(0)
    is_charged: bool = False
    """Its result has been collected."""

    @property
    def batch(self) -> str:
        """The name of its batch."""
        return self.id.partition("-")[0]

    @property
    def node(self) -> str:
        """The path of its node."""
        return self.step.rpartition("\n")[0]


class BatchEnd(Model):
    """What became of a batch. A call that `costs` lacks was never made, and is free."""

    costs: dict[str, Usd | None] = {}
    """By id, for each call that has an outcome. None where the cost is unknown."""
    is_erased: bool = True
    """The provider holds nothing of it."""
    error: str = ""
    """Why the provider did not take it."""
    was_too_large: bool = False
    """A smaller one may pass, or the same one once the account's other batches have ended."""
    has_no_api: bool = False
    """The model takes no batches at this address."""
    cap_usd: Usd | None = None
    """The worker's cap on budgets, where the run's was higher."""


class BatchNote(Model):
    """A batch as it now stands. The first such note is in history before anything is sent."""

    batch: OpenBatch
    calls: list[BatchedCall] = []
    """Only in the first."""
    end: BatchEnd | None = None


class BatchBook(Model):
    """The journal's batches, and their calls."""

    batches: dict[str, OpenBatch] = {}
    """By name."""
    calls: dict[str, BatchedCall] = {}
    """By step."""

    @property
    def reserved_usd(self) -> Decimal:
        """The most that the batches can add to the run's cost."""
        return sum((batch.reserved_usd for batch in self.batches.values()), Decimal(0))

    def apply(self, note: BatchNote) -> list[tuple[BatchedCall, Decimal | None]]:
        """Takes a note in, and returns the calls that are now to be charged, with their costs."""
        name, end = note.batch.name, note.end
        self.batches[name] = note.batch
        self.calls.update((call.step, call) for call in note.calls)
        if end is None:
            return []
        done = {"is_collected": True, "reserved_usd": Decimal(0)}
        self.batches[name] = note.batch.model_copy(update=done)
        if end.is_erased:
            del self.batches[name]
        charges = []
        for call in [x for x in self.calls.values() if x.batch == name and not x.is_charged]:
            if call.id in end.costs:
                self.calls[call.step] = call.model_copy(update={"is_charged": True})
                charges.append((call, end.costs[call.id]))
            else:
                del self.calls[call.step]
        return charges


class BatchedReply(ModelStep):
    """A model step whose batch has answered it, so that only its receipt is left to be read."""

    activity = "smythe.batched_reply"

    def worst_case(self) -> Decimal:
        return Decimal(0)
