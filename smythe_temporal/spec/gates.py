"""Questions put to people, and their decisions."""

import shlex
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from smythe_temporal.spec.answers import as_text, misfit
from smythe_temporal.spec.base import AnySpelling, Frozen, Model, View
from smythe_temporal.spec.coverage import Quotes
from smythe_temporal.spec.edits import MAX_CELL_CHARS, MAX_CELLS, MAX_EDIT_CHARS, Edit
from smythe_temporal.spec.values import Value

Choice = Literal["approve", "reject", "revise", "answer"]
GateKind = Literal["approval", "question", "unknown_outcome", "tool_call", "call", "plan", "grade"]
"""A `call` is that of an activity or a market callable, which no model is there to change."""


_CELL = {"type": ["string", "number", "boolean", "null"], "maxLength": MAX_CELL_CHARS}


def people(names: Iterable[str]) -> set[str]:
    """The different people that these names stand for, whatever their case and spacing."""
    return {" ".join(name.split()).casefold() for name in names}


class Panel(Frozen):
    """The people who decide at a gate, and how many of them must approve."""

    approvers: tuple[str, ...] = ()
    quorum: int | None = None

    @property
    def is_anyone(self) -> bool:
        """Whether any one person's approval will do."""
        return not self.approvers and (self.quorum or 1) == 1

    def is_met_by(self, approved_by: Iterable[str]) -> bool:
        """Whether the approvals of these people would pass its gate."""
        names, allowed = people(approved_by), people(self.approvers)
        return len(names & allowed if allowed else names) >= (self.quorum or 1)


class Question(Model):
    """What a gate asks, and of whom."""

    name: str
    """The gate's name in its first round."""
    kind: GateKind
    text: str
    about: list[str] = []
    details: Value | None = None
    shown: str
    """A hash of all that the person is shown."""
    approvers: list[str] = []
    quorum: int | None = None
    timeout_s: float | None = None
    quotes: Quotes | None = None
    output_schema: dict[str, Any] | None = None
    edited_by: str | None = None
    """Who approved this very text in making it, so that it opens with their vote."""

    @property
    def panel(self) -> Panel:
        """Who decides."""
        return Panel(approvers=tuple(self.approvers), quorum=self.quorum)


class OpenGate(View):
    """A gate that waits for a decision, as clients see it."""

    gate: str
    question: str
    about: list[str] = []
    approvers: list[str] = []
    opened_at: datetime | None = None
    deadline: datetime | None = None
    quorum: int | None = None
    approved_by: list[str] = []
    edited_by: str | None = None
    """Whose edit ended the round before this one."""
    kind: str = "approval"
    details: Value | None = None
    """What is being asked about, where that is no node's output."""
    shown: str = ""
    quotes: Quotes | None = None
    """The counts for the text that is shown, or None where none were taken."""
    output_schema: dict[str, Any] | None = None
    """What the answer to a `question` must fit. With none, the answer is a text."""

    @property
    def can_revise(self) -> bool:
        """Whether `revise` is an answer to it."""
        return self.kind not in ("call", "question") and bool(self.about or self.kind != "approval")

    @property
    def can_edit(self) -> bool:
        """Whether an approval may come with edits."""
        return self.kind == "approval" and bool(self.about)

    @property
    def to_pass(self) -> Choice:
        """The decision that lets the run go on."""
        return "answer" if self.kind == "question" else "approve"

    def command(self, run_id: str) -> str:
        """The command that lets the run go on."""
        command = shlex.join(["smythe-temporal", self.to_pass, run_id, self.gate])
        return f"{command} VALUE" if self.to_pass == "answer" else command


class Gate(Model):
    """One round of one question."""

    node: str
    key: str
    round: int
    epoch: int
    question: Question
    opened_at: datetime | None = None
    deadline: datetime | None = None
    approved_by: list[str] = []
    verdict: Choice | Literal["expired"] | None = None
    by: str = ""
    comment: str = ""
    value: Any = None
    """The answer to a question."""
    announced: bool = False
    announced_in: int = 0
    """The epoch of that notice."""

    @property
    def name(self) -> str:
        """What decisions call it: the question's name, and the round after the first."""
        return self.question.name + (f"#{self.round}" if self.round > 1 else "")

    @property
    def stops_the_run(self) -> bool:
        """A tool call that is turned down is only an answer to the model."""
        return self.verdict in ("reject", "expired") and self.question.kind != "tool_call"

    def view(self) -> OpenGate:
        """Returns it as clients see it."""
        return OpenGate(
            gate=self.name,
            question=self.question.text,
            opened_at=self.opened_at,
            deadline=self.deadline,
            approved_by=self.approved_by,
            approvers=[name.strip() for name in self.question.approvers],
            **self.question.model_dump(exclude={"name", "text", "timeout_s", "approvers"}),
        )


