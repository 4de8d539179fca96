"""The recipes' scripts that prepare data, run as the nodes run them."""

import bz2
import gzip
import http.server
import json
import lzma
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from harness import REPOSITORY

STANDINS = Path(__file__).parent / "standins"
CORPUS = b'{"text": "one"}\n{"text": "two"}\n'


def run(script, *arguments, status=0):
    done = subprocess.run([sys.executable, REPOSITORY / "jobs" / script, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert status == 0 or done.stderr.splitlines()[-1].startswith("Error: ")
    return done.stdout + done.stderr


@pytest.fixture
def site():
    """Serves `site.files`, and hangs up halfway through those in `site.cut`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(name := self.path[1:])
            if (body := server.files.get(name)) is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            return self.wfile.write(body[: len(body) // 2] if name in server.cut else body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.cut, server.asked = {"vocab": b"{}", "merges": b"a b"}, set(), []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def prepare(site, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    fixed = [f"--checkout={STANDINS}/megatron", f"--into={tmp_path}/data"]
    fixed += [f"--vocab={site.url}/vocab", f"--merges={site.url}/merges"]
    return lambda *more, **options: run("pretrain-gpt-megatron/prepare_data.py", *fixed, *more, **options)


@pytest.mark.parametrize("pack", [bytes, lzma.compress, gzip.compress])
def test_a_download_that_is_cut_short_is_never_taken_for_the_corpus(prepare, site, tmp_path, pack):
    site.files["corpus"], site.cut = pack(CORPUS), {"corpus"}
    assert "the connection closed after" in prepare(f"--corpus={site.url}/corpus", status=1)
    assert not (tmp_path / "data").exists()
    site.cut, site.asked = set(), []
    assert "tokenizing" in prepare(f"--corpus={site.url}/corpus")
    assert "tokenizing" not in prepare(f"--corpus={site.url}/corpus")
    assert site.asked == ["corpus"]
    assert (tmp_path / "data/corpus.bin").read_text() == "one\ntwo\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "data.lock"]


def test_a_damaged_download_is_fetched_again_and_a_failed_one_hides_its_signature(prepare, site):
    site.files["corpus"] = lzma.compress(CORPUS)[:-20]
    assert "the corpus is damaged" in prepare(f"--corpus={site.url}/corpus", status=1)
    output = prepare(f"--corpus={site.url}/absent?signature=s3cret", status=1)
    assert "404" in output and "s3cret" not in output
    site.files["corpus"] = CORPUS
    prepare(f"--corpus={site.url}/corpus")


def test_a_corpus_on_the_node(prepare, tmp_path):
    corpus = tmp_path / "corpus.jsonl"
    assert "neither an http(s) URL nor a file" in prepare(f"--corpus={corpus}", status=1)
    corpus.write_bytes(CORPUS + b"not json\n")
    assert "line 3 of the corpus is not JSON" in prepare(f"--corpus={corpus}", status=1)
    corpus.write_bytes(CORPUS)
    prepare(f"--corpus={corpus}")
    corpus.write_bytes(CORPUS * 2)
    assert "has changed since it was tokenized" in prepare(f"--corpus={corpus}", status=1)
    (tmp_path / "data/corpus.idx").unlink()
    assert "corpus.idx is gone" in prepare(f"--corpus={corpus}", status=1)


@pytest.mark.parametrize(
    "saved",
    [bz2.compress(CORPUS), CORPUS.decode().encode("utf-16"), b"\xef\xbb\xbf" + CORPUS.replace(b"\n", b"\r\n\r\n")],
)
def test_a_corpus_as_people_save_it(prepare, tmp_path, saved):
    (tmp_path / "corpus").write_bytes(saved)
    prepare(f"--corpus={tmp_path}/corpus")
    assert (tmp_path / "data/corpus.bin").read_text() == "one\ntwo\n"


def test_a_corpus_in_another_format_is_refused_with_the_cause(prepare, tmp_path):
    (tmp_path / "corpus").write_bytes(b"\x28\xb5\x2f\xfd" + CORPUS)
    assert "the corpus is binary" in prepare(f"--corpus={tmp_path}/corpus", status=1)


def test_what_was_edited_since_it_was_tokenized_is_noticed(prepare, tmp_path):
    corpus, merges = tmp_path / "corpus", tmp_path / "merges"
    corpus.write_bytes(CORPUS)
    merges.write_text("a b")
    prepare(f"--corpus={corpus}", f"--merges={merges}")
    corpus.write_bytes(CORPUS.replace(b"two", b"six"))
    os.utime(corpus, (later := time.time() + 5, later))
    assert "corpus has changed" in prepare(f"--corpus={corpus}", status=1)
    merges.write_text("b c")
    assert "merges has changed" in prepare(f"--corpus={corpus}", f"--merges={merges}", status=1)


def test_modellink_notices_an_edited_corpus(tmp_path):
    (tmp_path / "tokenizer.model").touch()
    (corpus := tmp_path / "corpus.json").write_text('{"text": "one"}')
    arguments = [f"--checkout={STANDINS}/modellink", f"--tokenizer={tmp_path}", f"--tokenized={tmp_path}/made"]
    script = ("modellink-llama2/prepare_corpus.py", *arguments, "--hub=", "--tokenizer-repo=", f"--corpus={corpus}")
    assert "tokenizing" in run(*script) and "tokenizing" not in run(*script)
    os.utime(corpus, (later := time.time() + 5, later))
    assert "has changed since it was tokenized" in run(*script, status=1)


def test_data_that_is_tokenized_already_needs_both_files(prepare, tmp_path):
    (tmp_path / "mine.v2.bin").write_text("tokens")
    assert "mine.v2.idx is missing" in prepare(f"--tokenized={tmp_path}/mine.v2", status=1)
    (tmp_path / "mine.v2.idx").write_text("index")
    assert "tokenizing" not in prepare(f"--tokenized={tmp_path}/mine.v2")
    assert sorted(path.name for path in (tmp_path / "data").iterdir()) == ["merges.txt", "vocab.json"]


def test_megatrons_checkout_is_checked(tmp_path):
    build = ("pretrain-gpt-megatron/build_helpers.py", f"--checkout={tmp_path}")
    assert "is not a checkout" in run(*build, status=1)
    for name in ("pretrain_gpt.py", "megatron/data/Makefile", "megatron/fused_kernels/build/lock"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert "would wait for ever" in run(*build, status=1)


def test_llamafactorys_index_is_made_from_the_files_and_the_users_own_entries(tmp_path):
    files = {
        "chats.jsonl": {"messages": [{"role": "user", "content": '"instruction": no'}]},
        "tasks.json": [{"instruction": "Add", "output": "2"}],
        "odd.json": [{"question": "Why"}],
        "dataset_info.json": {"mine": {"file_name": "odd.json", "columns": {"prompt": "question"}}},
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    register = ("llamafactory-lora/register_data.py", f"--folder={tmp_path}", f"--index={tmp_path}/made")
    assert "It has: chats, mine, odd, tasks." in run(*register, "--names=task", status=1)
    assert "Describe them in dataset_info.json" in run(*register, "--names=odd", status=1)
    run(*register, "--names=chats, tasks,mine")
    index = json.loads((tmp_path / "made").read_text())
    assert index["tasks"] == {
        "file_name": f"{tmp_path}/tasks.json",
        "columns": {"prompt": "instruction", "response": "output"},
    }
    assert index["mine"] == {"file_name": f"{tmp_path}/odd.json", "columns": {"prompt": "question"}}
    assert (index["chats"]["formatting"], index["chats"]["tags"]["role_tag"]) == ("sharegpt", "role")


def test_llamafactory_gets_every_column_and_no_file_that_it_would_misread(tmp_path):
    records = b'{"instruction": "Greet", "output": "Hi"}\n{"instruction": "Add", "input": "1 1", "output": "2"}\n'
    packed = gzip.compress(records)
    files = {"a.jsonl": records, "b.jsonl.gz": packed, "c.json": packed, "d.json": records, "d.csv": b""}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    register = ("llamafactory-lora/register_data.py", f"--folder={tmp_path}", f"--index={tmp_path}/made")
    run(*register, "--names=a")
    assert json.loads((tmp_path / "made").read_text())["a"]["columns"]["query"] == "input"
    for name, cause in {"b": "Unpack or convert it", "c": "is compressed", "d": "could be"}.items():
        assert cause in run(*register, f"--names={name}", status=1)


def test_the_adapter_is_copied_into_a_folder(tmp_path):
    (tmp_path / "adapter/checkpoint-1").mkdir(parents=True)
    (tmp_path / "adapter/checkpoint-1/weights").write_text("w")
    run("llamafactory-lora/copy_adapter.py", tmp_path / "adapter", tmp_path / "new/folder")
    assert (tmp_path / "new/folder/checkpoint-1/weights").read_text() == "w"
    blocked = tmp_path / "adapter/checkpoint-1/weights"
    assert "is still in" in run("llamafactory-lora/copy_adapter.py", tmp_path / "adapter", blocked, status=1)
