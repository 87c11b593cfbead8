"""The part of CSS that decides whether text is seen, struck or raised.

Rules are matched by tag, class and id, alone or within ancestors. Other selectors match nothing,
and rules inside `@media` are left out, since they hold only for some screens.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import tinycss2  # type: ignore[import-untyped]
from tinycss2.color3 import RGBA, parse_color  # type: ignore[import-untyped]

from smythe_temporal.documents.readers.looks import Look, is_white

Declarations = Mapping[str, str]
Names = frozenset[str]
"""What an element is known by in a selector, such as {"p", ".note", "#first"}."""

_SELECTOR = re.compile(r"[-\w.#>\s]+")
_NAME = re.compile(r"[.#]?[-\w]+")
_ZERO = re.compile(r"0*\.?0+[a-z%]*")
_LENGTH = re.compile(r"(-?\d*\.?\d+)(pt|px|r?em|ex|%)")
_POINTS = {"pt": 1, "px": 0.75, "em": 12, "rem": 12, "ex": 6, "%": 0.12}
_RAISED_POINTS = 2  # Less than this only nudges a line.
_ANCESTORS = 50
_BEARING = {"display", "visibility", "opacity", "mso-hide", "font-size", "font-family"}
_BEHIND = ("background", "background-color", "background-image", "text-shadow")
_NOTHING = ("", "none", "transparent", "initial", "inherit", "unset")
_PAINTS = re.compile("background|color|@import", re.IGNORECASE)
_BEARING |= {
    *_BEHIND,
    "color",
    "text-decoration",
    "text-decoration-line",
    "vertical-align",
    "position",
    "top",
    "bottom",
}


class StyleSheet:
    """The rules of a page's `<style>` elements."""

    def __init__(self) -> None:
        self._rules: dict[str, list[tuple[tuple[int, ...], list[Names], Declarations]]]
        self._rules, self.size = defaultdict(list), 0
        self.has_all_colours = True
        """False once a rule that was left out may have painted something."""

    def add(self, css: str) -> None:
        """Adds the rules of one sheet."""
        for rule in tinycss2.parse_stylesheet(css, skip_comments=True, skip_whitespace=True):
            if rule.type != "qualified-rule":
                self.has_all_colours &= rule.type == "error" or not _PAINTS.search(rule.serialize())
                continue
            declared = declarations(tinycss2.serialize(rule.content))
            for selector in tinycss2.serialize(rule.prelude).lower().split(",") if declared else []:
                steps = [
                    frozenset(_NAME.findall(each)) for each in selector.replace(">", " ").split()
                ]
                if _SELECTOR.fullmatch(selector) and steps and all(steps):
                    self.size += 1
                    weight = selector.count("#"), selector.count("."), len(steps), self.size
                    self._rules[max(steps[-1])].append((weight, steps, declared))
                else:
                    self.has_all_colours &= not any(map(_PAINTS.match, declared))

    def style(self, path: Sequence[Names]) -> dict[str, str]:
        """Returns what the rules declare for the last element of a path from the root."""
        style: dict[str, str] = {}
        rules = (rule for name in path[-1] for rule in self._rules.get(name, ()))
        for _, steps, declared in sorted(rules, key=lambda rule: rule[0]):
            ancestors = iter(path[-_ANCESTORS:-1])
            if steps[-1] <= path[-1] and all(any(s <= a for a in ancestors) for s in steps[:-1]):
                style |= declared
        return style


@lru_cache(maxsize=1024)
def declarations(css: str) -> Declarations:
    """Returns those declarations of a rule or a `style` attribute that bear on reading."""
    return {
        each.lower_name: tinycss2.serialize(each.value).strip().lower()
        for each in tinycss2.parse_blocks_contents(css, skip_comments=True, skip_whitespace=True)
        if each.type == "declaration" and each.lower_name in _BEARING
    }


def styled(look: Look, style: Declarations, inline: bool) -> Look:
    """Returns an element's look, from the one that it inherits and its own style."""
    return _styled(look, tuple(style.items()), inline)


@lru_cache(maxsize=1024)
def _styled(look: Look, declared: tuple[tuple[str, str], ...], inline: bool) -> Look:
    style = dict(declared)
    lines = style.get("text-decoration", "") + style.get("text-decoration-line", "")
    colour = style.get("color", "inherit")
    behind = [each for name in _BEHIND if (each := style.get(name, "")) not in _NOTHING]
    is_placed = style.get("position") in ("absolute", "fixed")  # perhaps over a picture
    return replace(
        look,
        white=look.white if colour == "inherit" else _is_white(colour),
        shaded=not all(map(_is_white, behind)) if behind else look.shaded or is_placed,
        hidden=look.hidden
        or style.get("display") == "none"
        or style.get("visibility") in ("hidden", "collapse")
        or style.get("mso-hide") == "all"
        or bool(_ZERO.fullmatch(style.get("opacity", "")))
        # On a block, a size of 0 closes the gaps between children that set their own.
        or (inline and bool(_ZERO.fullmatch(style.get("font-size", "")))),
        struck=look.struck or "line-through" in lines,
        raised=look.raised or (inline and _is_raised(style)),
        font=style.get("font-family", look.font).split(",")[0].strip("'\" "),
    )


def _is_white(colour: str) -> bool:
    if not isinstance(rgba := parse_color(colour), RGBA) or rgba.alpha < 1:
        return False
    return is_white("".join(f"{round(255 * min(each, 1)):02x}" for each in rgba[:3]))


def _is_raised(style: Declarations) -> bool:
    align, size = style.get("vertical-align", ""), style.get("font-size", "")
    if align in ("top", "text-top"):
        return "small" in size or (size.endswith(("%", "em")) and _points(size) < _POINTS["em"])
    moved = style.get("position") == "relative"
    lift = moved * (_points(style.get("bottom", "")) - _points(style.get("top", "")))
    return align == "super" or _points(align) + lift >= _RAISED_POINTS


def _points(length: str) -> float:
    found = _LENGTH.fullmatch(length)
    return float(found[1]) * _POINTS[found[2]] if found else 0
