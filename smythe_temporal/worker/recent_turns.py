"""The conversations that a worker has lately gone on with, so that a turn reads only the last."""

from typing import Generic, TypeVar

from smythe_temporal.spec.steps import Transcript

KEPT_BYTES = 64_000_000

T = TypeVar("T")


class RecentTurns(Generic[T]):
    """Each conversation's turns, under its run and the hash of its last turn, which covers all."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], tuple[list[T], int]] = {}
        self._bytes = 0

    def take(self, run: str, last_turn: str) -> list[T] | None:
        """Returns the turns that end with this one, and forgets them."""
        turns, size = self._kept.pop((run, last_turn), (None, 0))
        self._bytes -= size
        return turns

    def keep(self, run: str, transcript: Transcript, turns: list[T]) -> None:
        """Keeps a conversation, in place of those that were used longest ago."""
        self.take(run, transcript.last_turn.ref)
        self._kept[run, transcript.last_turn.ref] = turns, transcript.size
        self._bytes += transcript.size
        while self._bytes > KEPT_BYTES:
            self.take(*next(iter(self._kept)))

    def drop(self, run: str) -> None:
        """Forgets a run's conversations."""
        for key in [key for key in self._kept if key[0] == run]:
            self.take(*key)
