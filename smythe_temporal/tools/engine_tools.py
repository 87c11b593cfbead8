"""The tools that the workflow answers itself: what a model is told of each, and their arguments."""

import inspect
import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from smythe_temporal.spec.provider import ToolSpec


class Arguments(BaseModel):
    """The arguments of an engine tool. A subclass's name and docstring are what the model reads."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)


class Gather(Arguments):
    """Read the text that is kept under a key. A long text comes in parts."""

    key: str
    offset: int = Field(default=0, ge=0, description="Where to read on from.")


class Merge(Arguments):
    """Join the texts under these keys, in order, without reading them. Gives a new key."""

    keys: list[str] = Field(min_length=1)


class Transform(Arguments):
    """Have a model rework the text under a key, without reading it yourself. Gives a new key."""

    key: str
    instruction: str


class Think(Arguments):
    """Note your reasoning. It changes nothing, so call it beside the tools that act."""

    reasoning: str
    self_correction: str = Field(default="", description="What you now see was wrong, if anything.")


# One of the tasks of `delegate`. A docstring would become part of the schema that models read.
class SubTask(Arguments):
    task: str = Field(min_length=1, description="Complete in itself: its agent sees no more.")
    keys: list[str] = Field(default=[], description="The texts that its agent needs.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"task": value} if isinstance(value, str) else value


class Delegate(Arguments):
    """Give smaller parts of your task to agents like you, who work side by side. Each result
    comes back as a key. Do a small task yourself."""

    tasks: list[SubTask] = Field(min_length=1)


class Handoff(Arguments):
    """Hand the conversation to another agent, who sees all of it. This ends your turn."""

    target_agent: str
    message: str = Field(default="", description="What you have done, and what they should do.")


def name_of(tool: type[Arguments]) -> str:
    """Returns the name that a model calls a tool by."""
    return tool.__name__.lower()


@cache
def spec_of(tool: type[Arguments]) -> ToolSpec:
    """Returns what a model is told of a tool."""
    schema = tool.model_json_schema()
    del schema["title"], schema["description"]
    description = " ".join((inspect.getdoc(tool) or "").split())
    return ToolSpec(name=name_of(tool), description=description, input_schema=schema)


def handoff_spec(targets: Mapping[str, list[str]]) -> ToolSpec:
    """Returns the `handoff` tool for these agents, given as their capabilities by name."""
    spec = spec_of(Handoff).model_copy(deep=True)
    spec.input_schema["properties"]["target_agent"]["enum"] = list(targets)
    listed = [f"{name} ({', '.join(can)})" if can else name for name, can in targets.items()]
    return spec.model_copy(update={"description": f"{spec.description} To: {'; '.join(listed)}."})


def toolset(specs: list[ToolSpec]) -> str:
    """Returns tools as the JSON that a model step takes."""
    return json.dumps([spec.model_dump() for spec in specs], separators=(",", ":"))


TEXT_TOOLS = [name_of(tool) for tool in (Merge, Transform, Think)]
"""Those that any agent may list among its `tools`."""
RESERVED = {name_of(tool) for tool in (Gather, Merge, Transform, Think, Delegate, Handoff)}
RESERVED.add("more_tools")  # of a node with memory
