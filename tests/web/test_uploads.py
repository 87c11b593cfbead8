import json
from pathlib import Path

from smythe_temporal.documents import limits
from smythe_temporal.web.app import listen, serving
from tests.documents.test_containers import zipped
from tests.support.graphs import eventually, node
from tests.web.site import api

QUOTE = '[légal/lease.txt: "rises by 3%"]'
REQUEST = {"graph": {"nodes": [node("memo", sim={"say": QUOTE}, cite=True)]}}


async def upload(site, *documents, headers=None, **keys):
    parts = [("request", ("run.json", json.dumps({**REQUEST, **keys})))]
    parts += [("documents", each) for each in documents]
    return await site.http.post(api(), files=parts, headers=headers)


async def test_documents_are_read_cited_and_reused_only_by_their_tenant(site, worker, sim, home):
    files = [("légal/lease.txt", "The rent rises by 3% a year."), ("big.bin", b"\0" * 3_000_000)]
    key = {"Idempotency-Key": "k"}
    id = (await upload(site, *files, headers=key)).json()["id"]
    coverage = (await site.until(id, "completed"))["coverage"]
    assert (coverage["files"], coverage["problems"][0]["file"]) == (2, "big.bin")
    record = (await site.http.get(api(id, "report"), params={"format": "json"})).json()
    assert record["citations"][0]["verified"] and record["documents"][0]["size"] == 3_000_000
    assert (await upload(site, *files[::-1], headers=key)).json()["id"] == id
    assert (await upload(site, (files[0][0], "changed"), files[1], headers=key)).status_code == 409
    stranger = await site.bearer(tenant=site.tenant + "x")
    assert (await upload(site, *files, headers=stranger, reuse=id)).status_code == 404
    await site.until((await upload(site, *files, reuse=id)).json()["id"], "completed")
    assert sim.counts == {"memo": 1} and not list((home / "uploads").iterdir())


async def test_a_bad_upload_is_refused_and_leaves_nothing(site, home, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 2)
    for documents, status, says in [
        ([("../x.txt", "a")], 422, "cannot name"),
        ([("/x.txt", "a")], 422, "cannot name"),
        ([("x.txt", "a"), ("x.txt", "b")], 422, "Two documents"),
        ([(".DS_Store", "a")], 422, "Upload at least one"),
        ([(f"{n}.txt", "a") for n in range(3)], 413, "2.txt is past a limit"),
        ([], 422, "Upload at least one"),
    ]:
        answer = await upload(site, *documents)
        assert answer.status_code == status and says in answer.text
    cut = b'--b\r\nContent-Disposition: form-data; name="documents"; filename="a.txt"\r\n\r\nhal'
    for kind, says in [("; boundary=b", "before its end"), ("", "cannot be read")]:
        headers = {"Content-Type": f"multipart/form-data{kind}"}
        assert says in (await site.http.post(api(), content=cut, headers=headers)).text
    assert (await site.http.get(api())).json() == [] and not list((home / "uploads").iterdir())


async def test_an_upload_under_way_is_neither_in_clear_nor_in_a_file_that_a_crash_leaves(
    site, home
):
    folder, seen = (home / "uploads").resolve(), []

    def spooled():
        ours = [fd for fd in Path("/proc/self/fd").iterdir() if fd.resolve().is_relative_to(folder)]
        return [data for each in ours if len(data := each.read_bytes()) > 2_000_000]

    async def body():
        for name in (b"a", b"b"):
            yield b'--b\r\nContent-Disposition: form-data; name="d"; filename="%s"\r\n\r\n' % name
            yield b"Heron " * 400_000 + b"\r\n"
        seen.extend([*await eventually(spooled), *folder.iterdir()])

    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert "before its end" in (await site.http.post(api(), content=body(), headers=headers)).text
    [data] = seen
    assert b"Heron" not in data


async def test_what_an_older_release_left_of_an_upload_goes_at_the_start(site, home):
    (left := home / "uploads" / "tmpx").mkdir()
    (left / "0").write_text("Heron")
    async with serving(site.service, listen("127.0.0.1", 0)):
        assert not left.exists()


async def test_an_upload_is_read_as_agents_would_see_it(site, monkeypatch):
    files = [("documents", ("a.zip", zipped({"rent.txt": "Rent is due.", "b.bin": b"\0"})))]
    unread, rent = (await site.http.post("/api/v1/read", files=files)).json()
    assert (unread["file"], unread["problems"][0]["kind"]) == ("a.zip/b.bin", "unknown")
    assert (rent["file"], rent["text"]) == ("a.zip/rent.txt", "--- line 1 ---\nRent is due.")
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10)
    [large] = (await site.http.post("/api/v1/read", files={"d": ('a "b".txt', "a" * 11)})).json()
    assert (large["file"], large["problems"][0]["kind"]) == ('a "b".txt', "limit")
