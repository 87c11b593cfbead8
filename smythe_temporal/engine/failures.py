"""The two ways in which a node does not finish."""

from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.state import RunStatus


class NodeFailure(Exception):
    """The node's failure policy decides what follows."""

    def __init__(
        self, message: str, *, permanent: bool = False, stops_the_run: bool = False
    ) -> None:
        super().__init__(message)
        self.permanent = permanent or stops_the_run
        """Another attempt would fail in the same way."""
        self.stops_the_run = stops_the_run
        """It is not about this node, so no policy applies: every other would fail too."""


class StepFailure(NodeFailure):
    """A node's failure that a step's outcome caused."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(
            outcome.error,
            permanent=outcome.status == "rejected",
            stops_the_run=outcome.status in ("unavailable", "busy"),
        )
        self.outcome = outcome


class Stop(Exception):
    """Ends the run. No failure policy absorbs it."""

    def __init__(self, status: RunStatus, message: str) -> None:
        super().__init__(message)
        self.status: RunStatus = status
