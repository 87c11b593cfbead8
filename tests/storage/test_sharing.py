import os

import pytest

from smythe_temporal.storage.keys import Keyring
from smythe_temporal.storage.values import Store
from tests.storage.test_values import NEW, OLD, files

ROOM = os.urandom(100_000)


def bytes_on_disk(folder):
    return sum({path.stat().st_ino: path.stat().st_size for path in files(folder)}.values())


@pytest.mark.parametrize("keys", ["", OLD], ids=["plain", "encrypted"])
@pytest.mark.parametrize("order", ["ab", "ba"])
async def test_a_shared_value_is_stored_once_and_lasts_as_long_as_either_run(tmp_path, keys, order):
    store = Store(str(tmp_path), "default", Keyring(keys))
    ref = await store.of("a").put(ROOM)
    assert await store.of("b", beside="a").put(ROOM) == ref
    assert len(files(tmp_path)) == 2 and bytes_on_disk(tmp_path) < 1.1 * len(ROOM)
    await store.of(order[0]).delete()
    assert await store.of(order[1]).get(ref.ref) == ROOM
    await store.of(order[1]).delete()
    assert not files(tmp_path)


async def test_a_named_file_such_as_a_key_is_never_shared(tmp_path):
    store = Store(str(tmp_path), "default")
    await store.of("a").write("seal.json", ROOM)
    await store.of("b", beside="a").write("seal.json", ROOM)
    assert bytes_on_disk(tmp_path) == 2 * len(ROOM)


async def test_a_damaged_value_is_not_passed_on(tmp_path):
    store = Store(str(tmp_path), "default")
    ref = await store.of("a").put(ROOM)
    files(tmp_path)[0].write_bytes(b"rot")
    await store.of("b", beside="a").put(ROOM)
    assert await store.of("b").get(ref.ref) == ROOM


async def test_a_new_run_does_not_come_to_need_an_old_key(tmp_path):
    ref = await Store(str(tmp_path), "default", Keyring(OLD)).of("a").put(ROOM)
    await Store(str(tmp_path), "default", Keyring(f"{NEW},{OLD}")).of("b", beside="a").put(ROOM)
    assert await Store(str(tmp_path), "default", Keyring(NEW)).of("b").get(ref.ref) == ROOM


async def test_a_value_that_was_sealed_for_its_own_place_opens_and_is_not_shared(tmp_path):
    store = Store(str(tmp_path), "default", keyring := Keyring(OLD))
    ref = await store.of("a").put(ROOM)
    [path] = files(tmp_path)
    path.write_bytes(keyring.current.seal(ROOM, path.relative_to(tmp_path).as_posix()))
    await store.of("b", beside="a").put(ROOM)
    assert await store.of("a").get(ref.ref) == await store.of("b").get(ref.ref) == ROOM
