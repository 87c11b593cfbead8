"""Conditions in CEL, parsed and evaluated by the language's own C++ runtime.

Importing this loads that runtime, so it is done only for a graph that has a condition.
"""

import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from decimal import Decimal
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from cel_expr_python import cel  # type: ignore[import-untyped]
from cel_expr_python.ext import ext_strings  # type: ignore[import-untyped]
from google.protobuf import any_pb2, descriptor_pb2, message_factory
from google.protobuf.descriptor_pool import DescriptorPool

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.schemas import Path, json_type

LONGEST_SUM = 10_000
"""Characters or items that `+` may make."""


class Use(NamedTuple):
    """A name or a field that a condition reads."""

    path: Path
    compared_with: tuple[Any, ...] = ()
    """The literals, but for null."""
    as_text: bool = False
    """It is compared with text, or a method of text is called on it."""


class Condition:
    """One CEL expression. Raises `BadInput` if it does not parse.

    JSON has one kind of number, so arithmetic here mixes them, in decimal. And CEL's `"7" == 7`
    is false, which would let a wrongly typed value past a gate: here it is an error.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            parsed = _environment().compile(text, disable_check=True)
        except RuntimeError as error:
            raise BadInput(_first_error(error)) from None
        packed = any_pb2.Any.FromString(parsed.serialize())
        tree = _parsed_expression().FromString(packed.value)
        self.uses = list(_uses(tree.expr, {}, (True,)))
        self.loops = any(each.HasField("loop") for each in _walk(tree.expr))
        """Without a macro such as `exists`, its cost is linear in what it reads."""
        _use_own_operators(tree.expr)
        packed.value = tree.SerializeToString()
        self._program = packed.SerializeToString()

    def undeclared(self, names: Collection[str]) -> list[str]:
        """The variables and functions that it uses, and that are neither CEL's nor named."""
        used = {use.path[0] for use in self.uses}
        try:
            _environment(frozenset(name for name in names if name in used)).compile(self._text)
        except RuntimeError as error:
            return list(dict.fromkeys(re.findall(r"undeclared reference to '(\w+)", str(error))))
        return []

    def holds(self, values: Mapping[str, Any]) -> bool:
        """Evaluates it over JSON values. Raises `BadInput` unless it comes to true or false."""
        program = _environment(frozenset(values)).deserialize(self._program)
        try:
            result = program.eval(data=_fitted(values))
        except RuntimeError as error:
            raise BadInput(_first_error(error)) from None
        if result.type() == cel.Type.ERROR:
            raise BadInput(_first_error(result.value()))
        if result.type() != cel.Type.BOOL:
            raise BadInput(f"it gives {json_type(result.plain_value())}, and not true or false")
        return bool(result.value())


def verdict(text: str, values: Mapping[str, Any]) -> bool | str:
    """Whether a condition holds, or why it cannot be evaluated, for another process to read."""
    try:
        return Condition(text).holds(values)
    except BadInput as error:
        return str(error)


def _fitted(value: Any) -> Any:
    """The library cuts text short at a NUL, and refuses a whole number beyond 64 bits."""
    if isinstance(value, Mapping):
        return {_fitted(key): _fitted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_fitted(item) for item in value]
    if isinstance(value, str):
        return value.encode(errors="replace").decode().replace("\0", "\ufffd")
    return float(value) if isinstance(value, int) and abs(value) >= 2**63 else value


