"""The command line, as a script and a person see it."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.graphs import gate, node, until
from tests.support.product import COMMAND, free_port


@pytest.mark.slow
def test_a_newcomer_copies_checks_runs_and_reads_a_graph(app):
    del app.env["ANTHROPIC_API_KEY"], app.env["SMYTHE_MODEL"]
    app.ok("init")
    assert "already here" in app.refusal("init")
    assert "Worst case: $0." in app.ok(
        "validate", "acquisition.yaml", "--model", "claude-haiku-4-5"
    )
    assert "--model offline" in app.refusal("run", "acquisition.yaml")
    (app.folder / "brief.txt").write_bytes("Café revenue fell by a third.\r\n".encode("utf-8-sig"))
    done = app.call(
        "run", "acquisition.yaml", "--model", "offline", "--id", "r", "--input", "brief=@brief.txt"
    )
    assert done.stdout.startswith("[offline") and "memo: completed" in done.stderr
    assert app.ok("result", "r") == done.stdout
    assert "Café revenue fell by a third." in app.ok("result", "r", "--node", "financial")
    assert "r: completed, 6 of 6 nodes done" in app.ok("status", "r")
    (listed,) = app.json("list")
    assert (listed["id"], listed["status"], "nodes" in listed) == ("r", "completed", False)
    assert "no run 'nope'" in app.refusal("status", "nope")


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["missing.yaml"], "Cannot read missing.yaml"),
        (["aquisition"], "Did you mean 'acquisition'"),
        (["acquisition", "--model", "llama"], "names no provider"),
        (["acquisition", "--model", "gpt-6-luna"], "OPENAI_API_KEY"),
        (["acquisition", "--budget", "lots"], "max_budget_usd"),
        (["acquisition", "--input", "compny=X"], "Did you mean 'company'"),
        (["acquisition", "--input", "company=caf\udce9"], "inputs.company"),
        (["acquisition", "--app", "nowhere:swarm"], "No module named 'nowhere'"),
    ],
)
def test_bad_input_is_refused_before_a_server_starts(app, sim, args, words):
    assert words in app.refusal("run", *args)
    assert not sim.calls and not app.home.exists()


def test_an_unreachable_cluster_is_named(app):
    app.env["TEMPORAL_ADDRESS"] = f"127.0.0.1:{free_port()}"
    assert app.env["TEMPORAL_ADDRESS"] in app.refusal("list")


def test_help_and_the_package_import_no_sdk():
    program = "import sys, smythe_temporal.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"temporalio", "anthropic", "openai", "mcp", "pydantic"} & set(loaded)
    program = "import sys; from smythe_temporal import Swarm; Swarm(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"anthropic", "openai", "mcp", "google.genai"} & set(loaded)


@pytest.mark.slow
def test_a_pipe_gets_the_commands_and_yes_passes_only_plain_gates(app):
    nodes = [node("draft"), gate("plain", ["draft"]), gate("board", ["plain"], approvers=["Ann"])]
    running = app.start("run", app.graph(nodes), "--id", "my run", "--model", "offline", "--yes")
    until(lambda: "smythe-temporal approve 'my run' board --by NAME" in running.log())
    until(lambda: app.json("list", "--status", "waiting"))
    assert "[offline" in app.ok("result", "my run", "--gate", "board")
    assert "Open now: board" in app.refusal("approve", "my run", "plain")
    app.ok("reject", "my run", "board", "--by", "Ann")
    assert running.wait(60) == 1 and "rejected by Ann" in running.log()


@pytest.mark.slow
def test_a_terminal_shows_the_draft_and_takes_an_answer_from_there_or_elsewhere(app, sim):
    drafts = {"say": ["FIRST \x1b]0;title\x07DRAFT", "SECOND DRAFT"]}
    nodes = [node("draft", sim=drafts), gate("signoff", ["draft"]), gate("last", ["signoff"])]
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    command = [COMMAND, "run", app.graph(nodes), "--id", "r", "--json"]
    streams = {"stdin": theirs, "stderr": theirs, "stdout": subprocess.PIPE}
    running = subprocess.Popen(command, env=app.env, cwd=app.folder, **streams)
    screen = bytearray()

    def asked(times):
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return screen.count(b"Type approve") == times

    until(lambda: asked(1))
    os.write(ours, b"revise Shorter, please\n1. and plainer\n")
    until(lambda: asked(2))
    app.ok("approve", "r", "signoff#2", "--by", "ops")
    until(lambda: asked(3))
    os.write(ours, b"approve\n")
    until(lambda: asked(4) or running.poll() is not None)
    decisions = json.loads(running.communicate()[0])["decisions"]
    assert [each["gate"] for each in decisions] == ["signoff", "signoff#2", "last"]
    assert os.get_blocking(theirs), "the shell shares the terminal, and would fail to read it"
    assert b"SECOND DRAFT" in screen and b"\x1b]0;" not in screen
    assert "Shorter, please\n1. and plainer" in sim.of("draft")[1].prompt
    assert b"signoff was closed from elsewhere" not in screen


@pytest.mark.slow
def test_a_run_whose_log_cannot_be_written_still_approves_and_ends(app):
    with Path("/dev/full").open("w") as full:
        command = [COMMAND, "run", app.graph([node("a"), gate("ok", ["a"])]), "--yes"]
        options = {"env": app.env, "cwd": app.folder, "stdin": subprocess.DEVNULL, "timeout": 60}
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=full, **options)
    assert done.stdout == b"<a> done\n"


def test_a_long_result_is_whole_when_its_write_is_interrupted(app):
    script = "from smythe_temporal import cli\n"
    script += "cli.app = lambda: cli.common.emit('x' * 10**6)\ncli.main()"
    env = {**app.env, "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=env) as child:
        start = child.stdout.read(1)
        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
        child.send_signal(signal.SIGCONT)
        assert len(start + child.stdout.read()) == 10**6 + 1
