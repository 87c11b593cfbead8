"""A kind of node in one module: it drafts, asks a person, and then has each line translated."""

from typing import Literal

from smythe_temporal import Node, Swarm
from smythe_temporal.engine.context import Done
from smythe_temporal.nodes.kinds import KINDS
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.errors import Mistake
from smythe_temporal.spec.gates import Question
from smythe_temporal.spec.steps import ModelStep


class LeafletNode(Node):
    """A text that is drafted, approved and translated."""

    kind: Literal["leaflet"]
    languages: list[str] = []
    model: str | None = None

    @property
    def models(self):
        return [self.model] if self.model else []

    def mistakes(self, inputs, at):
        if not self.languages:
            yield Mistake(at, "A leaflet needs `languages`.")

    def compiled(self, compiler):
        return self.model_copy(update={"model": compiler.model(self.model)})

    async def run(self, context):
        async def attempt():
            draft = await context.ask("draft", ModelStep(prompt=[self.label]), self.models)
            asked = {"name": context.path, "kind": "plan", "text": "Translate this?"}
            await context.gate(
                "ok", Question(**asked, details=draft.text, shown=digest(draft.text))
            )
            nodes = [Node(id=x, label=f"Put into {x}.", model=self.model) for x in self.languages]
            return Done(hands_on=await context.expand(nodes))

        return await context.attempts(attempt)


KINDS.append(LeafletNode)
swarm = Swarm()
