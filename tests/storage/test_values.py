import asyncio
import base64
import hashlib
import os
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.state import Record, RunState
from smythe_temporal.storage.errors import MissingKey, StoreError
from smythe_temporal.storage.keys import HEADER, Forged, Keyring
from smythe_temporal.storage.values import Store, safe_name
from tests.support.programs import s3, s3_client, s3_settings

OLD, NEW = (base64.b64encode(bytes([n]) * 32).decode() for n in (251, 2))
SECRET = b"Project Heron closes in May."
RECORD = Record(version=1, fingerprint=None, state=RunState(id="a", goal=SECRET.decode()))


@pytest.fixture(scope="module")
def server():
    with s3() as variables:
        yield variables


def set_all(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def bucket(server, monkeypatch, tmp_path):
    set_all(monkeypatch, server)
    return f"s3://smythe/{tmp_path.name}/"


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def place(request, tmp_path):
    return str(tmp_path) if request.param == "folder" else request.getfixturevalue("bucket")


def values(place, keys="", run="a"):
    return Store(str(place), "default", Keyring(keys)).of(run)


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("keys", ["", OLD], ids=["plain", "encrypted"])
async def test_a_run_reads_and_deletes_only_its_own(place, keys):
    store = Store(place, "default", Keyring(keys))
    mine, other = store.of("a"), store.of("a/../é b")
    blobs = [b"", HEADER + b"looks sealed", os.urandom(6_000_000)]
    refs = [await mine.put(blob, "image/png") for blob in blobs]
    assert [await mine.get(ref.ref) for ref in refs] == blobs
    assert (refs[2].size, refs[2].media_type) == (6_000_000, "image/png")
    with pytest.raises(StoreError, match="is not in the store"):
        await other.get(refs[2].ref)
    kept = await other.put(SECRET)
    await mine.write_record(RECORD)
    assert await mine.read_record() == RECORD
    await mine.delete()
    await mine.delete()
    assert await mine.read_record() is None
    with pytest.raises(StoreError, match="is not in the store"):
        await mine.get(refs[0].ref)
    assert await other.get(kept.ref) == SECRET


async def test_a_new_key_reads_what_was_written_under_the_old_one_or_none(place):
    plain, old = await values(place).put(b"plain"), await values(place, OLD).put(b"old")
    await values(place, OLD).write_record(RECORD)
    rotated = values(place, f"{NEW}, {OLD}")
    new = await rotated.put(b"new")
    assert [await rotated.get(ref.ref) for ref in (plain, old, new)] == [b"plain", b"old", b"new"]
    assert await rotated.read_record() == RECORD
    retired = values(place, NEW)
    assert await retired.get(new.ref) == b"new"
    with pytest.raises(StoreError, match="SMYTHE_ENCRYPTION_KEY"):
        await retired.get(old.ref)
    with pytest.raises(MissingKey, match=f"key {Keyring(OLD).ids[0]}.*only {Keyring(NEW).ids[0]}"):
        await retired.read_record()


async def test_an_encrypted_store_shows_neither_a_text_nor_its_hash(tmp_path):
    for run in "ab":
        await values(tmp_path, OLD, run).put(SECRET)
    await values(tmp_path, OLD).write_record(RECORD)
    names = {path.name for path in files(tmp_path)}
    assert len(names) == 3, "two runs that hold one document must not be seen to"
    assert hashlib.sha256(SECRET).hexdigest() not in names
    assert not any(b"Heron" in path.read_bytes() for path in files(tmp_path))


@pytest.mark.parametrize("keys", ["", OLD], ids=["plain", "encrypted"])
async def test_a_changed_value_is_refused(tmp_path, keys):
    ref = await values(tmp_path, keys).put(SECRET)
    [path] = files(tmp_path)
    whole = path.read_bytes()
    for changed in (whole[:-1], b"", whole[:-1] + bytes([whole[-1] ^ 1])):
        path.write_bytes(changed)
        with pytest.raises(StoreError, match="is damaged"):
            await values(tmp_path, keys).get(ref.ref)


async def test_a_record_moved_to_another_run_is_refused(tmp_path):
    for run in "ab":
        await values(tmp_path, OLD, run).write_record(RECORD)
    first, second = files(tmp_path)
    second.write_bytes(first.read_bytes())
    with pytest.raises(StoreError, match="is damaged"):
        await values(tmp_path, OLD, "b").read_record()


@settings(
    derandomize=True, max_examples=60, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
@given(st.binary(max_size=50), st.data())
def test_no_cut_or_changed_bit_goes_unnoticed(text, data):
    keyring = Keyring(OLD)
    sealed = bytearray(keyring.current.seal(text, "here"))
    assert keyring.unseal(bytes(sealed), "here") == text
    at = data.draw(st.integers(0, len(sealed) - 1))
    sealed[at] ^= 1 << data.draw(st.integers(0, 7))
    for damaged in (sealed, sealed[:at]):
        with pytest.raises((Forged, MissingKey)):
            keyring.unseal(bytes(damaged), "here")


def test_what_the_first_release_sealed_still_opens():
    sealed = base64.b64decode(
        "AHNteXRoZS9hZXMtZ2NtLnYxAKKHBbMxheP3/Ot75UCwY8CXUNwzTa/V"
        "oHUcOc2u0Jyfo30xQ55pTYphzgTLMHJCLiLv12FKoG5iOcmQ0Q=="
    )
    assert Keyring(OLD).unseal(sealed, "here") == SECRET
    assert Keyring(OLD).current.disguise("name")[:16] == "e213d5d3b1bc1274"


def test_a_key_may_be_in_either_alphabet_of_base64():
    assert Keyring(OLD.replace("+", "-").replace("/", "_")).ids == Keyring(OLD).ids


@pytest.mark.parametrize("second", ["hunter2", "", "é" * 44, NEW[:24], "ab" * 32])
def test_a_bad_key_is_refused_and_not_shown(second):
    with pytest.raises(BadInput, match=r"^Key 2 .* openssl rand -base64 32$"):
        Keyring(f"{OLD},{second}")


@pytest.mark.parametrize("url", ["gs://bucket", "s3://", "s3://me:hunter2@host/bucket"])
def test_a_store_of_another_kind_is_refused_and_not_shown(url):
    with pytest.raises(BadInput, match="s3://BUCKET/PREFIX") as refusal:
        Store(url, "default")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.slow
async def test_a_run_of_more_values_than_one_listing_is_deleted_whole(bucket, server, tmp_path):
    run = values(bucket)
    await asyncio.gather(*(run.put(b"%d" % number) for number in range(1010)))
    listing = {"Bucket": "smythe", "Prefix": f"{tmp_path.name}/v1/"}
    assert s3_client(server).list_objects_v2(**listing)["IsTruncated"]
    await run.delete()
    assert "Contents" not in s3_client(server).list_objects_v2(**listing)


@pytest.mark.slow
async def test_a_missing_bucket_is_not_taken_for_a_missing_run(bucket):
    with pytest.raises(StoreError, match=r"s3://absent .*NoSuchBucket"):
        await values("s3://absent").read_record()


@pytest.mark.slow
async def test_wrong_credentials_are_named(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    with pytest.raises(StoreError, match=r"403.*Check AWS_\*") as error:
        await values(bucket).put(SECRET)
    assert "hunter2" not in str(error.value)


@pytest.mark.slow
async def test_a_server_that_is_down_is_named(monkeypatch, closed_port):
    set_all(monkeypatch, s3_settings(closed_port) | {"AWS_MAX_ATTEMPTS": "1"})
    with pytest.raises(StoreError, match="Could not connect"):
        await values("s3://smythe").put(SECRET)


@pytest.mark.parametrize("key", ["", OLD])
async def test_a_named_file_holds_what_was_last_written(tmp_path, key):
    mine, name = values(tmp_path, key), "read/../Globex.pdf"
    assert await mine.read(name) is None
    await mine.write(name, b"first")
    await mine.write(name, b"second")
    assert await mine.read(name) == b"second"
    assert await values(tmp_path, key, "other").read(name) is None
    [file] = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert "Globex" not in str(file)
    assert (b"second" in file.read_bytes()) == (not key)


async def test_a_store_lists_its_runs_and_when_each_was_last_written(place):
    store = Store(place, "default")
    assert await store.runs() == []
    assert await store.of("a").last_written() is None
    await store.of("a").write_record(RECORD)
    await store.of("b").put(SECRET)
    await Store(place, "another").of("c").put(SECRET)
    a, b = await store.runs()
    assert [a.name, b.name] == [safe_name("a"), safe_name("b")]
    assert await a.read_record() == RECORD
    assert abs(await b.last_written() - datetime.now(UTC)) < timedelta(minutes=5)


@pytest.mark.slow
async def test_a_bucket_that_keeps_versions_keeps_none_of_a_deleted_run(bucket, server):
    client = s3_client(server)
    client.create_bucket(Bucket="versioned")
    client.put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    run = values("s3://versioned")
    await run.write("key", b"first")
    await run.write("key", b"second")
    assert len(client.list_object_versions(Bucket="versioned")["Versions"]) == 2
    await run.delete()
    assert not client.list_object_versions(Bucket="versioned").get("Versions")


@pytest.mark.parametrize(
    ("above", "modes"),
    [(0o755, {0o700, 0o600}), (0o1777, {0o700, 0o600}), (0o775, {0o2770, 0o660})],
    ids=["anyone may read", "like /tmp", "a group may write"],
)
async def test_a_store_is_for_its_owner_and_a_group_that_may_write_there(tmp_path, above, modes):
    tmp_path.chmod(above)
    await values(tmp_path / "store").put(SECRET)
    assert {path.stat().st_mode & 0o7777 for path in tmp_path.rglob("*")} == modes


def test_a_store_that_was_left_open_is_closed_but_not_the_folder_around_it(tmp_path):
    (tmp_path / "v1").mkdir()
    for folder in (tmp_path, tmp_path / "v1"):
        folder.chmod(0o755)
    values(tmp_path)
    assert [each.stat().st_mode & 0o777 for each in (tmp_path, tmp_path / "v1")] == [0o755, 0o700]
