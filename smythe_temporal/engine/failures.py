"""The two ways in which a node does not finish."""

from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.state import RunStatus


class NodeFailure(Exception):
    """The node's failure policy decides what follows."""

    def __init__(self, message: str, *, permanent: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent


class StepFailure(NodeFailure):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.error, permanent=outcome.status == "rejected")
        self.outcome = outcome


class Stop(Exception):
    """Ends the run. No failure policy absorbs it."""

    def __init__(self, status: RunStatus, message: str) -> None:
        super().__init__(message)
        self.status: RunStatus = status
