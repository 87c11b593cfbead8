"""The toolbox that a worker has unless its `Swarm` gives it more.

It is made here because the features' public classes use the client, which a worker cannot import.
"""

from typing import TYPE_CHECKING

from smythe_temporal.market.bidders import MarketServices
from smythe_temporal.planning.api import Synthesizer, WhiteRabbit
from smythe_temporal.planning.architects import LLMArchitect
from smythe_temporal.planning.registry import Registry
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.worker.models import Models
from smythe_temporal.worker.toolbox import Toolbox

if TYPE_CHECKING:  # these load SQLAlchemy, which is slow, and most runs need none
    from smythe_temporal.memory.api import Memory
    from smythe_temporal.planning.outcomes import PlannerMemory
    from smythe_temporal.storage.database import Database


def default_toolbox(settings: Settings) -> Toolbox:
    """Returns a toolbox with no provider, agent or tool of a user's."""
    return Toolbox(
        models=Models(),
        registry=Registry(),
        market=MarketServices(settings.database),
        router=WhiteRabbit(autonomous=LLMArchitect()),
        synthesis=Synthesizer(),
        open_memory=_open_memory,
        open_planner_memory=_open_planner_memory,
    )


def _open_memory(database: "Database") -> "Memory":
    from smythe_temporal.memory.api import Memory

    return Memory(database=database)


def _open_planner_memory(database: "Database") -> "PlannerMemory":
    from smythe_temporal.planning.outcomes import PlannerMemory

    return PlannerMemory(database)
