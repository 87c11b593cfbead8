"""The messages of steps, which are journaled and budgeted, and take a slot."""

import html
from decimal import Decimal
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

from smythe_temporal.spec.base import Frozen, Model, digest
from smythe_temporal.spec.prices import Price
from smythe_temporal.spec.provider import Effort, ImageSize
from smythe_temporal.spec.request import DEFAULT_MAX_TOKENS, Reuse
from smythe_temporal.spec.values import Input, Ref, Value, size_of

WORKER_LOST = "WorkerLost"

FRAMING_TOKENS = 1000
"""What a provider may add to a request, unseen."""
LEAST_USEFUL_TOKENS = 1024
IMAGE_TOKENS = 6000
WORTH_MOVING_BYTES = 400

R = TypeVar("R", bound=Model)


class Pulse(Model):
    """A step's heartbeat."""

    waited_s: float = 0
    """For a busy provider, over all attempts."""
    refusals: int = 0
    trouble: str | None = None
    """What is wrong with the store."""
    held: str | None = None
    """Why the call waits at its model's throttle."""
    frozen: str | None = None
    """The identity of a worker that holds the lost call, and stands still."""
    details: list[Any] = []
    """What a user's activity last gave to `heartbeat`."""


class Step(Model, Generic[R]):
    """The request of one activity, which says what it may cost and whether it acts."""

    activity: ClassVar[str]
    returns: ClassVar[type[Model]]

    @property
    def summary(self) -> str:
        return self.activity.removeprefix("smythe.")

    @property
    def details(self) -> Value | None:
        """What a person needs in order to decide about it."""
        return None

    @property
    def acts(self) -> bool:
        return False

    @property
    def repeatable(self) -> bool:
        """Whether it may run again when its outcome is unknown."""
        return True

    @property
    def prepares(self) -> bool:
        """Whether it is free and quick, and stands between nodes and their first model calls."""
        return False

    @property
    def task_queue(self) -> str | None:
        """Set where only one worker will do."""
        return None

    def worst_case(self) -> Decimal | None:
        """None when no price is known."""
        return Decimal(0)

    def squeezed_into(self, usd: Decimal) -> Self | None:
        """A smaller request that costs at most `usd`, if there is a useful one."""
        return None

    def only_reused(self) -> Self | None:
        """A request that costs nothing, and is deferred unless an earlier run has its answer."""
        return None

    def without_reuse(self) -> Self:
        """The request to make once no earlier run has had its answer."""
        return self


class Recover(Step[Model]):
    """Finds out from its receipt what became of a step that Temporal has lost.

    It goes under that step's node and key, and its outcome is that step's.
    """

    activity = "smythe.recover"

    stopping: bool = False
    """The run is being cancelled, so a call that is still under way is not waited for."""


class Transcript(Frozen):
    """A conversation in the store. Each turn points to the one before, so none is copied."""

    last_turn: Ref
    size: int
    images: int = 0
    reused: Ref | None = None
    """The turn of an earlier run that the last one was taken from."""


class ToolUse(Frozen):
    """A tool call as history holds it."""

    id: str
    name: str
    arguments: Value
    """As JSON."""
    malformed: bool = False
    """What the model wrote was not a JSON object, so the call must not be run."""


class Output(Model):
    """What most steps return: a text, and for a model its images, calls and transcript."""

    text: Value
    images: list[Ref] = []
    calls: list[ToolUse] = []
    transcript: Transcript | None = None


class ToolReturn(Frozen):
    """A tool's result as history holds it."""

    call_id: str
    name: str
    text: Value
    is_error: bool = False
    images: list[Ref] = []


Part = str | Ref | Input


class Retry(Frozen):
    """A worker's advice to make a billed model step again, and what its tries have come to."""

    room: int | None = None
    """The tokens that the reply may now have, since it was cut off at `cut_at`."""
    cut_at: int = 0
    garbled: int = 0
    failures: int = 0
    """Calls that the provider began and then failed."""
    unconfirmed: int = 0
    """Those of them that were charged their worst case."""
    waited_s: float = 0
    pause_s: float = 0
    without: tuple[str, ...] = ()
    """The settings that the model has refused in a batch."""


