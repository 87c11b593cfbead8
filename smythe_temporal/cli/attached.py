"""Stays with an attached run: shows its progress, asks at its gates, and says how it ended."""

import asyncio
import os
import select
import shlex
import sys
import termios
from collections.abc import Awaitable
from contextlib import nullcontext, suppress

from rich.console import Console
from temporalio.service import RPCError

from smythe_temporal.cli import display
from smythe_temporal.cli.common import freeze_imports, printable, say
from smythe_temporal.cli.progress import LiveTable, PlainLines, ProgressView
from smythe_temporal.client import control
from smythe_temporal.client.events import state_changes
from smythe_temporal.client.handle import AsyncRunHandle
from smythe_temporal.client.quotes import checks_at
from smythe_temporal.client.results import shown_at
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.answers import from_typed
from smythe_temporal.spec.base import counted
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.gaps import ancestors
from smythe_temporal.spec.gates import Choice, OpenGate, Vote
from smythe_temporal.spec.state import NodeStatus, RunState

ANSWERS: dict[str, Choice] = {"approve": "approve", "reject": "reject", "revise": "revise"}
QUOTES_SHOWN = 5


async def start_detached(starting: Awaitable[AsyncRunHandle]) -> RunState:
    """Waits for a detached run to start, says how to see it, and returns its state."""
    state = await (await starting).status()
    news = "Handed over." if state.is_open else f"It has already ended: {state.status}."
    say(f"{news} To see it: smythe-temporal status {shlex.quote(state.id)}")
    return state


async def follow_run(starting: Awaitable[AsyncRunHandle], app: str | None, yes: bool) -> RunState:
    """Follows a run until it ends or can go no further, and returns its state."""
    on_terminal = sys.stderr.isatty()
    with Console(stderr=True).status("Checking and starting") if on_terminal else nullcontext():
        handle = await starting
    freeze_imports()
    resume = shlex.join(["smythe-temporal", "resume", handle.id, *(["--app", app] if app else [])])
    progress = LiveTable(handle.id) if on_terminal else PlainLines(handle.id)
    watching = asyncio.create_task(_watch(handle, progress, yes))
    ending = asyncio.create_task(handle.wait())
    try:
        await asyncio.wait([watching, ending], return_when=asyncio.FIRST_COMPLETED)
        if not ending.done() and watching.result():
            await _stop(ending)
            state = await handle.status()
            await handle.leave()
        else:
            state = await ending
    except asyncio.CancelledError:
        await _stop(ending)
        await _stop(watching)
        progress.close()
        say("Stopping once the calls in flight end, in 10 s at most. Ctrl-C again drops them.")
        say(f"The run is kept. To go on: {resume}")
        await handle.leave()
        raise
    await _stop(watching)
    progress.show(state)
    progress.close()
    say(display.ending(state, resume))
    return state


async def _watch(handle: AsyncRunHandle, progress: ProgressView, yes: bool) -> bool:
    """True once the run can go no further, because `--yes` has declined a gate."""
    async with handle.connection() as connection:
        prompter = GatePrompter(handle, connection, progress, yes)
        try:
            async for state in state_changes(connection, handle.id):
                progress.show(state)
                await prompter.see(state)
                if prompter.is_held_up(state):
                    return True
        except Exception as error:
            say(f"The run goes on, but cannot be shown ({error!r}). Use: smythe-temporal status")
        finally:
            prompter.stop()
    return False


async def _stop(task: asyncio.Task[object]) -> None:
    task.cancel()
    await asyncio.wait([task])


