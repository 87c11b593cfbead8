"""Reads one SKILL.md, as leniently as the programs that people write them for."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.tools.capabilities import Skill

MAX_FILE_BYTES = 2_000_000
MAX_FRONT_MATTER_CHARACTERS = 32_000
MAX_ALIASES = 20
MAX_NESTING = 20

_OPENING = re.compile(r"\s*---+[ \t]*\n")
_CLOSING = re.compile(r"^(?:---+|\.\.\.)[ \t]*$", re.MULTILINE)
_PLAIN_DESCRIPTION = re.compile(r"^(description:) +([^\s\"'|>].*(?:\n[ \t]+\S.*)*)", re.M | re.I)


def read_text(path: Path) -> str:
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
    """The skill and its whole front matter."""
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
