"""Skills: what one is, the capabilities it gives, and how it is found and read in a folder.

A SKILL.md is read as leniently as by the programs that people write them for.
"""

import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, Protocol

import yaml
from pydantic import Field

from smythe_temporal.spec.base import Frozen, respell
from smythe_temporal.spec.errors import BadInput, did_you_mean

logger = logging.getLogger(__name__)

MAX_DEPTH = 4
"""How many grouping folders may lie above a skill. It also ends a loop of links."""

MAX_FILE_BYTES = 2_000_000
MAX_FRONT_MATTER_CHARACTERS = 32_000
MAX_ALIASES = 20
MAX_NESTING = 20

_OPENING = re.compile(r"\s*---+[ \t]*\n")
_CLOSING = re.compile(r"^(?:---+|\.\.\.)[ \t]*$", re.MULTILINE)
_PLAIN_DESCRIPTION = re.compile(r"^(description:) +([^\s\"'|>].*(?:\n[ \t]+\S.*)*)", re.M | re.I)


class Skill(Frozen):
    """Instructions for one kind of work, which an agent reads when it needs them."""

    name: str = Field(min_length=1)
    """The name by which agents ask for it."""
    description: str = ""
    """When to use it: all that the model sees until it reads the skill."""
    instructions: str = ""
    """The text that `read_skill` gives."""
    folder: Path | None = None
    """Holds the files that the instructions refer to."""


class SkillProvider(Protocol):
    """A source of skills."""

    def list_skills(self) -> Sequence[Skill]:
        """Returns every skill that is available."""


class CapabilityMapper(Protocol):
    """A rule for the capabilities that skills give an agent."""

    def map_skills(self, skills: Sequence[Skill]) -> Iterable[str]:
        """Returns the capabilities of these skills."""


class DefaultCapabilityMapper:
    """The rule that a skill's capability is its name in lower case, or the alias given for it."""

    def __init__(self, aliases: Mapping[str, str] | None = None) -> None:
        self._aliases = {respell(name): alias for name, alias in (aliases or {}).items()}

    def map_skills(self, skills: Sequence[Skill]) -> list[str]:
        """Returns the capabilities of these skills, sorted."""
        names = {self._aliases.get(respell(skill.name), skill.name) for skill in skills}
        return sorted({name.strip().lower() for name in names})


class CapabilityHydrationMode(StrEnum):
    """Where a `Registry` takes an agent's capabilities from."""

    MERGE = "merge"
    """The profile's capabilities and those of its skills."""
    REPLACE = "replace"
    """Those of its skills, in place of the profile's."""
    STATIC_ONLY = "static_only"
    """The skill provider is never asked."""


class FolderSkillProvider:
    """A provider of the skills in some folders.

    Each folder is a skill or holds skills. Of two with one name, the earlier folder's wins.
    """

    def __init__(self, *folders: str | Path) -> None:
        self.folders = [Path(folder).expanduser().absolute() for folder in folders]
        for folder in self.folders:
            if not folder.is_dir():
                raise BadInput(f"There is no folder of skills at {folder}. Check the path.")

    def list_skills(self) -> list[Skill]:
        """Reads the skills, and skips with a warning any that cannot be read."""
        return find_skills(self.folders)


def find_skills(
    folders: Iterable[Path], usable: Callable[[Skill, dict[str, Any]], bool] = lambda *_: True
) -> list[Skill]:
    """Returns the usable skills in these folders, by name. Of two with one name, the first wins."""
    found: dict[str, tuple[Skill, dict[str, Any]]] = {}
    for path in (path for folder in folders for path in _skill_files(folder, MAX_DEPTH)):
        try:
            skill, front_matter = load_skill(path)
        except (BadInput, OSError) as error:
            logger.warning("Skipped the skill %s. %s", path, error)
        else:
            found.setdefault(respell(skill.name), (skill, front_matter))
    return [skill for _, (skill, front) in sorted(found.items()) if usable(skill, front)]


def _skill_files(folder: Path, depth: int) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir()) if folder.is_dir() else []
        own = [entry for entry in entries if entry.name.lower() == "skill.md" and entry.is_file()]
    except OSError as error:
        logger.warning("Skipped the skills in %s: %s", folder, error.strerror)
        return
    if own:
        yield own[0]
    elif depth >= 0:
        for entry in entries:
            if not entry.name.startswith(".") and entry.name != "node_modules":
                yield from _skill_files(entry, depth - 1)


