"""The skills that OpenClaw would load on this machine."""

import logging
import os
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

import json5

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.tools.skills import Skill, find_skills, read_text

logger = logging.getLogger(__name__)


class OpenClawSkillProvider:
    """A provider of the skills that OpenClaw would load on this machine.

    Leaves out skills that are switched off, or whose `os` or `requires` is not met here.
    """

    def __init__(self, workspace: str | Path | None = None) -> None:
        self.workspace = workspace

    def list_skills(self) -> list[Skill]:
        """Reads the skills from OpenClaw's folders."""
        state = Path(os.environ.get("OPENCLAW_STATE_DIR") or "~/.openclaw").expanduser()
        config = _config(Path(os.environ.get("OPENCLAW_CONFIG_PATH") or state / "openclaw.json"))
        return find_skills(self._places(state, config), partial(_usable, config))

    def _places(self, state: Path, config: Any) -> list[Path]:
        configured = _at(config, "agents", "defaults", "workspace")
        workspace = Path(self.workspace or configured or state / "workspace")
        places = [
            workspace / "skills",
            workspace / ".agents/skills",
            Path("~/.agents/skills"),
            state / "skills",
            *_bundled(),
            *map(Path, _names(_at(config, "skills", "load", "extraDirs"))),
        ]
        return [place.expanduser() for place in places]


def _config(path: Path) -> Any:
    try:
        return json5.loads(read_text(path.expanduser()).strip() or "{}")
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        # Going on without it would bring back the skills that it switches off.
        raise BadInput(f"Cannot read OpenClaw's settings in {path}: {error}. Fix them.") from None


def _bundled() -> list[Path]:
    if folder := os.environ.get("OPENCLAW_BUNDLED_SKILLS_DIR"):
        return [Path(folder)]
    program = shutil.which("openclaw")
    return [Path(program).resolve().parent / "skills"] if program else []


def _usable(config: Any, skill: Skill, front_matter: dict[str, Any]) -> bool:
    gates = _gates(front_matter)
    key = (_names(_at(gates, "skillKey")) or [skill.name])[0]
    entry = _at(config, "skills", "entries", key)
    if _at(entry, "enabled") is False or _is_true(front_matter.get("disable-model-invocation")):
        return False
    systems = _names(_at(gates, "os"))
    if systems and sys.platform not in systems:
        return False
    lacking = [] if _is_true(_at(gates, "always")) else _lacking(gates, entry, config)
    if lacking:
        logger.info("Skipped the skill %r, which needs %s", skill.name, ", ".join(lacking))
    return not lacking


def _gates(front_matter: dict[str, Any]) -> Any:
    # Skills written under OpenClaw's earlier names are still about.
    found = (_at(front_matter, "metadata", key) for key in ("openclaw", "clawdbot", "clawdis"))
    return next(filter(None, found), None)


def _lacking(gates: Any, entry: Any, config: Any) -> list[str]:
    def required(kind: str) -> list[str]:
        return _names(_at(gates, "requires", kind))

    def is_set(variable: str) -> bool:
        as_api_key = variable == _at(gates, "primaryEnv") and _at(entry, "apiKey")
        return bool(os.environ.get(variable) or _at(entry, "env", variable) or as_api_key)

    return [
        *(program for program in required("bins") if not shutil.which(program)),
        *([] if any(map(shutil.which, required("anyBins"))) else required("anyBins")),
        *(variable for variable in required("env") if not is_set(variable)),
        *(setting for setting in required("config") if not _at(config, *setting.split("."))),
    ]


def _at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _names(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if item and isinstance(item, str)]


def _is_true(value: Any) -> bool:
    return isinstance(value, str) and value.lower() in ("true", "yes")