class GatePrompter:
    """Puts an attached run's open gates to the person who started it, or answers for `--yes`."""

    def __init__(
        self, handle: AsyncRunHandle, connection: Connection, progress: ProgressView, yes: bool
    ) -> None:
        self._handle, self._connection, self._progress = handle, connection, progress
        self._yes = yes
        self._interactive = sys.stdin.isatty() and sys.stderr.isatty()
        self._handled: set[str] = set()
        self._approved: set[str] = set()
        self._declined: set[str] = set()
        self._statuses: dict[str, NodeStatus] = {}
        self._has_told_gaps = False
        self._is_deciding = False
        self._asking: tuple[str, asyncio.Task[None]] | None = None

    async def see(self, state: RunState) -> None:
        """Takes in the latest state, and deals with the gates that have opened or closed."""
        self._statuses.update((node.id, node.status) for node in state.nodes)
        self._has_told_gaps &= bool(state.waiting_for)
        if self._asking:
            name, task = self._asking
            if not task.done() and any(gate.gate == name for gate in state.waiting_for):
                return
            if not task.done() and not self._is_deciding:
                say(f"\n{name} was closed from elsewhere.")
            self.stop()
            self._progress.resume()
        for gate in state.waiting_for:
            if gate.gate not in self._handled and not self._asking:
                await self._handle_gate(state, gate)

    def is_held_up(self, state: RunState) -> bool:
        """Tells whether `--yes` has declined an open gate, and all other work is done.

        To leave sooner would cut off calls in flight, which a resume pays for again.
        """
        gates = {gate.gate for gate in state.waiting_for}
        if self._asking or gates & self._approved or not gates & self._declined:
            return False
        waiting = [id for id, status in self._statuses.items() if status == "waiting"]
        holders = {path for id in waiting for path in ancestors(id)}
        return all(id in holders for id, status in self._statuses.items() if status == "running")

    def stop(self) -> None:
        """Withdraws the question that is being asked, if there is one."""
        if self._asking:
            self._asking[1].cancel()
            self._asking = None

    async def _handle_gate(self, state: RunState, gate: OpenGate) -> None:
        self._handled.add(gate.gate)
        if self._yes and gate.kind == "approval" and not gate.approvers and not gate.quorum:
            await self._approve_unless_a_quote_failed(gate)
        elif self._interactive:
            self._progress.pause()
            self._asking = gate.gate, asyncio.create_task(self._ask(gate))
        else:
            if state.gaps and not self._has_told_gaps:
                say("\n".join(display.gaps(state)))
                self._has_told_gaps = True
            say(display.how_to_decide(self._handle.id, gate))

    async def _approve_unless_a_quote_failed(self, gate: OpenGate) -> None:
        failed = []
        if gate.quotes is None or gate.quotes.failed:
            checks = await checks_at(self._connection, await self._handle.status(), gate)
            failed = [check for check in checks if not check.verified]
        if count := gate.quotes.failed if gate.quotes else len(failed):
            self._declined.add(gate.gate)
            lines = [
                f"--yes does not approve {gate.gate}: {counted(count, 'quote')} failed the check.",
                *(f"  {each}" for each in failed[:QUOTES_SHOWN]),
            ]
            say("\n".join([*lines, display.how_to_decide(self._handle.id, gate)]))
            return
        by = control.this_user()
        vote = Vote(gate=gate.gate, decision="approve", by=by, comment="--yes", shown=gate.shown)
        with suppress(SmytheError):
            await control.send(self._connection, self._handle.id, vote)
            self._approved.add(gate.gate)

    async def _ask(self, gate: OpenGate) -> None:
        try:
            state = await self._handle.status()
            say(await shown_at(self._connection, state, gate))
            say("\n".join([*display.gaps(state), display.question(gate)]))
            # Keys that were pressed before the question was shown are no answer to it.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
            take = self._take_value if gate.kind == "question" else self._take_answer
            while not await take(gate):
                pass
        except (EOFError, SmytheError, RPCError):
            say(display.how_to_decide(self._handle.id, gate))

    async def _take_answer(self, gate: OpenGate) -> bool:
        line = await _input("Type approve, reject or revise, then any comment: ")
        word, _, comment = line.partition(" ")
        decision = ANSWERS.get(word.lower().strip(",.:"))
        if decision is None:
            return False
        if decision == "revise" and not comment:
            comment = await _input("What should change? ")
        if decision == "revise":
            comment = "\n".join([comment, *await _pasted_lines()])
        return await self._send(gate, decision, comment)

    async def _take_value(self, gate: OpenGate) -> bool:
        typed = "\n".join([await _input("Your answer: "), *await _pasted_lines()])
        value = from_typed(typed, gate.output_schema)
        return bool(typed) and await self._send(gate, "answer", "", value)

    async def _send(
        self, gate: OpenGate, decision: Choice, comment: str, value: object = None
    ) -> bool:
        by = await _input("Your name, as listed: ") if gate.approvers else None
        self._is_deciding = True
        try:
            await self._handle.decide(gate.gate, decision, by, comment, value=value)
        except SmytheError as error:
            say(str(error))
            return False
        finally:
            self._is_deciding = False
        return True


async def _pasted_lines() -> list[str]:
    """A terminal hands over one line at a time, so the rest of a paste is still waiting."""
    await asyncio.sleep(0.05)
    lines = []
    while select.select([sys.stdin], [], [], 0)[0]:
        lines.append(await _input(""))
    return lines


async def _input(prompt: str) -> str:
    """Unlike `input`, it can be cancelled when the answer comes from elsewhere."""
    print(printable(prompt), end="", file=sys.stderr, flush=True)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    os.set_blocking(sys.stdin.fileno(), True)  # uvloop unsets it, for all who share the terminal
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    if not (line := os.read(sys.stdin.fileno(), 65536)):
        raise EOFError
    return line.decode(errors="replace").strip()
