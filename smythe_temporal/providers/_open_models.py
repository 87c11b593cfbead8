"""What a server of open models may do unasked: put reasoning in the text, or cut the prompt."""

import re
from collections.abc import Callable, Iterator

from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import ModelRequest

_CLOSED_MODELS = re.compile(r"claude-|gemini-|(^|[/:])(gpt-[3-9]|o\d(-|$))")
_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
}
# No tokenizer spends much less than a token on a word, or on three Chinese or Japanese signs.
_WORD = re.compile(r"[\u3040-\u9fff]{1,3}|\d+|[^\s\d!-/:-@\[-`{-~\u3040-\u9fff]+")
_LEAST_TOKENS_PER_WORD = 0.8
# A shorter prompt fits the smallest window that a server is set up with.
_FEWEST_WORDS_CUT = 1000


def may_be_open(model_id: str) -> bool:
    """Says whether a model may be one that people serve for themselves."""
    return not _CLOSED_MODELS.search(model_id)


class ReasoningSplitter:
    """Passes on streamed text, and sends what is inside a tag at its start to `on_thinking`."""

    def __init__(self, on_text: Callable[[str], None], on_thinking: Callable[[str], None]) -> None:
        self._on_text, self._on_thinking = on_text, on_thinking
        self._held = ""
        self._closer: str | None = None
        self._thought = self._answering = False

    def take(self, piece: str) -> None:
        """Takes the next piece, and holds back what may turn out to be part of a tag."""
        self._held += piece
        while self._held and (self._think(self._closer) if self._closer else self._speak()):
            pass

    def flush(self) -> None:
        """Passes on what is still held, once the reply has ended."""
        if self._held.strip():
            (self._on_thinking if self._closer else self._on_text)(self._held)

    def _speak(self) -> bool:
        if not self._answering:
            start = self._held.lstrip()
            if opener := next((tag for tag in _TAGS if start.startswith(tag)), None):
                self._held, self._closer = start.removeprefix(opener), _TAGS[opener]
                return True
            if any(tag.startswith(start) for tag in _TAGS):
                return False
            self._held, self._answering = start if self._thought else self._held, True
        self._on_text(self._held)
        self._held = ""
        return False

    def _think(self, closer: str) -> bool:
        thought, closed, self._held = self._held.partition(closer)
        if closed:
            self._closer, self._thought = None, True
        elif (at := thought.rfind(closer[0])) >= 0 and closer.startswith(thought[at:]):
            thought, self._held = thought[:at], thought[at:]
        if thought:
            self._on_thinking(thought)
        return bool(closed)


def answer_in(text: str, request: ModelRequest) -> str:
    """Returns a whole reply without its reasoning.

    Some templates open the tag in the prompt, so the reply has only its end. Where the request
    has that tag too, the reply may be quoting it, and it counts only on a line of its own.
    """
    pieces: list[str] = []
    splitter = ReasoningSplitter(pieces.append, lambda thought: None)
    splitter.take(text)
    splitter.flush()
    answer = "".join(pieces)
    if answer != text or "</think>" not in text:
        return answer
    quotable = any("</think>" in each for each in _texts(request))
    end = re.search(r"(?m)^</think>$" if quotable else "</think>", text)
    if end is None or "<think>" in text[: end.start()]:
        return text
    request.on_thinking(text[: end.start()])
    return text[end.end() :].lstrip()


def words_if_cut(request: ModelRequest, usage: Usage) -> int | None:
    """Returns the number of words that were sent, if the server read too few tokens for them."""
    # Some servers leave cached tokens out of the total.
    read = usage.input_tokens + usage.cache_read_tokens
    words = sum(_WORD.subn("", text)[1] for text in _texts(request))
    return words if words >= _FEWEST_WORDS_CUT and read < words * _LEAST_TOKENS_PER_WORD else None


def _texts(request: ModelRequest) -> Iterator[str]:
    yield request.system
    for message in request.messages:
        yield message.text
        yield from (result.text for result in message.tool_results)
