"""A node kind is one async function over a `Context`."""

from smythe_temporal.engine.context import Kind
from smythe_temporal.engine.kinds import activity, agent, approval

KINDS: dict[str, Kind] = {"agent": agent.run, "approval": approval.run, "activity": activity.run}

NEED_A_SLOT = {"agent", "activity"}
"""These can do nothing before their first step, so they are not started until a slot is free."""
