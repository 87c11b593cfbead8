"""Who does the work."""

from pydantic import Field

from smythe_temporal.spec.base import Model, Names


class AgentProfile(Model):
    name: str = Field(min_length=1)
    persona: str = ""
    """The system prompt."""
    capabilities: Names = []
    model: str | None = None


class Agent(Model):
    profile: AgentProfile

    @property
    def id(self) -> str:
        return self.profile.name
