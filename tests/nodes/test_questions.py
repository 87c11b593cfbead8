"""A person supplies a value."""

import json
import os
import pty
import subprocess
from contextlib import suppress
from datetime import date
from functools import partial

import pytest

from smythe_temporal import BadInput
from smythe_temporal.spec.answers import from_typed, misfit
from smythe_temporal.spec.gates import OpenGate, Vote, objection
from tests.support.graphs import graph, node, until, waiting_at
from tests.support.product import COMMAND

CLAIM = {
    "type": "object",
    "required": ["on", "amount"],
    "properties": {"on": {"type": "string"}, "amount": {"type": "number"}},
}


def question(id="claim", **keys):
    return {"id": id, "kind": "question", "label": "What is claimed?", **keys}


@pytest.mark.parametrize(
    ("typed", "schema", "value"),
    [
        ("42", {"type": "number"}, 42),
        ("42", {"type": "string"}, "42"),
        ("0042", {"type": "string"}, "0042"),
        ('"P-1"', {"type": "string"}, "P-1"),
        ("true", None, "true"),
        ("null", {"type": ["string", "null"]}, None),
        ("NaN", {"type": "number"}, "NaN"),
        ('{"on": 1}\n', CLAIM, {"on": 1}),
    ],
)
def test_typed_text_is_read_as_the_schema_wants(typed, schema, value):
    assert from_typed(typed, schema) == value


@pytest.mark.parametrize(
    ("value", "schema", "reason"),
    [
        ("x", {"enum": ["a", "b"]}, "Give one of a, b."),
        (-1, {"type": "number", "minimum": 0}, "Give a number (minimum 0)."),
        (" ", None, "blank"),
        (None, None, "Give a text."),
        (float("nan"), {"type": "number"}, "not JSON"),
        ("\ud800", None, "not JSON"),
        pytest.param("x" * 100_000, None, "over 100 kB", id="long"),
        (json.loads("[" * 40 + "]" * 40), {}, "nested"),
        (1, {"$ref": "#/nowhere"}, "cannot be applied"),
    ],
)
def test_a_misfit_says_what_to_give(value, schema, reason):
    assert reason in misfit(value, schema)


@pytest.mark.parametrize(
    ("kind", "decision", "reason"),
    [
        ("question", "approve", "Answer or reject"),
        ("question", "revise", "Answer or reject"),
        ("approval", "answer", "Approve or reject"),
        ("tool_call", "answer", "Approve or reject"),
        ("approval", "approve", "Only `answer`"),
    ],
)
def test_an_answer_and_an_approval_do_not_stand_in_for_each_other(kind, decision, reason):
    gate = OpenGate(gate="g", question="?", kind=kind, about=["a"])
    assert reason in objection(gate, Vote(gate="g", decision=decision, by="ann", value="x"))


async def test_only_a_listed_persons_fitting_value_goes_on(swarm, sim, connection, every_way):
    asked = question(output_schema=CLAIM, approvers=["ann "])
    handle = await swarm.start_async(graph(asked, node("letter", ["claim"])))
    await waiting_at(handle, "claim")
    with pytest.raises(BadInput, match="'amount' is a required property"):
        await handle.answer("claim", {"on": "Monday"}, by="ann")
    fitting = {"on": "x", "amount": 1}
    for by, value in [("ann", {"on": "Monday"}), ("eve", fitting)]:
        vote = {"gate": "claim", "decision": "answer", "by": by, "value": value}
        await connection.client.get_workflow_handle(handle.id).signal("decide", vote)
    assert len((await waiting_at(handle, "claim")).ignored_decisions) == 2
    await handle.answer("claim", {"on": date(2026, 3, 1), "amount": 12}, by="Ann")
    result = await handle.result()
    given = {"on": "2026-03-01", "amount": 12}
    assert json.loads(result.outputs["claim"]) == given and "2026-03-01" in sim.calls[0].prompt
    assert [(each.by, each.value) for each in result.state.decisions] == [("Ann", given)]


async def test_a_text_of_digits_is_a_text_to_a_condition(swarm, sim):
    letter = node("letter", ["claim"], when='claim == "123"') | {"label": "About ${claim}."}
    handle = await swarm.start_async(graph(question(), letter))
    await waiting_at(handle, "claim")
    await handle.answer("claim", "123")
    await handle.result()
    assert "About 123." in sim.calls[0].prompt


async def test_a_long_answer_is_kept_by_reference(swarm):
    handle = await swarm.start_async(graph(question()))
    await waiting_at(handle, "claim")
    await handle.answer("claim", "flood " * 1000)
    result = await handle.result()
    assert result.output == "flood " * 1000 and result.state.nodes[0].output.size == 6000


@pytest.mark.slow
async def test_an_unanswered_question_ends_the_run_even_under_skip(swarm, sim):
    asked = question(timeout_s=1, failure_policy="skip")
    handle = await swarm.start_async(graph(asked, node("letter", ["claim"])))
    state = await handle.wait()
    assert state.status == "rejected" and state.expired_gates == ["claim"] and not sim.calls
    with pytest.raises(BadInput, match="has expired"):
        await handle.answer("claim", "Too late")


@pytest.mark.slow
def test_a_terminal_asks_until_the_value_fits(app):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    command = [COMMAND, "run", app.graph([question(output_schema={"enum": ["fire", "flood"]})])]
    terminal = {"stdin": theirs, "stderr": theirs, "stdout": subprocess.PIPE}
    screen = bytearray()

    def has_asked(times):
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return screen.count(b"Your answer:") == times

    with subprocess.Popen(command, env=app.env, cwd=app.folder, **terminal) as running:
        for times, typed in enumerate([b"theft\n", b"flood\n"], 1):
            until(partial(has_asked, times))
            os.write(ours, typed)
        until(lambda: has_asked(2) and running.poll() is not None)
        assert running.stdout.read() == b'"flood"\n'
    assert b"Answer with: one of fire, flood" in screen and b"does not fit" in screen
    os.close(ours)
    os.close(theirs)


@pytest.mark.slow
def test_yes_gives_no_answer_and_the_command_needs_no_worker(app):
    name = app.graph([question(output_schema={"type": "number"})])
    app.start("run", name, "--id", "r", "--yes")
    until(lambda: app.open_gates("r") == ["claim"])
    app.crash()
    assert "answer r claim VALUE" in app.call("status", "r").stdout
    assert app.call("answer", "r", "claim", "plenty").returncode == 2
    assert app.call("answer", "r", "claim", "-5", "--by", "ann").returncode == 0
    run = app.json("resume", "r")
    assert run["output"] == "-5" and not run["ignored_decisions"]
