"""Bytes that a run keeps under many names, as it does the receipts of calls under way."""

import base64
import os

import pytest

from smythe_temporal.storage.keys import Keyring
from smythe_temporal.storage.values import Store

KEY = base64.b64encode(bytes(32)).decode()


@pytest.fixture(params=["linked", "encrypted", "no links"])
def values(request, tmp_path, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    if request.param == "no links":
        monkeypatch.setattr(os, "link", refuse)
    return Store(str(tmp_path), "n", Keyring(KEY if request.param == "encrypted" else "")).of("a")


async def test_each_name_is_replaced_on_its_own(values):
    for name in "abc":
        await values.write_usual(name, b"begun")
    await values.write("a", b"done")
    await values.write_usual("b", b"begun again")
    await values.write_usual("d", b"begun")
    found = [await values.read(name) for name in "abcd"]
    assert found == [b"done", b"begun again", b"begun", b"begun"]


async def test_a_further_name_takes_one_sync(tmp_path, monkeypatch):
    values, synced = Store(str(tmp_path), "n").of("a"), []
    await values.write_usual("a", b"begun")
    monkeypatch.setattr(os, "fsync", synced.append)
    await values.write_usual("b", b"begun")
    assert len(synced) == 1
