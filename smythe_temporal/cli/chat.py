"""`chat`."""

import asyncio
import io
import secrets
import shlex
import sys
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING, Annotated

import typer

from smythe_temporal.cli import common
from smythe_temporal.cli.common import App, ModelName, printable, say
from smythe_temporal.spec.errors import BadInput

if TYPE_CHECKING:
    from smythe_temporal.memory.agent import MemoryAgent
    from smythe_temporal.memory.spec import Entry

commands = typer.Typer()

HELP = """\
/memory [WORDS]  what is remembered: the latest, or what these words recall
/forget ID       delete an entry
/new             start another session
/quit            leave (or Ctrl-D)"""


@commands.command()
def chat(
    message: Annotated[str | None, typer.Argument(help="Send only this, and leave.")] = None,
    tenant: Annotated[
        str, typer.Option(metavar="T", help="Whose memory: TENANT or TENANT/SUB_TENANT.")
    ] = "default",
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="A conversation to start or go on with.")
    ] = None,
    model: ModelName = None,
    budget: Annotated[
        str | None, typer.Option(metavar="USD", help="The most that each turn may cost.")
    ] = None,
    app: App = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="An agent of that Swarm, to answer as.")
    ] = None,
) -> None:
    """Talk to an agent that remembers."""
    from smythe_temporal.memory.agent import MemoryAgent

    partner = MemoryAgent(
        swarm=common.load_swarm(app), agent=agent, model=model, max_budget_usd=budget
    )
    answered = common.run_async(Chat(partner, tenant, session).run(message))
    raise typer.Exit(0 if answered else 1)


class Chat:
    """A conversation with a `MemoryAgent`, over stdin and stdout."""

    def __init__(self, agent: "MemoryAgent", scope: str, session: str | None) -> None:
        self._agent, self._scope = agent, scope
        self._session = session or secrets.token_hex(4)
        self._typed = sys.stdin.isatty()
        self._cost_usd = 0.0

    async def run(self, only: str | None) -> bool:
        """Answers `only`, or else each line read, and returns whether all were answered."""
        async with self._agent:
            if only is not None:
                return await self._take(only)
            if self._typed:
                say("Type a message, or /help.")
            answered = True
            while (line := await self._read()) not in (None, "/quit"):
                try:
                    answered &= await self._take(line) if line else True
                except BadInput as error:
                    if not self._typed:
                        raise
                    say(str(error))
        if self._typed:
            from smythe_temporal.spec.base import dollars

            tenant = [] if self._scope == "default" else ["--tenant", self._scope]
            again = shlex.join([*tenant, "--session", self._session])
            say(f"\nCost: {dollars(self._cost_usd)}. To go on: smythe-temporal chat {again}")
        return answered

    async def _take(self, line: str) -> bool:
        memory = self._agent.memory
        match line.split(maxsplit=1):
            case ["/help"]:
                say(HELP)
            case ["/new"]:
                self._session = secrets.token_hex(4)
            case ["/memory"]:
                found = await memory.entries(self._scope, limit=60)
                _show([entry for entry in found if entry.layer != "working"][:20])
            case ["/memory", words]:
                _show(await memory.recall(words, self._scope))
            case ["/forget", id]:
                if not await memory.forget(id, self._scope):
                    raise BadInput(f"No entry has the id {id[:40]!r}. /memory lists them.")
                say("Forgotten.")
            case [word] if word.startswith("/") and word[1:].isalpha():
                raise BadInput(HELP)
            case _:
                return await self._answer(line)
        return True

    async def _answer(self, message: str) -> bool:
        from smythe_temporal.memory import events as typed
        from smythe_temporal.memory.streaming import PlainText
        from smythe_temporal.spec.state import RunFailed

        plain, watched = PlainText(), sys.stdout.isatty()
        turn = self._agent.stream_typed(message, self._scope, session_id=self._session)
        try:
            async for event in turn:
                if watched:
                    print(printable(plain.take(event)), end="", flush=True)
                if isinstance(event, typed.UsageEvent):
                    self._cost_usd += event.cost_usd
                elif isinstance(event, typed.ToolCallStartEvent):
                    say(f"[{event.name}]")
                elif isinstance(event, typed.ResponseCompleteEvent):
                    # A pipe gets only the finished answer, since it can take nothing back.
                    common.emit("" if watched else event.response.final_response or "")
                    for alert in event.response.alerts:
                        say(f"Alert: {alert}")
        except RunFailed as failure:
            say(f"\n{failure}")
            return False
        return True

    async def _read(self) -> str | None:
        """Ctrl-C need not wait for this thread, and its reader holds no lock that exit needs."""
        line: Future[bytes] = Future()
        line.set_running_or_notify_cancel()
        if self._typed:
            print("\n> ", end="", file=sys.stderr, flush=True)
        reader = io.FileIO(sys.stdin.fileno(), closefd=False)
        threading.Thread(target=lambda: line.set_result(reader.readline()), daemon=True).start()
        data = await asyncio.wrap_future(line)
        return data.decode("utf-8-sig", errors="replace").strip() if data else None


def _show(entries: "list[Entry]") -> None:
    from smythe_temporal.memory.search import searchable

    for entry in entries:
        text = searchable(entry.label, entry.text, entry.properties).replace("\n", " | ")
        common.emit(f"{entry.id}  {entry.at:%Y-%m-%d}  {entry.layer:11} {text[:200]}")
    if not entries:
        say("Nothing is remembered about that.")
