import inspect

import pytest

import smythe_temporal

CONSTANTS = {"SHIPPED_TEMPLATES"}  # a value cannot carry a docstring


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("smythe_temporal")


def own_docstring(thing):
    """Neither an inherited one, nor the signature that `dataclass` writes in place of one."""
    text = (vars(thing).get("__doc__") if inspect.isclass(thing) else thing.__doc__) or ""
    return "" if text.startswith(f"{thing.__name__}(") else text


def methods_of(cls):
    """Each public method and property, with its docstring or that of the one that it overrides."""
    for base in filter(is_ours, cls.__mro__):
        for name, member in list(vars(base).items()):
            function = getattr(member, "fget", None) or getattr(member, "__func__", member)
            function = getattr(function, "func", function)
            is_method = inspect.isfunction(function) and function.__name__ == name  # not a default
            if is_method and is_ours(function) and not name.startswith("_"):
                yield f"{base.__name__}.{name}", inspect.getdoc(getattr(base, name))


@pytest.mark.parametrize("name", sorted({*smythe_temporal.__all__} - CONSTANTS))
def test_a_public_name_and_its_methods_say_what_they_are(name):
    thing = getattr(smythe_temporal, name)
    found = {
        name: own_docstring(thing),
        **dict(methods_of(thing) if inspect.isclass(thing) else ()),
    }
    assert [each for each, text in found.items() if not text] == []
