"""Archives, attachments and copies."""

import io
import json
import struct
import subprocess
import zipfile
from email.message import EmailMessage
from shutil import which

import docx
import pytest

from smythe_temporal import BadInput
from smythe_temporal.documents import check, limits, list_files, open_folder, read_path
from tests.support.graphs import graph

LEASE = "The lease ends on a change of control."
EACH_FILE = graph({"id": "m", "kind": "map", "over": "docs", "each": {"label": "Read ${item}"}})


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def mail(text, *attachments):
    message = EmailMessage()
    message.set_content(text)
    for name, content in attachments:
        data = content.encode() if isinstance(content, str) else content
        message.add_attachment(data, "application", "octet-stream", filename=name)
    return message.as_bytes()


SIGNED = mail("Both are signed.", ("supply.txt", "Supply runs five years."), ("l.txt", LEASE))
ROOM = {
    "legal/lease.txt": LEASE,
    "copy of lease.txt": LEASE,
    "__MACOSX/legal/._lease.txt": "x",
    "legal/": "",
    "old.zip": zipped({"loan.txt": "The loan is due in May."}),
    "signed.eml": SIGNED,
    "signed again.eml": SIGNED,
    "fwd.eml": mail(
        "See inside.", ("more.zip", zipped({"a.eml": mail("Hi.", ("b.txt", "Deep."))}))
    ),
}
TEXTS = [LEASE, "The loan is", "Both are signed.", "Supply runs", "See inside.", "Hi.", "Deep."]


@pytest.fixture
def read(tmp_path):
    def read(data, name="a.zip"):
        (tmp_path / name).write_bytes(data)
        documents = read_path(tmp_path / name)
        return {x.name: x.problems[0].kind if x.problems else x.text.strip() for x in documents}

    return read


def test_a_file_is_cited_under_any_of_its_names(tmp_path):
    (tmp_path / "room.zip").write_bytes(zipped(ROOM))
    with open_folder(tmp_path / "room.zip") as room:
        assert room.problems() == []
        quotes = {
            "legal/lease.txt": LEASE,
            "copy of lease.txt": LEASE,
            "signed.eml/l.txt": LEASE,
            "signed again.eml/l.txt": LEASE,
            "signed again.eml/supply.txt": "Supply runs five years",
            "supply.txt": "Supply runs five years",
            "old.zip/loan.txt": "due in May",
            "more.zip/a.eml/b.txt": "Deep.",
        }
        memo = " ".join(f'[{name}: "{quote}"]' for name, quote in quotes.items())
        checks = check(f'{memo} [signed.eml: "Supply runs five years"]', room)
        assert [each.verified for each in checks] == [True] * len(quotes) + [False]
        assert checks[1].file == "copy of lease.txt"
        assert len(room.search("change of control")) == 1
        assert len(room.search("control", file="copy of lease.txt")) == 1


@pytest.mark.parametrize("given_as", ["archive", "folder", "upload"])
async def test_a_run_reads_each_text_once(swarm, sim, run_id, tmp_path, given_as):
    path = tmp_path / "room.zip"
    path.write_bytes(zipped(ROOM))
    docs = {"archive": path, "folder": tmp_path, "upload": {"room.zip": path}}[given_as]
    handle = await swarm.start_async(EACH_FILE, docs=docs, id=run_id)
    result = await handle.result()
    assert sorted([x for x in TEXTS if x in c.prompt] for c in sim.calls) == sorted(
        [x] for x in TEXTS
    )
    inside = "" if given_as == "archive" else "room.zip/"
    coverage = (await handle.status()).coverage
    assert (result.gaps, coverage.files, coverage.unread_files) == ([], 12, 0)
    assert coverage.copies[f"{inside}copy of lease.txt"] == f"{inside}legal/lease.txt"
    assert coverage.copies[f"{inside}signed again.eml/l.txt"] == f"{inside}legal/lease.txt"
    assert f"## {inside}copy of lease.txt\n\nIt is a copy of {inside}legal/" in result.output

    await swarm.execute_async(EACH_FILE, docs=docs, id=run_id)
    path.write_bytes(zipped({**ROOM, "old.zip": zipped({"loan.txt": "It is due in June."})}))
    with pytest.raises(BadInput, match=r"\.zip' differs"):
        await swarm.execute_async(EACH_FILE, docs=docs, id=run_id)
    await swarm.execute_async(EACH_FILE, docs=docs, reuse=run_id)
    assert ["due in June" in call.prompt for call in sim.calls[len(TEXTS) :]] == [True]


