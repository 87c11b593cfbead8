"""What is tried again: under a node's policy, and after a resume.

Each resume begins an epoch. What stopped an unfinished node in an earlier epoch (a failure, a reply
that the budget cut short, a rejection, a used-up count of revisions) does not stop it again. A node
that has finished is left as it is.
"""

from datetime import datetime

from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.spec.gaps import ancestors
from smythe_temporal.spec.gates import Gate, Question
from smythe_temporal.spec.journal import NodeRecord, Note, Outcome, Revision
from smythe_temporal.spec.waits import Wait


class Attempts:
    """The attempts of one node, counted afresh each time that it runs through its journal."""

    def __init__(self, live: LiveRun, path: str, parent: "Attempts | None") -> None:
        self._live, self._path, self._parent = live, path, parent
        self._number = self._failures = 0
        self._met_an_earlier_epoch = False

    def begin(self) -> None:
        """Starts the next attempt."""
        self._number, self._met_an_earlier_epoch = self._number + 1, False
        self._record.attempts = max(self._record.attempts, self._number)

    def key(self, name: str, ahead: int = 0) -> str:
        """The journal's key for a step or a gate of this attempt, or of one that is `ahead`."""
        return f"r{self._record.revision}/a{self._number + ahead}/{name}"

    def meet(self, outcome: Outcome | Wait | None) -> None:
        """Takes note of the attempt's latest outcome, or with None that its next step is new."""
        self._met_an_earlier_epoch = outcome is not None and outcome.epoch < self._epoch

    def may_repeat(self, name: str) -> bool:
        """Whether a step that the budget cut short is made again, under this name."""
        return self._met_an_earlier_epoch or self.key(name) in self._record.steps

    def are_left(self, retries: int) -> bool:
        """Whether another attempt may follow this one."""
        # Each new attempt of a parent grants its children as many again.
        return self._failures + 1 < (1 + retries) * (1 + self._failures_above())

    def go_on_after(self, failure: NodeFailure, retries: int) -> bool:
        """Counts a failure, and says whether another attempt follows."""
        if self._met_an_earlier_epoch:
            return True
        is_allowed = not failure.permanent and self.are_left(retries)
        self._failures += 1
        # An attempt that the journal holds was made, whatever the rules are now.
        following = self.key("", ahead=1)
        keys = [*self._record.steps, *self._record.waits]
        return is_allowed or any(key.startswith(following) for key in keys)

    def reopen_skipped(self, children: list[str]) -> None:
        """Gives skipped children another go, on a retry of this node or after a resume."""
        records = self._live.journal.nodes
        skipped = [
            path for path in children if path in records and records[path].status == "skipped"
        ]
        if skipped and not self._failures:  # only a retry that was asked for may act again
            has_acted = {
                each for path, r in records.items() if r.acted for each in (path, *ancestors(path))
            }
            skipped = [p for p in skipped if records[p].epoch < self._epoch and p not in has_acted]
        if skipped:
            self._live.note(Note(revision=Revision(reopened=skipped)))

    @property
    def times_sent_back(self) -> int:
        """How often a reviewer has sent work back in this epoch."""
        return self._record.sent_back.count(self._epoch)

    def epoch_of(self, name: str) -> int:
        """The epoch in which this attempt's step was first tried, or is about to be."""
        outcome = self._record.steps.get(self.key(f"{name}/0"))
        return outcome.epoch if outcome else self._epoch

    def _failures_above(self) -> int:
        return self._parent._failures + self._parent._failures_above() if self._parent else 0

    @property
    def _record(self) -> NodeRecord:
        return self._live.journal.nodes[self._path]

    @property
    def _epoch(self) -> int:
        return self._live.journal.epoch


def is_asked_again(gate: Gate, question: Question, epoch: int, now: datetime) -> bool:
    """A resume asks afresh what stopped the run, and no answer holds for another text."""
    if gate.question.shown != question.shown:
        return True
    overdue = not gate.verdict and gate.deadline is not None and gate.deadline <= now
    return gate.epoch < epoch and (gate.stops_the_run or overdue)
