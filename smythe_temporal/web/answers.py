"""The form for a question, made from its schema, and the value that the filled-in form means."""

from dataclasses import dataclass
from typing import Any, Literal

from starlette.datastructures import FormData

from smythe_temporal.spec.answers import ANY_TEXT, as_text, from_typed

Control = Literal["choice", "choices", "number", "date", "line", "text", "lines", "json"]
LONGEST_LINE = 200
_MOST_HOPS = 10
"""From one `$ref` to the next, since they may lead in a circle."""


@dataclass(frozen=True)
class Field:
    """One control of the form."""

    name: str
    key: str | None
    """The property that it gives, or None if it gives the whole answer."""
    schema: dict[str, Any]
    required: bool
    nullable: bool
    root: dict[str, Any]

    @property
    def label(self) -> str:
        """What the person reads beside it."""
        text = (self.key or "answer").replace("_", " ")
        return str(self.schema.get("title") or text[:1].upper() + text[1:])

    @property
    def options(self) -> list[Any]:
        """The values to choose from, if it has a list of them."""
        schema = self._items or self.schema
        if "const" in schema:
            return [schema["const"]]
        return list(
            schema.get("enum") or ([True, False] if schema.get("type") == "boolean" else [])
        )

    @property
    def option_labels(self) -> list[str]:
        """The words for `options`."""
        return ["Yes" if x is True else "No" if x is False else as_text(x) for x in self.options]

    @property
    def control(self) -> Control:
        """How it is asked for. What no plainer control can hold is typed as JSON."""
        kind = self.schema.get("type")
        if self.options:
            return "choices" if self._items else "choice"
        if kind in ("number", "integer"):
            return "number"
        if kind != "string":
            return "lines" if self._items.get("type") in ("string", "number", "integer") else "json"
        if self.schema.get("format") == "date":
            return "date"
        return "line" if self.schema.get("maxLength", LONGEST_LINE + 1) <= LONGEST_LINE else "text"

    @property
    def usual_text(self) -> str:
        """The schema's default, as it would be typed."""
        usual = self.schema.get("default")
        if self.control == "lines" and isinstance(usual, list):
            return "\n".join(map(as_text, usual))
        return "" if usual is None else as_text(usual)

    @property
    def _items(self) -> dict[str, Any]:
        is_list = self.schema.get("type") == "array"
        return _plain(self.schema.get("items"), self.root)[0] if is_list else {}

    def value(self, typed: list[str]) -> Any:
        """Returns what the texts that were sent for it stand for. None is a blank."""
        text = "\n".join(typed).replace("\r\n", "\n").strip()
        if self.options:  # each is sent as its number, so that it keeps its type
            chosen = [each for n, each in enumerate(self.options) if str(n) in typed]
            return (chosen or None) if self._items else next(iter(chosen), None)
        if not text:
            return None
        if self.control == "lines":
            return [_read(line, self._items) for line in text.splitlines() if line.strip()]
        return _read(text, self.schema)


def fields_of(schema: dict[str, Any] | None) -> list[Field]:
    """Returns a field for each property of an object, or else one for the whole answer."""
    root = ANY_TEXT if schema is None else schema
    whole, nullable = _plain(root, root)
    properties, required = whole.get("properties") or {}, whole.get("required", [])
    if not properties or not properties.keys() >= set(required):
        return [Field("answer.0", None, whole, not nullable, nullable, root)]
    return [
        Field(f"answer.{n}", key, plain, key in required, may_be_null, root)
        for n, (key, each) in enumerate(properties.items())
        for plain, may_be_null in [_plain(each, root)]
    ]


def answer_in(form: FormData, schema: dict[str, Any] | None) -> Any:
    """Returns the form's answer. Whether that fits the schema is for the gate to judge."""
    answer = {}
    for field in fields_of(schema):
        value = field.value([str(each) for each in form.getlist(field.name)])
        if value is None and field.required and field.control in ("choices", "lines"):
            value = []
        if field.key is None:
            return value
        if value is not None or (field.required and field.nullable):
            answer[field.key] = value
    return answer


def _read(text: str, schema: dict[str, Any]) -> Any:
    return text.strip() if schema.get("type") == "string" else from_typed(text, {})


def _plain(schema: Any, root: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """A schema without the wrappers that pydantic puts round it, and whether it allows null."""
    schema, nullable = dict(schema) if isinstance(schema, dict) else {}, False
    for _ in range(_MOST_HOPS):
        others = [each for each in schema.get("anyOf", []) if each != {"type": "null"}]
        if isinstance(kinds := schema.get("type"), list) and len(set(kinds) - {"null"}) == 1:
            inner = {"type": next(each for each in schema.pop("type") if each != "null")}
            nullable |= "null" in kinds
        elif len(others) == 1:
            inner, nullable = others[0], nullable or len(schema["anyOf"]) > 1
            del schema["anyOf"]
        elif str(schema.get("$ref")).startswith("#/$defs/"):
            inner = root.get("$defs", {}).get(schema.pop("$ref").removeprefix("#/$defs/"))
            inner = {**inner, "title": None} if isinstance(inner, dict) else {}  # a class's name
        else:
            break
        schema = {**(inner if isinstance(inner, dict) else {}), **schema}
    return schema, nullable
