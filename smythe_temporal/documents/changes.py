"""How one data room differs from an earlier one, by the content of its files."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

from smythe_temporal.spec.base import Frozen, Model


class Content(Frozen):
    """What a file holds, whatever it is called."""

    digest: str
    is_copy: bool = False


class Changes(Model):
    """The files of two rooms, by name. Each mapping that it gives is from new name to old."""

    old: dict[str, Content]
    new: dict[str, Content]

    @cached_property
    def same(self) -> dict[str, str]:
        """The files that are in both rooms, under one name or two."""
        return self._paired(self.old, self.new)

    @cached_property
    def read_as(self) -> dict[str, str]:
        """As `same`, but the one that was read of identical files stands for the one that is."""
        old, new = ([n for n in room if not room[n].is_copy] for room in (self.old, self.new))
        pairs = self._paired(old, new)
        return pairs | self._paired(*self._left_by(pairs))

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The files that were only renamed or moved."""
        return {new: old for new, old in self.same.items() if new != old}

    @cached_property
    def changed(self) -> dict[str, str]:
        """The files with other content than before, which may also be in another folder."""
        old, new = self._left_by(self.same)
        pairs = _matches(old, new, lambda name, _: name)
        old, new = self._left_by(self.same | pairs)
        return pairs | _matches(old, new, lambda name, _: _base(name), only_one=True)

    @cached_property
    def added(self) -> list[str]:
        """The files that only the new room has."""
        return self._left_by(self.same | self.changed)[1]

    @cached_property
    def removed(self) -> list[str]:
        """The files that only the old room has."""
        return self._left_by(self.same | self.changed)[0]

    def _left_by(self, pairs: dict[str, str]) -> tuple[list[str], list[str]]:
        return sorted(self.old.keys() - pairs.values()), sorted(self.new.keys() - pairs.keys())

    def _paired(self, old: Iterable[str], new: Iterable[str]) -> dict[str, str]:
        """Among identical files, those with the most alike names go together."""
        pairs: dict[str, str] = {}
        left_old, left_new = set(old), set(new)
        for part in (str, _base, lambda _: ""):

            def key(name: str, is_new: bool, part: Callable[[str], str] = part) -> Hashable:
                return (self.new if is_new else self.old)[name].digest, part(name)

            pairs |= _matches(sorted(left_old), sorted(left_new), key)
            left_old, left_new = left_old - set(pairs.values()), left_new - pairs.keys()
        return pairs


def _matches(
    old: list[str], new: list[str], key: Callable[[str, bool], Hashable], only_one: bool = False
) -> dict[str, str]:
    groups: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for is_new, names in ((False, old), (True, new)):
        for name in names:
            groups[key(name, is_new)][is_new].append(name)
    return {
        now: before
        for olds, news in groups.values()
        if not only_one or len(olds) == len(news) == 1
        for before, now in zip(olds, news, strict=False)
    }


def _base(name: str) -> str:
    return name.rpartition("/")[2]
