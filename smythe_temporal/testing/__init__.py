"""A kit for testing your own graphs on the real engine, with no model, person or delay."""

from smythe_temporal.testing.model import InTurn, ScriptedModel, tool_call
from smythe_temporal.testing.runs import (
    TIMEOUT,
    Approve,
    Reject,
    Revise,
    run_scripted,
    run_scripted_async,
)

__all__ = [
    "TIMEOUT",
    "Approve",
    "InTurn",
    "Reject",
    "Revise",
    "ScriptedModel",
    "run_scripted",
    "run_scripted_async",
    "tool_call",
]
