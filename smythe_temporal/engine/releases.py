"""Changes to the engine's course, which the histories of earlier releases do not follow.

Ask only where the two courses part: the first answer is written into history.
"""

from temporalio import workflow


def since_0_1_1() -> bool:
    return workflow.patched("0.1.1")
