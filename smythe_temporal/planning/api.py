"""Parts of a Swarm that also work by themselves. A model call of theirs is a run like any other."""

from collections.abc import Mapping, Sequence

from smythe_temporal.client.blocking import block_on
from smythe_temporal.client.swarm import Swarm
from smythe_temporal.nodes.agent.prompts import MERGE
from smythe_temporal.planning.architects import AUTONOMOUS, Architect, Router
from smythe_temporal.planning.outcomes import Outcomes
from smythe_temporal.planning.synthesis import Synthesis, structured
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.graph import ExecutionGraph, SynthesisStrategy, Task
from smythe_temporal.spec.node import Node


class WhiteRabbit(Router):
    def route(self, task: Task) -> Architect:
        return block_on(self.aroute(task))

    async def aroute(self, task: Task) -> Architect:
        if not self.classifies:
            return self.architects[AUTONOMOUS]
        return self.architects[await Swarm(router=self).route_async(task)]


class Synthesizer(Synthesis):
    def synthesize(self, outputs: Mapping[str, str] | Sequence[str]) -> str:
        return block_on(self.asynthesize(outputs))

    async def asynthesize(self, outputs: Mapping[str, str] | Sequence[str]) -> str:
        """`outputs` are texts, or texts by their source, such as a result's `outputs`."""
        if not isinstance(outputs, Mapping):
            outputs = {str(number): text for number, text in enumerate(outputs, 1)}
        if self.strategy == SynthesisStrategy.STRUCTURED:
            return structured(outputs)
        if self.strategy == SynthesisStrategy.CONCATENATE or len(outputs) < 2:
            return "\n\n".join(outputs.values())
        merge = Node(id="merge", kind="map", over=list(outputs.values()), reduce=Node(label=MERGE))
        swarm = Swarm(provider=self.provider, model=self.model)
        return (await swarm.execute_async(ExecutionGraph(nodes=[merge]))).output


class PlannerMemory(Outcomes):
    """Every run that has a goal is recorded, in the database that SMYTHE_DATABASE names."""

    def __init__(self) -> None:
        super().__init__(Settings.from_environment().database())