class _Ballot(Model):
    """What a vote has in common with its entry in the log."""

    model_config = ConfigDict(str_strip_whitespace=True)

    gate: str = Field(min_length=1, max_length=1000)
    decision: Annotated[Choice, AnySpelling]
    by: str = Field(min_length=1, max_length=200)
    comment: str | None = Field(default="", max_length=10_000)
    node: str | None = Field(default=None, max_length=1000)
    """The one input that is edited or sent back, or for `revise` a map's item, as `MAP/ITEM`."""
    shown: str = Field(default="", max_length=64)
    """The gate's `shown`. With it, the decision counts only for that very text."""
    value: Any = None
    """For `answer`: any JSON value that fits the question's schema."""


class Vote(_Ballot):
    """The `decide` signal."""

    edit: str | None = Field(default=None, min_length=1, max_length=MAX_EDIT_CHARS)
    """For `approve`: the text that takes the place of the one that is shown."""
    cells: dict[str, Any] = Field(default={}, max_length=MAX_CELLS)
    """For `approve`: new values for a table's cells, each under `ITEM/COLUMN`."""

    @property
    def has_edits(self) -> bool:
        """Whether it would change what the gate shows."""
        return self.edit is not None or bool(self.cells)

    def without_edits(self) -> "Vote":
        """Returns the plain vote."""
        return self.model_copy(update={"edit": None, "cells": {}})


class Decision(_Ballot):
    """A vote that counted."""

    at: datetime
    edits: list[Edit] = []
    """What the person changed before approving. `shown` is of the text before that."""

    @property
    def remark(self) -> str:
        """What was said with it, for people to read: the answer, then the comment."""
        answer = as_text(self.value) if self.decision == "answer" else ""
        return " · ".join(filter(None, [answer, self.comment]))


class IgnoredDecision(Model):
    """A signal that did not count, and why."""

    received: str
    reason: str
    at: datetime


def objection(gate: OpenGate, vote: Vote) -> str | None:
    """Why the vote cannot count. The client asks before sending, and the workflow on receipt."""
    who = people([vote.by])
    if vote.shown not in ("", gate.shown):
        return "The gate shows another text than the one that was decided on. Read it again."
    if gate.approvers and not who <= people(gate.approvers):
        return f"{vote.by!r} is not an approver. Ask one of: {', '.join(gate.approvers)}."
    if vote.has_edits:
        return _objection_to_edits(gate, vote)
    if gate.kind == "question" and vote.decision not in ("answer", "reject"):
        return "This gate asks for a value. Answer or reject it."
    if vote.decision == "answer":
        is_asked = gate.kind == "question"
        wrong_gate = "This gate asks for no value. Approve or reject it."
        return misfit(vote.value, gate.output_schema) if is_asked else wrong_gate
    if vote.value is not None:
        return "Only `answer` takes a `value`."
    if vote.decision == "approve" and who <= people(gate.approved_by):
        return f"{vote.by!r} has already approved. The quorum needs different people."
    if vote.decision != "revise":
        return None
    if not gate.can_revise:
        return "This gate has no input to send back. Approve or reject it."
    if not vote.comment:
        return "`revise` needs a comment that says what to change."
    is_an_item = "/" in (vote.node or "") and gate.kind == "approval"
    if vote.node and vote.node not in gate.about and not is_an_item:
        return not_an_input(vote.node, gate.about)
    return None


def not_an_input(name: str, about: list[str]) -> str:
    """The objection to sending back what a gate does not ask about."""
    return (
        f"{name!r} is not an input of this gate. Name one of: {', '.join(about[:20])}. "
        "One item of a map is MAP/ITEM."
    )


def _objection_to_edits(gate: OpenGate, vote: Vote) -> str | None:
    """Someone who has approved may still edit, since that voids their vote."""
    if vote.decision != "approve" or vote.value is not None:
        return "Only `approve` takes an edit, and it takes no `value`."
    if not gate.can_edit:
        return "Only the inputs of an `approval` node can be edited. Decide with no edit."
    for place, value in vote.cells.items():
        if misfit(value, _CELL):
            return (
                f"The value for {place[:200]!r} must be a number, true, false, null, or a text of "
                f"at most {MAX_CELL_CHARS:,} characters."
            )
    return None