async def test_a_copy_has_a_row_of_its_own(swarm, sim, tmp_path):
    (tmp_path / "room.zip").write_bytes(zipped({"a.txt": LEASE, "a (1).txt": LEASE}))
    schema = {"type": "object", "properties": {"term": {"type": "string"}}}
    each = {"label": "Read ${item}", "output_schema": schema}
    sim.brain = lambda _: {"id": "?", "say": '{"term": "5 years"}'}
    work = graph({"id": "m", "kind": "map", "over": "docs", "each": each})
    result = await swarm.execute_async(work, docs=tmp_path / "room.zip")
    assert json.loads(result.output) == [
        {"item": "a.txt", "term": "5 years"},
        {"item": "a (1).txt", "term": "5 years", "copy_of": "a.txt"},
    ]


def test_no_entry_leaves_its_folder_or_takes_anothers_name(read):
    names = ["../../x.txt", "/x.txt", "C:\\docs\\y.txt", 'say "no"\n.txt']
    assert read(zipped({name: str(number) for number, name in enumerate(names)})) == {
        "a.zip/x.txt": "0",
        "a.zip/x (2).txt": "1",
        "a.zip/docs/y.txt": "2",
        "a.zip/say 'no' .txt": "3",
    }
    twice = read(mail("Hi.", ("a.txt", "One"), ("a.txt", "Two")), "m.eml")
    assert (twice["m.eml/a.txt"], twice["m.eml/a (2).txt"]) == ("One", "Two")


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Verträge/Übersicht.txt", "cp850"),
        ("Contrato de España año 2020.txt", "cp850"),
        ("Договор аренды.txt", "cp866"),
        ("契約書.txt", "cp932"),
        ("租赁合同.txt", "gbk"),
        ("Société.txt", "utf-8"),
    ],
)
def test_names_are_read_as_windows_and_macos_write_them(read, name, encoding):
    stand_in = "?" * len(raw := name.encode(encoding))
    assert read(zipped({stand_in: "Hi"}).replace(stand_in.encode(), raw)) == {f"a.zip/{name}": "Hi"}


def test_a_name_in_an_extra_field_is_preferred(read):
    info, name = zipfile.ZipInfo("_.txt"), "é.txt".encode()
    info.extra = struct.pack("<HHBI", 0x7075, 5 + len(name), 1, zipfile.crc32(b"_.txt")) + name
    assert read(zipped({info: "Hi"})) == {"a.zip/é.txt": "Hi"}


@pytest.mark.skipif(not which("zip"), reason="needs the zip command")
def test_locked_entries_and_links_are_gaps(read, tmp_path):
    (tmp_path / "secret.txt").write_text("Secret")
    (tmp_path / "link.txt").symlink_to("secret.txt")
    for arguments in (["-P", "word", "z.zip", "secret.txt"], ["-y", "z.zip", "link.txt"]):
        subprocess.run(["zip", "-q", *arguments], cwd=tmp_path, check=True)
    found = read((tmp_path / "z.zip").read_bytes())
    assert found == {"a.zip/secret.txt": "locked", "a.zip/link.txt": "skipped"}


def test_damage_costs_only_what_it_touches(read):
    data = zipped({"a.txt": "First", "b.txt": "Second"}, zipfile.ZIP_STORED)
    assert read(data.replace(b"First", b"Worst")) == {
        "a.zip/a.txt": "damaged",
        "a.zip/b.txt": "Second",
    }
    assert read(data[:-30]) == {"a.zip": "damaged"}
    assert read(zipped({})) == {"a.zip": "empty"}


def test_an_archive_past_a_limit_is_refused_whole(read, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ANY_RATIO_BYTES", 1000)
    assert read(bomb := zipped({"a.txt": "0" * 10**6})) == {"a.zip": "limit"}
    with pytest.raises(BadInput, match="200 times its size"):
        list_files(tmp_path / "a.zip")
    assert read(zipped({"in.zip": bomb, "b.txt": "Hi"})) == {
        "a.zip/b.txt": "Hi",
        "a.zip/in.zip": "limit",
    }
    monkeypatch.setattr(limits, "MAX_FILES", 2)
    assert read(zipped(dict.fromkeys(["a.txt", "b.txt", "c.txt"], "x"))) == {"a.zip": "limit"}


@pytest.mark.parametrize(
    "wrap", [lambda n, d: ("z.zip", zipped({n: d})), lambda n, d: ("m.eml", mail("Hi.", (n, d)))]
)
def test_nesting_works_up_to_its_limit(read, wrap):
    name, data = "a.txt", b"Deep"
    for _ in range(limits.MAX_NESTING):
        name, data = wrap(name, data)
    assert list(read(data, name).values())[-1] == "Deep"
    name, data = wrap(name, data)
    assert list(read(data, name).values())[-1] == "limit"


def test_a_word_file_named_zip_is_one_document(read):
    document = docx.Document()
    document.add_paragraph(LEASE)
    document.save(out := io.BytesIO())
    assert list(read(out.getvalue())) == ["a.zip"]
