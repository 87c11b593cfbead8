"""The planner's memory, for reading and export."""

from smythe_temporal.memory.outcomes import Outcomes
from smythe_temporal.runtime.settings import Settings


class PlannerMemory(Outcomes):
    """Every run that has a goal is recorded, in the database that SMYTHE_DATABASE names."""

    def __init__(self) -> None:
        super().__init__(Settings.from_environment().database())
