import json
import sys
from pathlib import Path

import pytest

from smythe_temporal import FolderSkillProvider, OpenClawSkillProvider
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.tools.skills import read_skill

CAFE = "---\nname: cafe\ndescription: Use when: a café is #1\n---\nRun {baseDir}/brew.\n"


def write(folder, text, encoding="utf-8"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_bytes(text.encode(encoding))


def skill(folder, description="Helps", **gates):
    metadata = json.dumps({"openclaw": gates})
    write(folder, f"---\ndescription: {description}\nmetadata: {metadata}\n---\nDo it.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_skill_as_people_save_it(tmp_path, encoding, newline):
    write(tmp_path / "drinks/hot", CAFE.replace("\n", newline), encoding)
    [found] = FolderSkillProvider(tmp_path).list_skills()
    assert (found.name, found.description) == ("cafe", "Use when: a café is #1")
    assert read_skill([found], "Cafe") == f"Run {tmp_path / 'drinks/hot'}/brew."


def test_with_no_front_matter_the_folder_and_heading_serve(tmp_path):
    write(tmp_path / "plain", "# Plain notes\nText.")
    [found] = FolderSkillProvider(tmp_path / "plain").list_skills()
    assert (found.name, found.description) == ("plain", "Plain notes")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        ("---\nname: a\n", "never ends"),
        ("---\nname: [a\n---\n", "not valid YAML"),
        ("---\nname: [a]\n---\n", "not text"),
        ("---\na: &a [x]\nb: [" + "*a," * 30 + "]\n---\n", "aliases"),
        ("---\na: " + "[" * 5000 + "\n---\n", "levels"),
        ("---\na: " + "x" * 40_000 + "\n---\n", "over 32 kB"),
    ],
    ids=lambda value: value[:12],
)
def test_a_broken_skill_is_logged_and_hides_no_other(tmp_path, caplog, text, reason):
    write(tmp_path / "broken", text)
    write(tmp_path / "cafe", CAFE)
    assert [found.name for found in FolderSkillProvider(tmp_path).list_skills()] == ["cafe"]
    assert "broken" in caplog.text and reason in caplog.text


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(BadInput, match="no folder of skills"):
        FolderSkillProvider(tmp_path / "absent")


def test_only_visible_files_inside_the_folder_are_read(tmp_path):
    folder, private = tmp_path / "cafe", tmp_path / "private.txt"
    write(folder, CAFE)
    for path in (private, folder / ".env", folder / "menu.md"):
        path.write_text(path.name)
    (folder / "link").symlink_to(private)
    skills = FolderSkillProvider(tmp_path).list_skills()
    assert read_skill(skills, "cafe", "{baseDir}/menu.md") == "menu.md"
    for file in ("../private.txt", str(private), "link", ".env", ".", "absent"):
        with pytest.raises(BadInput, match="has no file"):
            read_skill(skills, "cafe", file)
    with pytest.raises(BadInput, match="You have: cafe"):
        read_skill(skills, "tea")


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OPENCLAW_BUNDLED_SKILLS_DIR", str(tmp_path / "bundled"))
    monkeypatch.delenv("OPENCLAW_STATE_DIR", raising=False)
    monkeypatch.delenv("OPENCLAW_CONFIG_PATH", raising=False)
    (tmp_path / ".openclaw").mkdir()
    return tmp_path / ".openclaw"


def test_openclaws_places_in_order(state):
    (state / "openclaw.json").write_text("{skills: {load: {extraDirs: ['~/extra']}}, // mine\n}")
    places = [
        ".openclaw/workspace/skills",
        ".openclaw/workspace/.agents/skills",
        ".agents/skills",
        ".openclaw/skills",
        "bundled",
        "extra",
    ]
    for rank, place in enumerate(places):
        for number in range(rank + 1):
            skill(Path.home() / place / f"s{number}", place)
    assert [found.description for found in OpenClawSkillProvider().list_skills()] == places


def test_openclaws_gates(state):
    entries = {"off": {"enabled": False}, "keyed": {"apiKey": "k"}}
    settings = {"browser": {"enabled": True}, "skills": {"entries": entries}}
    (state / "openclaw.json").write_text(json.dumps(settings))
    met = {"anyBins": ["absent", sys.executable], "env": "HOME", "config": ["browser.enabled"]}
    for name, gates in {
        "met": {"os": [sys.platform], "requires": met},
        "always": {"always": True, "requires": {"bins": ["absent"]}},
        "keyed": {"primaryEnv": "NEVER_SET", "requires": {"env": ["NEVER_SET"]}},
        "off": {},
        "other-os": {"os": ["plan9"]},
        "no-program": {"requires": {"bins": [sys.executable, "absent"]}},
        "no-variable": {"requires": {"env": ["NEVER_SET"]}},
        "no-setting": {"requires": {"config": ["voice.enabled"]}},
    }.items():
        skill(state / "skills" / name, **gates)
    names = [found.name for found in OpenClawSkillProvider().list_skills()]
    assert names == ["always", "keyed", "met"]
