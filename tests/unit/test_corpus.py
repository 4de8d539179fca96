"""The data side of the built-in trainer."""

import bz2
import gzip
import io
import lzma
import random
import runpy
import tarfile
import zipfile

import pytest

from harness import REPOSITORY

pytestmark = pytest.mark.slow


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_tokens = runpy.run_path(str(REPOSITORY / "jobs/pretrain-gpt/corpus.py"))["load_tokens"]

    def load(name, content):
        (tmp_path / name).write_bytes(content)
        return bytes(load_tokens(name, "text"))

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_and_jsonl_as_people_save_them(load, encoding):
    assert load("a.jsonl", '{"text": "é"}\r\n\r\n{"id": 2, "text": "b"}'.encode(encoding)) == "é\n\nb\n\n".encode()
    assert load("a.txt", "é\nb".encode(encoding)) == "é\nb".encode()


@pytest.mark.parametrize(("line", "expected"), [(b"{", "is not a JSON record"), (b'{"body": ""}', "has no text")])
def test_a_bad_record_gets_its_line(load, line, expected):
    with pytest.raises(SystemExit, match=f"a.jsonl:2 {expected}"):
        load("a.jsonl", b'{"text": "a"}\n' + line)


@pytest.mark.parametrize("ranks", [2, 3, 5, 60])
def test_a_global_batch_is_the_same_however_it_is_split(ranks):
    corpus = runpy.run_path(str(REPOSITORY / "jobs/pretrain-gpt/corpus.py"))
    tokens = corpus["load_tokens"]("", "text")

    def rows(step, rank, batch):
        return corpus["batch_at"](tokens, step, rank, batch, context=32, seed=0).tolist()

    whole = rows(1, 0, 60)
    assert [row for rank in range(ranks) for row in rows(1, rank, 60 // ranks)] == whole != rows(2, 0, 60)
    assert len(set(map(tuple, whole))) > 55


RECORDS = b'{"text": "a"}\n{"text": "b"}\n'


@pytest.mark.parametrize(("ending", "pack"), [(".gz", gzip.compress), (".xz", lzma.compress), (".bz2", bz2.compress)])
def test_a_compressed_file_reads_like_the_plain_one_and_a_cut_one_is_refused(load, ending, pack):
    for name in (f"a.jsonl{ending}", "a.jsonl", "shard-00"):
        assert load(name, pack(RECORDS)) == b"a\n\nb\n\n"
    assert load(f"a.txt{ending}", pack("é\r\nb".encode("utf-8-sig"))) == "é\r\nb".encode()
    with pytest.raises(SystemExit, match="cannot be read"):
        load(f"a.jsonl{ending}", pack(RECORDS)[:-6])


def test_records_are_known_under_any_name_but_that_of_a_text_file(load):
    assert load("a.jsonl.1", RECORDS) == b"a\n\nb\n\n"
    assert load("a.txt", RECORDS + b"\0") == RECORDS + b"\0"


def archived(kind):
    stream = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr("a.jsonl", RECORDS)
    else:
        with tarfile.open(fileobj=stream, mode="w:gz") as archive:
            archive.addfile(tarfile.TarInfo("a.jsonl"))
    return stream.getvalue()


NOT_TEXT = {
    "zstd": b"\x28\xb5\x2f\xfd\x04\x58\xe1" + RECORDS,
    "zip archive": archived("zip"),
    "tar archive": archived("tar"),
    "Parquet": b"PAR1\x15\x04 text",
    "LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "is binary": random.Random(0).randbytes(100_000),
    "another encoding": "some text".encode("utf-32"),
    "Save it as UTF-8": '{"text": "é"}'.encode("cp1252"),
}


@pytest.mark.parametrize("cause", NOT_TEXT)
def test_what_is_not_text_is_refused_with_the_cause(load, cause):
    with pytest.raises(SystemExit, match=cause):
        load("corpus", NOT_TEXT[cause])