def read_skill(skills: Sequence[Skill], name: str, file: str | None = None) -> str:
    """Returns a skill's instructions, or a file in its folder. A `BadInput` is for the model."""
    skill = next((skill for skill in skills if respell(skill.name) == respell(name)), None)
    if skill is None:
        names = ", ".join(skill.name for skill in skills) or "none"
        raise BadInput(f"There is no skill {name!r}. You have: {names}.")
    if skill.folder is None:
        if file:
            raise BadInput(f"The skill {skill.name!r} has no files. Leave `file` out.")
        return skill.instructions
    text = _read_inside(skill.folder.resolve(), file) if file else skill.instructions
    return text.replace("{baseDir}", str(skill.folder))


def _read_inside(folder: Path, file: str) -> str:
    asked = file.replace("{baseDir}", str(folder)).replace("\\", "/").replace("\0", "")
    try:
        path = Path(os.path.realpath(folder / asked))
        if _may_read(folder, path):
            return read_text(path)
    except OSError as error:
        raise BadInput(f"Cannot read {file!r}: {error.strerror}. Try another file.") from None
    files = [path for path in folder.rglob("*") if _may_read(folder, Path(os.path.realpath(path)))]
    names = sorted(path.relative_to(folder).as_posix() for path in files)
    hint = did_you_mean(file, names) or f" It has: {', '.join(names[:50])}."
    raise BadInput(f"The skill's folder has no file {file!r}.{hint}")


def _may_read(folder: Path, real_path: Path) -> bool:
    if not real_path.is_relative_to(folder):
        return False
    # Hidden files such as .env and .git/config hold credentials, not instructions.
    hidden = any(part.startswith(".") for part in real_path.relative_to(folder).parts)
    return not hidden and real_path.is_file()


def read_text(path: Path) -> str:
    """Returns the text of a skill's file, or raises `BadInput` if it is too large or no text."""
    from smythe_temporal.documents.readers.decoding import decode  # most runs have no skill
    from smythe_temporal.documents.readers.model import Unread

    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"{path.name} is over 2 MB. Split it into smaller files.")
    try:
        return decode(data)
    except Unread as unread:
        raise BadInput(f"{path.name}: {unread.reason}") from None


def load_skill(path: Path) -> tuple[Skill, dict[str, Any]]:
    """Returns the skill in a SKILL.md, and its whole front matter."""
    front, body = _split(read_text(path))
    folder = path.parent.resolve()
    skill = Skill(
        name=_text(front, "name") or path.parent.name,
        description=_text(front, "description") or body.strip().partition("\n")[0].strip("# "),
        instructions=body.strip(),
        folder=folder,
    )
    if not skill.description:
        raise BadInput("It is empty. Give it a description and instructions.")
    return skill, front


def _split(text: str) -> tuple[dict[str, Any], str]:
    if not (opening := _OPENING.match(text)):
        return {}, text
    if not (closing := _CLOSING.search(text, opening.end())):
        raise BadInput("Its front matter never ends. Close it with a line of `---`.")
    return _front_matter(text[opening.end() : closing.start()]), text[closing.end() :]


def _front_matter(text: str) -> dict[str, Any]:
    if len(text) > MAX_FRONT_MATTER_CHARACTERS:
        raise BadInput("Its front matter is over 32 kB. Move long text below it.")
    # People write colons and `#` in a description without the quotes that YAML asks for.
    text = _PLAIN_DESCRIPTION.sub(_quoted, text).expandtabs(2)
    try:
        _check_limits(text)
        # This loader keeps every scalar as text, so a skill may be named `no` or `1.10`.
        front = yaml.load(text, yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise BadInput(f"Its front matter is not valid YAML: {problem}. Correct it.") from None
    if not isinstance(front, dict):
        raise BadInput("Its front matter has no keys. Write them as `name: my-skill`.")
    return {key.lower(): value for key, value in front.items()}


def _quoted(found: re.Match[str]) -> str:
    return f"{found[1]} {json.dumps(' '.join(found[2].split()), ensure_ascii=False)}"


def _check_limits(text: str) -> None:
    aliases = depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        aliases += isinstance(event, yaml.AliasEvent)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if aliases > MAX_ALIASES or depth > MAX_NESTING:
            raise BadInput(
                f"Its front matter has over {MAX_ALIASES} aliases or {MAX_NESTING} levels. "
                "Write it out flat."
            )


def _text(front: dict[str, Any], key: str) -> str:
    value = front.get(key, "")
    if not isinstance(value, str):
        raise BadInput(f"Its `{key}` is not text. Put it in quotes.")
    return " ".join(value.split())
