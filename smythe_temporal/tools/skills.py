"""Skills in folders, and what an agent may read of them."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from smythe_temporal.spec.base import respell
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.tools.capabilities import Skill
from smythe_temporal.tools.skill_file import load_skill, read_text

logger = logging.getLogger(__name__)

MAX_DEPTH = 4
"""How many grouping folders may lie above a skill. It also ends a loop of links."""


class FolderSkillProvider:
    """Each folder is a skill or holds skills. Of two with one name, the earlier folder's wins."""

    def __init__(self, *folders: str | Path) -> None:
        self.folders = [Path(folder).expanduser().absolute() for folder in folders]
        for folder in self.folders:
            if not folder.is_dir():
                raise BadInput(f"There is no folder of skills at {folder}. Check the path.")

    def list_skills(self) -> list[Skill]:
        return find_skills(self.folders)


def find_skills(
    folders: Iterable[Path], usable: Callable[[Skill, dict[str, Any]], bool] = lambda *_: True
) -> list[Skill]:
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
    """A skill's instructions, or a file in its folder. A `BadInput` is for the model to read."""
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
