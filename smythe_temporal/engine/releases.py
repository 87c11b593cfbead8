"""Changes to the engine's course, which runs of earlier releases did not follow."""

from temporalio import workflow

from smythe_temporal.spec.request import Plan


def since_0_1_1() -> bool:
    """For a choice that is made once. Ask only where the courses part: history records it."""
    return workflow.patched("0.1.1")


def began_since_0_1_1(plan: Plan) -> bool:
    """For a node's path through the journal, which every later execution must take again."""
    return plan.rules >= 1
