"""What one execution of a run takes over from the one before it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from smythe_temporal.spec.base import Budget, Model
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.journal import ENGINE_REVISION, Journal, Note
from smythe_temporal.spec.request import NAME_CHARS

SignalName = Literal["decide", "set_budget", "send", "pause", "resume"]


class NewerRun(SmytheError):
    """A later release wrote the run, so this one can neither read nor move it."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"A newer smythe-temporal wrote this run ({cause}). Upgrade every worker and client."
        )


def require_known(revision: int) -> None:
    """Raises `NewerRun` for a revision of the engine that came after this one."""
    if revision > ENGINE_REVISION:
        raise NewerRun(f"its engine is revision {revision}, and this is {ENGINE_REVISION}")


class Signal(Model):
    """A decision, an event, a new budget or a pause, as it was sent."""

    name: SignalName
    args: list[Any]
    at: datetime | None = None
    """When it reached Temporal, once that has been read from history."""


class Resume(Model):
    """What a person asked for on going on with a run that had ended."""

    budget_usd: Budget | None = None
    max_tokens: int | None = Field(default=None, gt=0, le=10_000_000)
    """Every reply from now on may be at least this long."""


class Carry(Model):
    """The input of an execution that goes on from an earlier one."""

    journal: Journal
    request: Any = None
    """Only until the request has passed its check and become the journal's plan."""
    inbox: list[Signal] = []
    """Signals that no worker has dealt with."""
    cancelled: bool = False
    """A cancel was asked for, and no worker has carried it out."""
    resume: Resume | None = None
    """Set where the plan has to be checked again. The journal already shows what it asks."""

    @classmethod
    def of(cls, args: Sequence[Any]) -> Self:
        """Reads a workflow's input. What holds no journal is a request, to be checked later."""
        given = args[0] if len(args) == 1 else list(args)
        fields = given if isinstance(given, dict) else {}
        journal = fields.get("journal")
        if not isinstance(journal, dict) or not isinstance(journal.get("version"), int):
            tenant = str(fields.get("tenant", "default"))[:200]
            labels: dict[str, Any] = {
                key: " ".join(str(fields.get(key) or "")[:NAME_CHARS].split())
                for key in ("name", "started_by")
            }
            first = Journal(version=ENGINE_REVISION, tenant=tenant, **labels)
            return cls(journal=first, request=given)
        require_known(journal["version"])
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise NewerRun(f"{place[:200]} cannot be read") from None

    def resumed(self, resume: Resume) -> Self:
        """Opens a new epoch, in which what had failed is tried again."""
        self.journal.epoch += 1
        self.resume, self.cancelled = resume, False
        self.inbox = [signal for signal in self.inbox if signal.name != "pause"]
        self.journal.apply(Note(budget_usd=resume.budget_usd, paused=False))
        if resume.max_tokens and self.journal.plan:
            self.journal.plan.max_tokens = resume.max_tokens
        if resume.budget_usd is not None and isinstance(self.request, dict):
            self.request["max_budget_usd"] = str(resume.budget_usd)
        return self
