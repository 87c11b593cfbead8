"""Skills, and how they turn into capabilities."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from pydantic import Field

from smythe_temporal.spec.base import Frozen, respell


class Skill(Frozen):
    name: str = Field(min_length=1)
    description: str = ""
    """When to use it: all that the model sees until it reads the skill."""
    instructions: str = ""
    folder: Path | None = None
    """Holds the files that the instructions refer to."""


class SkillProvider(Protocol):
    def list_skills(self) -> Sequence[Skill]: ...


class CapabilityMapper(Protocol):
    def map_skills(self, skills: Sequence[Skill]) -> Iterable[str]: ...


class DefaultCapabilityMapper:
    """A skill's capability is its name in lower case, or the alias given for that name."""

    def __init__(self, aliases: Mapping[str, str] | None = None) -> None:
        self._aliases = {respell(name): alias for name, alias in (aliases or {}).items()}

    def map_skills(self, skills: Sequence[Skill]) -> list[str]:
        names = {self._aliases.get(respell(skill.name), skill.name) for skill in skills}
        return sorted({name.strip().lower() for name in names})


class CapabilityHydrationMode(StrEnum):
    MERGE = "merge"
    """The profile's capabilities and those of its skills."""
    REPLACE = "replace"
    """Those of its skills, in place of the profile's."""
    STATIC_ONLY = "static_only"
    """The skill provider is never asked."""
