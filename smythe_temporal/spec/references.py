"""What a `when` or a `${…}` may name, and the step that reads it when its node starts."""

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from smythe_temporal.spec.base import Frozen, Model
from smythe_temporal.spec.errors import BadInput, Mistake, Place, did_you_mean
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.schemas import Path, misfit, schema_mistake, schemas_at
from smythe_temporal.spec.steps import Step
from smythe_temporal.spec.values import Value, placeholders

OUTPUTS, INPUTS = "outputs", "inputs"
"""A condition finds a name in these when it is no identifier, as in `outputs["red-team"]`."""

Schema = dict[str, Any] | None


class Source(Frozen):
    """What a dependency has given."""

    texts: list[Value] = []
    """Empty if it was skipped or not needed. A subgraph or a gate may give several."""
    is_text: bool = False
    """Its schema says so, and then `12` is no number."""
    has_schema: bool = False
    is_incomplete: bool = False
    """All or some of it is missing."""


class FieldValue(Frozen):
    """What a `${id.field}` stands for."""

    text: Value
    is_json: bool = False
    """It is anything but a string, written as JSON."""


class Evaluation(Model):
    """Whether a node is needed, and if so what its placeholders stand for."""

    holds: bool = True
    fields: dict[str, FieldValue] = {}


class Evaluate(Step[Evaluation]):
    """Evaluates a node's condition and picks its fields, from values that only a step can read."""

    activity = "smythe.evaluate"
    returns = Evaluation

    when: str | None = None
    fields: list[str] = []
    outputs: dict[str, Source] = {}
    inputs: dict[str, Value] = {}
    is_a_gate: bool = False
    """Then a condition that reads something incomplete holds, so that a person is asked."""

    @property
    def prepares(self) -> bool:
        return True


def path_of(placeholder: str, names: Collection[str]) -> Path | None:
    """Splits `id.field.0` at its dots, but for those in the name that it starts with."""
    name, keys = placeholder, list[str | int]()
    while name not in names:
        if "." not in name:
            return None
        name, _, key = name.rpartition(".")
        keys.insert(0, int(key) if key.isdecimal() else key)
    return (name, *keys)


def schema_of(node: Node, siblings: Mapping[str, Node]) -> Schema:
    """The schema of what a node gives its dependents, if that is known."""
    seen = set()
    while node.id not in seen:  # a graph that is being checked may have a cycle
        seen.add(node.id)
        if hasattr(node, "output_schema") and not node.review:
            return node.output_schema  # type: ignore[no-any-return]
        handed_on = [node.review.node] if node.review else node.depends_on * node.is_a_gate
        if len(handed_on) == 1 and handed_on[0] in siblings:
            node = siblings[handed_on[0]]
    return None


def schema_at(nodes: Sequence[Node], path: str) -> Schema:
    """The schema of what the node at this path gives, where an item's is that of its template."""
    siblings, (id, _, rest) = {node.id: node for node in nodes}, path.partition("/")
    if (node := siblings.get(id)) is None or not rest:
        return schema_of(node, siblings) if node else None
    child, templates = rest.partition("/")[0], node.templates
    template = templates.get(child) or next(iter(templates.values()), None)
    return schema_at([template.model_copy(update={"id": child})] if template else node.inner, rest)


def reference_mistakes(
    nodes: Sequence[Node], inputs: Collection[str], outer: Mapping[str, Schema], at: Place
) -> Iterator[Mistake]:
    """Yields what these siblings name wrongly. They also see the `outer` dependencies."""
    siblings = {node.id: node for node in nodes}
    for index, node in enumerate(nodes):
        yield from _Scope(node, siblings, inputs, outer).mistakes((*at, index))


class _Scope:
    """The names that one node may use."""

    def __init__(
        self,
        node: Node,
        siblings: Mapping[str, Node],
        inputs: Collection[str],
        outer: Mapping[str, Schema],
    ) -> None:
        self._node, self._siblings, self._inputs = node, siblings, inputs
        self._outer = outer

    @cached_property
    def _outputs(self) -> Mapping[str, Schema]:
        nodes = self._siblings
        own = {x: schema_of(nodes[x], nodes) if x in nodes else None for x in self._node.depends_on}
        return {**self._outer, **own}

    def mistakes(self, at: Place) -> Iterator[Mistake]:
        node = self._node
        for key, texts in node.texts.items():
            for name in dict.fromkeys(name for text in texts for name in placeholders(text)):
                if wrong := self._in_placeholder(name):
                    yield Mistake((*at, key), wrong)
        for wrong in dict.fromkeys(self._in_condition(node.when) if node.when else ()):
            yield Mistake((*at, "when"), wrong)
        if node.inner:
            inputs = {*self._inputs, *node.names_for("nodes")}
            yield from reference_mistakes(node.inner, inputs, self._outputs, (*at, "nodes"))
        for key, template in node.templates.items():
            inputs = {*self._inputs, *node.names_for(key)}
            yield from _Scope(template, {}, inputs, self._outputs).mistakes((*at, key))

    def _in_placeholder(self, name: str) -> str | None:
        if name in self._inputs:
            return None
        if path := path_of(name, {*self._inputs, *self._outputs}):
            return self._in_path(path)
        fix = " Declare it under `inputs`, or write $${ for a literal ${."
        return f"${{{name}}} is not an input or a dependency.{self._hint(name) or fix}"

    def _in_condition(self, text: str) -> Iterator[str]:
        from smythe_temporal.spec.cel import Condition

        try:
            condition = Condition(text)
        except BadInput as error:
            fix = "Write a name bare, with no ${}." if "${" in text else _EXAMPLE
            yield f"`when` is not valid CEL. {error}. {fix}"
            return
        tables = {OUTPUTS: self._outputs, INPUTS: dict.fromkeys(self._inputs)}
        names = ChainMap[str, Any]({**self._outputs}, dict.fromkeys(self._inputs))
        for word in condition.undeclared([*tables, *names]):
            hint = self._hint(word, text) or f" It may use: {', '.join(names) or 'nothing'}."
            yield f"`when` uses {word!r}, which is no input, dependency or function.{hint}"
        for use in condition.uses:
            (name, *keys), table = use.path, None
            if name in tables and name not in names and keys:
                table, (name, *keys) = name, keys
                if name is not None and name not in tables[table]:
                    yield f"`{table}` has no {name!r}.{self._hint(str(name))}"
            elif name in self._outputs and name in self._inputs:
                yield f'{name!r} is both an input and a node. Write outputs["{name}"].'
            if table != INPUTS and (wrong := self._in_path((name, *keys), use.compared_with)):
                yield wrong

    def _in_path(self, path: Path, compared_with: Sequence[Any] = ()) -> str | None:
        schema = self._outputs.get(str(path[0]))
        if schema is None or schema_mistake(schema):  # which is reported at its own node
            return None
        try:
            return misfit(path, compared_with, schemas_at(schema, path))
        except BadInput as error:
            return str(error)

    def _hint(self, name: str, condition: str = "") -> str:
        for table, names in ((OUTPUTS, self._outputs), (INPUTS, self._inputs)):
            for each in names:
                if each in condition and name in each and not each.isidentifier():
                    return f' Write {table}["{each}"].'
        if path := path_of(name, self._siblings):
            return f" Add {path[0]!r} to `depends_on`."
        known = [*self._inputs, *self._outputs]
        return did_you_mean(name, known) or did_you_mean(name.partition(".")[0], known)


_EXAMPLE = """A condition looks like: claim.kind == "theft" && claim.amount > 5000"""
