"""The fields that several kinds share, and the message that closes a run."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from smythe_temporal.memory.spec import Retractions
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.planning.spec import Lesson
from smythe_temporal.spec.agents import Agent, AgentProfile
from smythe_temporal.spec.base import AnySpelling, Names, Seconds
from smythe_temporal.spec.compiler import Compiler
from smythe_temporal.spec.errors import Mistake, Place
from smythe_temporal.spec.gates import Panel, people
from smythe_temporal.spec.lifecycle import Close
from smythe_temporal.spec.node import Node, name_of
from smythe_temporal.spec.provider import Effort
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.schemas import OutputSchema, schema_mistake
from smythe_temporal.spec.validation import unknown_inputs

DEFAULT_MAX_DEPTH = 3
DOCS = "docs"
"""What a map is `over` to read each document."""
ITEM = "item"
_MANNER = ("max_tokens", "effort", "temperature", "fallback_after_s", "batch")


def _profile_of(agent: Any) -> Any:
    return agent.profile if isinstance(agent, Agent) else agent


AgentOrName = Annotated[AgentProfile | str, BeforeValidator(_profile_of)]


class DecidedNode(Node):
    """A node that people may be asked about."""

    approvers: Names = []
    """The only people whose decisions count. Anyone, when left out."""
    quorum: int | None = Field(default=None, ge=1)
    """How many different people must approve. One, when left out."""

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        if self.approvers and (self.quorum or 1) > len(people(self.approvers)):
            yield Mistake((*at, "quorum"), "The quorum is more than the approvers. Lower it.")


class ActingNode(DecidedNode):
    """A node whose calls may have side effects."""

    needs_approval: bool = False
    """Each call that is not read-only waits for a person. `approvers` and `quorum` imply it,
    except on an auction."""

    @property
    def panel(self) -> Panel | None:
        asks = self.needs_approval or self.approvers or self.quorum
        return Panel(approvers=tuple(self.approvers), quorum=self.quorum) if asks else None


class ModelNode(ActingNode):
    """A node whose work is done by models, with their tools."""

    model: str | None = None
    """Such as `anthropic:claude-haiku-4-5`. The agent's, or else the run's, when left out."""
    fallback_models: Names = []
    """Tried in order when a model rejects the call, refuses to answer or stays down."""
    fallback_after_s: float | None = Field(default=None, ge=0, le=86_400)
    """How long a model may be down before the next is tried. Left out, it is 20."""
    max_tokens: int | None = Field(default=None, gt=0, le=10_000_000)
    """The longest reply, with its reasoning. Left out, it is 8192, or 16384 and up for a model
    that thinks, and a reply that is cut off is asked for once more with more."""
    effort: Annotated[Effort, AnySpelling] | None = None
    """How hard the model thinks. A model that lacks the level gets the nearest that it has."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    """How much replies vary, for the models that take it."""
    batch: bool | None = None
    """Whether its calls wait for a batch, at half price. Left out, they do in a run that has
    `--batch`, except in a tool loop or alone."""
    output_schema: OutputSchema | None = None
    """A JSON Schema that the reply must satisfy."""
    max_tool_iterations: int = Field(default=10, ge=1, le=10_000)
    """Replies with tool calls that one attempt may have."""
    tool_timeout_s: Seconds = 30
    """How long one tool call may take."""
    docs: bool = False
    """The agent may list, search and read the run's documents."""
    cite: bool | Literal["judged"] = False
    """The agent must cite the documents, and gets one chance to mend failed quotes and untraced
    figures. With `judged`, a model also says whether each claim's passages support it."""
    coverage: bool = False
    """The engine ends the output with a section on what was read, and what was not."""

    @property
    def models(self) -> list[str]:
        return [self.model, *self.fallback_models] if self.model else []

    @property
    def rules(self) -> list[str]:
        """What follows the persona in the system prompt."""
        return [*[prompts.DOCUMENTS] * self.docs, *[prompts.CITING] * bool(self.cite)]

    @property
    def draws(self) -> bool:
        """Whether it asks for an image."""
        return False

    @property
    def manner(self) -> dict[str, Any]:
        """The keys that say how its models are called, whatever they are asked."""
        return {key: getattr(self, key) for key in _MANNER}

    def longest_reply(self, plan: Plan) -> int:
        """The tokens that a first reply may have, from whichever of its models."""
        rooms = (plan.room_for(model, self.effort) for model in self.models or [""])
        return self.max_tokens or max(rooms)

    def has_tools(self, plan: Plan) -> bool:
        """Whether its agents may call tools of their own, or search the documents."""
        agents = map(plan.agent, self.team)
        return self.docs or any(each.tools or each.mcp_servers or each.skills for each in agents)

    def persona(self, plan: Plan) -> str:
        """The system prompt of every call that it makes, if they have the same."""
        return ""

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        yield from super().mistakes(inputs, at)
        personas = [agent.persona for agent in self.team if isinstance(agent, AgentProfile)]
        yield from unknown_inputs(personas, inputs, (*at, "agent" if self.agent_id else "agents"))
        if self.output_schema is not None and (wrong := schema_mistake(self.output_schema)):
            yield Mistake((*at, "output_schema"), f"This is not a usable JSON Schema: {wrong}")
        if self.coverage and self.output_schema:
            yield Mistake((*at, "coverage"), "A coverage section would break the JSON. Remove one.")

    @property
    def needs_documents(self) -> bool:
        return self.docs or bool(self.cite) or self.coverage


class TeamNode(ModelNode):
    """A node with several agents."""

    agents: list[AgentOrName] = []
    """Agents written out, or their names."""

    @property
    def team(self) -> list[AgentProfile | str]:
        return self.agents

    @property
    def agent_names(self) -> list[str]:
        return [name_of(agent) for agent in self.agents]

    @property
    def remarks(self) -> list[str]:
        return [self.kind, *self.agent_names]

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        yield from super().mistakes(inputs, at)
        if not self.agents or len(set(self.agent_names)) < len(self.agents):
            text = f"{self.id!r} needs `agents`, each with a name of its own."
            yield Mistake((*at, "agents"), text)

    def compiled(self, compiler: Compiler) -> Self:
        own = {
            "fallback_models": [compiler.model(each) for each in self.fallback_models],
            "agents": [self._member(each, self.model, compiler) for each in self.agents],
            "model": self.model and compiler.model(self.model),
        }
        return self.model_copy(update=own)

    def _member(
        self, given: AgentProfile | str, model: str | None, compiler: Compiler
    ) -> AgentProfile | str:
        """Each of the agents names its own model."""
        agent = compiler.agent(given)
        return agent.model_copy(update={"model": compiler.model(model, agent.model)})


class CloseRun(Close):
    """The run's last activity, with what the features keep of it."""

    structured: bool = False
    lesson: Lesson | None = None
    retractions: Retractions | None = None
    plan: Plan | None = None
    """Of a run that is over budget, to work out what would finish it."""
