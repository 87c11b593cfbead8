"""A user's own readers, and the child process in which every reader runs."""

import asyncio
import os
import signal
import threading
import time

import psutil
import pytest

from smythe_temporal import BadInput, Swarm
from smythe_temporal.documents import limits, read_folder
from smythe_temporal.documents.isolation import in_child, in_child_async
from tests.support.graphs import graph


@pytest.mark.parametrize(
    ("reader", "reason"),
    [
        (lambda _: os.kill(os.getpid(), signal.SIGSEGV), "made its reader crash"),
        (lambda _: str(len(bytearray(3 * 10**9))), "more than 2 GB of memory"),
        (lambda _: sum(iter(int, 1)), "takes too long"),
        (lambda _: time.sleep(60), "takes too long"),
        (lambda _: 1 / 0, "division by zero"),
    ],
    ids=["crash", "memory", "cpu", "waiting", "error"],
)
def test_a_bad_file_is_a_gap_and_the_next_is_read(tmp_path, monkeypatch, reader, reason, request):
    if request.node.callspec.id == "cpu":
        monkeypatch.setattr(limits, "PARSER_CPU_S", 0.5)
    if request.node.callspec.id == "waiting":
        monkeypatch.setattr(limits, "PARSER_WAIT_S", 2)
    (tmp_path / "a.bad").write_text("x")
    (tmp_path / "b.txt").write_text("Fine")
    bad, good = read_folder(tmp_path, {".bad": reader})
    assert reason in bad.problems[0].reason
    assert good.text.strip() == "Fine"


def test_one_child_serves_many_calls_and_is_replaced_when_it_dies():
    first = in_child(os.getpid)
    assert in_child(print, "noise") is None
    assert in_child(os.getpid) == first != os.getpid()
    os.kill(first, signal.SIGKILL)
    assert in_child(os.getpid) != first


async def test_cancelling_ends_the_child():
    child = psutil.Process(await in_child_async(os.getpid))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(in_child_async(time.sleep, 60), 0.3)
    await asyncio.to_thread(child.wait, 10)
    assert not child.is_running()


async def test_a_run_uses_the_swarms_readers(home, sim, tmp_path):
    (tmp_path / "note.REV").write_text("yaM ni eud")
    swarm = Swarm(readers={".Rev": lambda data: data.decode()[::-1]})
    work = graph({"id": "m", "kind": "map", "over": "docs", "each": {"label": "Read ${item}"}})
    assert (await swarm.execute_async(work, docs=tmp_path)).gaps == []
    assert "due in May" in sim.calls[0].prompt
    [reading] = await swarm.read_async(tmp_path / "note.REV")
    assert (reading.file, reading.problems) == ("note.REV", []) and "due in May" in reading.text


def test_a_reader_that_cannot_work_is_refused_at_once():
    lock = threading.Lock()
    for readers in (
        {"tex": str},
        {".tar.gz": str},
        {".tex": "no"},
        {".zip": str},
        {".a": lambda _: lock},
    ):
        with pytest.raises(BadInput, match="reader"):
            Swarm(readers=readers)