def _calculate(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    kinds = {json_type(left), json_type(right)}
    if kinds == {"number"}:
        if function in (operator.truediv, operator.mod) and not right:
            raise ValueError("it divides by zero")
        result = function(Decimal(repr(left)), Decimal(repr(right)))
        return int(result) if result == int(result) and abs(result) < 2**63 else float(result)
    if function is not operator.add or kinds not in ({"string"}, {"array"}):
        raise ValueError(f"it calculates with {json_type(left)} and {json_type(right)}")
    if len(left) + len(right) > LONGEST_SUM:
        raise ValueError(f"`+` may make {LONGEST_SUM:,} characters or items")
    return left + right


def _equal(left: Any, right: Any) -> bool:
    if None not in (left, right) and json_type(left) != json_type(right):
        raise ValueError(f"it compares {json_type(left)} with {json_type(right)}")
    return bool(left == right)


def _among(value: Any, values: Any) -> bool:
    if not isinstance(values, list | dict):
        raise ValueError(f"it looks `in` {json_type(values)}, and not in a list or an object")
    alike = [each for each in values if json_type(each) == json_type(value)]
    return value in alike if alike else any(_equal(value, each) for each in values)


_OWN = "@operator"
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "_+_": partial(_calculate, operator.add),
    "_-_": partial(_calculate, operator.sub),
    "_*_": partial(_calculate, operator.mul),
    "_/_": partial(_calculate, operator.truediv),
    "_%_": partial(_calculate, operator.mod),
    "_==_": _equal,
    "_!=_": lambda left, right: not _equal(left, right),
    "@in": _among,
}
_COMPARISONS = {"_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "@in"}
_NOT_JSON = {"timestamp", "duration", "type", "_+_", "_-_"}
_LOGIC = {"_&&_", "_||_", "!_"}
_PLAINER = {
    r"^(ERROR: )?<input>:\d+:(\d+): (.*)": r"\3, at character \2",
    r"Key not found in map : ": "there is no field ",
    r"Applying SELECT to non-message type": "it reads a field of null, or of what is no object",
    r"No matching overloads found : _?(.+?)_?(\(.*|$)": r"`\1` does not take these types \2",
    r"Iteration budget exceeded": "its macros may go over 10,000 items in all",
}
_OF_TEXT = {"contains", "startsWith", "endsWith", "matches", "lowerAscii", "upperAscii", "trim"}


@lru_cache(maxsize=64)
def _environment(names: frozenset[str] = frozenset()) -> cel.Env:
    own = cel.Overload(
        _OWN, cel.Type.DYN, [cel.Type.LIST], impl=lambda call: _OPERATORS[call[0]](*call[1:])
    )
    return cel.NewEnv(
        variables=dict.fromkeys(names, cel.Type.DYN),
        functions=[cel.FunctionDecl(_OWN, [own])],
        extensions=[ext_strings.ExtStrings()],
    )


def _use_own_operators(expr: Any) -> None:
    """Makes `a * b` a call of one function with `["_*_", a, b]`, which takes any types."""
    for each in _inside(expr):
        _use_own_operators(each)
    call = expr.call
    # Left to the library are times, types, and the sums that start from a macro's accumulator.
    if call.function in _OPERATORS and not any(
        each.call.function in _NOT_JSON or each.name.name.startswith("@") for each in call.args
    ):
        items = [type(expr)(literal={"text": call.function}), *call.args]
        call.CopyFrom(type(call)(function=_OWN, args=[{"list": {"items": items}}]))


def _first_error(error: object) -> str:
    line = str(error).partition("\n")[0]
    line = re.sub(r"^([A-Z_]+: |ValueError: )+| \[[A-Z_]+\]$", "", line)
    for words, plainer in _PLAINER.items():
        line = re.sub(words, plainer, line)
    return line[:300].strip()


def _uses(expr: Any, loops: Mapping[str, Path | None], literals: tuple[Any, ...]) -> Iterator[Use]:
    """`loops` says what each macro's variable stands for, if that is a path."""
    if path := _path(expr, loops):
        yield Use(path, literals, any(isinstance(each, str) for each in literals))
    elif expr.HasField("loop"):
        loop, over = expr.loop, _path(expr.loop.over, loops)
        yield from _uses(loop.over, loops, ())
        inside = {**loops, loop.variable: over and (*over, None), loop.accumulator: None}
        yield from _uses(loop.step, inside, ())
    elif expr.call.function in _COMPARISONS:
        left, right = expr.call.args
        yield from _uses(left, loops, _literals(right))
        yield from _uses(right, loops, () if expr.call.function == "@in" else _literals(left))
    elif expr.call.function in _OF_TEXT and (path := _path(expr.call.target, loops)):
        yield Use(path, as_text=True)
        yield from (use for each in expr.call.args for use in _uses(each, loops, ()))
    else:
        expected = (True,) if expr.call.function in _LOGIC else ()
        if expr.select.is_a_test and (path := _path(expr.select.operand, loops)):
            yield Use((*path, expr.select.field))
        else:
            yield from (use for each in _inside(expr) for use in _uses(each, loops, expected))


def _path(expr: Any, loops: Mapping[str, Path | None]) -> Path | None:
    if expr.HasField("name"):
        return loops.get(expr.name.name, (expr.name.name,))
    if expr.HasField("select") and not expr.select.is_a_test:
        above = _path(expr.select.operand, loops)
        return above and (*above, expr.select.field)
    if expr.call.function == "_[_]" and expr.call.args[1].HasField("literal"):
        above, keys = _path(expr.call.args[0], loops), _literals(expr.call.args[1])
        return above and (*above, *keys)
    return None


def _literals(expr: Any) -> tuple[Any, ...]:
    written = expr.list.items or [expr]
    return tuple(value for each in written for _, value in each.literal.ListFields())


def _inside(message: Any) -> Iterator[Any]:
    """The expressions that are directly inside one."""
    for field, value in message.ListFields():
        for each in (value if field.is_repeated else [value]) if field.message_type else ():
            yield from [each] if field.message_type.name == "Expr" else _inside(each)


def _walk(expr: Any) -> Iterator[Any]:
    yield expr
    for each in _inside(expr):
        yield from _walk(each)


# The library gives its tree only as a serialized `cel.expr.ParsedExpr`. These are the fields of
# it that are read here, by their numbers there. Protobuf keeps the others as they are.
_TREE = {
    "Parsed": {2: "Expr expr"},
    "Expr": {
        3: "Literal literal",
        4: "Name name",
        5: "Select select",
        6: "Call call",
        7: "List list",
        8: "Map map",
        9: "Loop loop",
    },
    "Literal": {2: "bool truth", 3: "int64 whole", 5: "double number", 6: "string text"},
    "Name": {1: "string name"},
    "Select": {1: "Expr operand", 2: "string field", 3: "bool is_a_test"},
    "Call": {1: "Expr target", 2: "string function", 3: "repeated Expr args"},
    "List": {1: "repeated Expr items"},
    "Map": {2: "repeated Entry entries"},
    "Entry": {3: "Expr key", 4: "Expr value"},
    "Loop": {1: "string variable", 2: "Expr over", 3: "string accumulator", 6: "Expr step"},
}


@cache
def _parsed_expression() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="cel.proto")
    for name, fields in _TREE.items():
        message = file.message_type.add(name=name)
        for number, declaration in fields.items():
            *repeated, kind, key = declaration.split()
            label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
            typed: Any = {"type_name": kind} if kind in _TREE else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=key, number=number, label=label, **typed)
    pool = DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Parsed"))