class ModelStep(Step[Output]):
    """Sends `transcript`, then one user message that holds `results` and `prompt`."""

    activity = "smythe.model"
    returns = Output

    model: str = ""
    price: Price | None = None
    system: list[Value] = []
    prompt: list[Part] = []
    shared_parts: int = 0
    """How many parts at the start of `prompt` other steps repeat."""
    read_again: list[Ref] = []
    """The long values in `prompt` that a dependent will send after the same system prompt."""
    document: tuple[int, ...] | None = None
    """The places in `prompt` of a text that other nodes read too, which is sent first and cached.
    It is empty where that text is in the system prompt."""
    counted: int | None = None
    """The most input tokens that it has, by its provider's count."""
    max_tokens: int | None = None
    room: int | None = None
    """The tokens that the reply may have where nobody has set `max_tokens`."""
    may_grow: bool = False
    """A reply that outgrows `room` is asked for once more."""
    may_shrink: bool = False
    """The caller can shorten the request, so one that seems too long is not sent."""
    squeezed: bool = False
    effort: Effort | None = None
    temperature: float | None = None
    image_size: ImageSize | None = None
    output: Literal["text", "image"] = "text"
    output_schema: dict[str, Any] | None = None
    lenient: bool = False
    """The caller checks the reply against the schema itself."""
    inline: bool = False
    """The workflow reads the reply, so it must not become a reference."""

    speaker: str | None = None
    """Who answers. Set it to get a transcript to go on from."""
    history: Value | None = None
    """A JSON list of the `Message`s that came before the transcript."""
    transcript: Transcript | None = None
    results: list[ToolReturn] = []
    toolsets: list[Value] = []
    """Each a JSON list of `ToolSpec`s."""
    inline_calls: list[str] = []
    """The tools whose arguments the workflow reads."""
    end_marker: str | None = None
    """Stripped where it is the reply's last word."""
    has_blocks: bool = False
    """The reply may hold blocks for the node's memory, which no watcher is shown."""
    reuse: Reuse | None = None
    reuse_only: bool = False
    batch: bool | None = None
    """As its node has it."""

    priority: tuple[int, int] = (0, 0)
    """Of its run's calls at a throttle, the lowest goes first."""
    fallback_after_s: float | None = None
    """It gives up once the model has been down this long, whoever found it so."""
    patience_s: float | None = None
    """It gives up once it has itself waited this long for a model that is down."""
    retry: Retry = Retry()

    @property
    def allowed_tokens(self) -> int:
        """The longest that the reply may be."""
        return self.max_tokens or self.retry.room or self.room or DEFAULT_MAX_TOKENS

    @property
    def summary(self) -> str:
        return self.model

    @property
    def prepares(self) -> bool:
        return self.reuse_only

    @property
    def new_images(self) -> list[Ref]:
        """The images in the message that this step adds."""
        given = [image for part in self.prompt if isinstance(part, Input) for image in part.images]
        return [*(image for result in self.results for image in result.images), *given]

    def input_bound(self) -> int:
        """No token is shorter than a byte."""
        parts = sum(bytes_in(part) for part in [*self.system, *self.prompt])
        results = sum(400 + size_of(result.text) for result in self.results)
        schemas = len(str(self.output_schema or "").encode()) + sum(map(size_of, self.toolsets))
        earlier = size_of(self.history or "") + (self.transcript.size if self.transcript else 0)
        images = len(self.new_images) + (self.transcript.images if self.transcript else 0)
        # That one model counts an image 33-fold, at a price per token that is as much lower.
        per_image = 50_000 if "gpt-4o-mini" in self.model else IMAGE_TOKENS
        return FRAMING_TOKENS + parts + results + 2 * schemas + earlier + images * per_image

    @property
    def _most_input(self) -> int:
        return min(self.input_bound(), self.counted) if self.counted else self.input_bound()

    def worst_case(self) -> Decimal | None:
        if self.reuse_only:
            return Decimal(0)
        allowed = self.allowed_tokens
        return self.price.worst_case(self._most_input, allowed) if self.price else None

    def squeezed_into(self, usd: Decimal) -> Self | None:
        if self.max_tokens or not self.price:
            return None
        allowed = self.price.output_tokens_for(usd, self._most_input)
        if allowed < LEAST_USEFUL_TOKENS + self.retry.cut_at:
            return None
        return self.model_copy(update={"max_tokens": allowed, "squeezed": True})

    def only_reused(self) -> Self | None:
        return self.model_copy(update={"reuse_only": True}) if self.reuse else None

    def without_reuse(self) -> Self:
        return self.model_copy(update={"reuse": None})

    def content_key(self) -> str:
        """Equal for two steps that ask a model the same thing."""
        aside = {"price", "reuse", "reuse_only", "shared_parts", "squeezed", "room", "may_grow"}
        aside |= {"may_shrink", "priority", "fallback_after_s", "patience_s", "retry", "batch"}
        aside |= {"read_again", "document", "counted"}
        aside |= {"max_tokens"} if self.squeezed else set()
        return digest(self.model_dump(mode="json", exclude_defaults=True, exclude=aside))


def bytes_in(part: Part) -> int:
    """An upper bound on the size of a prompt's part, as it is sent."""
    if not isinstance(part, Input):
        return size_of(part)
    size = part.span[1] - part.span[0] if part.span else size_of(part.text or "")
    return 120 + len(html.escape(part.source).encode()) + size


class Moved(Model):
    """A conversation without its older tool results, and those by the keys that it now names."""

    transcript: Transcript
    results: dict[str, Ref] = {}


class MoveResults(Step[Moved]):
    """Takes the older tool results out of a conversation that has outgrown a model's window."""

    activity = "smythe.move_results"
    returns = Moved

    transcript: Transcript
    keep_bytes: int
    """Of the newest results. At most half of them all are kept."""


def moved_note(key: str, size: int) -> str:
    """What a model reads in place of a tool's result."""
    return f"(This result of {size:,} bytes was moved out to make room. `gather` has it: {key})"


class Join(Step[Output]):
    """Makes one value of several, which only a step can read."""

    activity = "smythe.join"
    returns = Output

    pieces: list[Value]
