"""Fetches a tokenizer and a corpus, and tokenizes it. The folder gets its name only once it is complete."""

from __future__ import annotations

import argparse
import bz2
import fcntl
import gzip
import http.client
import io
import json
import lzma
import os
import shutil
import subprocess
import sys
import urllib.request
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

ENDINGS = (".bin", ".idx")
ATTEMPTS = 3
CHUNK = 1024**2
COMPRESSED: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh": bz2.open}
FORMATS = "The corpus must be JSON lines in UTF-8, plain or compressed with gzip, xz or bzip2."


def main() -> None:
    options = parse_options()
    into: Path = options.into
    if options.tokenized and (absent := missing(options.tokenized)):
        sys.exit(f"Error: {absent} is missing or empty. 'tokenized' is the path of both files, without .bin or .idx.")
    into.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{into}.lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)  # Two runs may want the same data.
        if not into.exists():
            prepare(options, Path(f"{into}.unfinished")).rename(into)
    check(into, options)
    print(f"The data is ready in {into}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkout", type=Path, required=True)
    parser.add_argument("--into", type=Path, required=True)
    parser.add_argument("--vocab", required=True)
    parser.add_argument("--merges", required=True)
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument("--corpus")
    data.add_argument("--tokenized")
    parser.add_argument("--text-key", default="text")
    parser.add_argument("--workers", type=int, default=1)
    return parser.parse_args()


def prepare(options: argparse.Namespace, folder: Path) -> Path:
    scratch = folder / "scratch"
    scratch.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(fetch(options.vocab, scratch / "vocab"), folder / "vocab.json")
    shutil.copyfile(fetch(options.merges, scratch / "merges"), folder / "merges.txt")
    if options.corpus:
        corpus = fetch(options.corpus, scratch / "corpus")
        tokenize(options, as_plain_lines(corpus, options, scratch), folder)
        (folder / "corpus.size").write_text(str(corpus.stat().st_size))
    shutil.rmtree(scratch)
    return folder


def is_url(source: str) -> bool:
    return urlsplit(source).scheme in ("http", "https")


def fetch(source: str, target: Path) -> Path:
    if not is_url(source):
        if not (file := Path(source).expanduser()).is_file():
            sys.exit(f"Error: {source} is neither an http(s) URL nor a file on this node.")
        return file
    if target.exists():
        return target
    shown = source.partition("?")[0]  # A query may hold a signature.
    for _ in range(ATTEMPTS):
        print(f"Downloading {shown}")
        try:
            download(source, target)
            return target
        except (OSError, ValueError, http.client.HTTPException) as error:
            problem = str(error)
    sys.exit(f"Error: could not download {shown}: {problem}. Name a mirror, or a copy that is on this node.")


def download(url: str, target: Path) -> None:
    partial = target.with_suffix(".part")
    with urllib.request.urlopen(url, timeout=60) as response, partial.open("wb") as file:
        shutil.copyfileobj(response, file, CHUNK)
        # urllib takes a connection that closes early for the end of the file.
        if file.tell() < int(response.headers.get("Content-Length", 0)):
            raise OSError(f"the connection closed after {file.tell()} bytes")
    partial.rename(target)


def as_plain_lines(corpus: Path, options: argparse.Namespace, scratch: Path) -> Path:
    """Megatron's tool dies of a byte order mark or an empty line. A corpus with nothing to mend is not copied."""
    with corpus.open("rb") as file:
        if not (start := file.read(6)):
            sys.exit("Error: the corpus is empty.")
    unpack = next((how for magic, how in COMPRESSED.items() if start.startswith(magic)), None)
    if not unpack and sum(map(len, records(corpus, open, options.text_key))) == corpus.stat().st_size:
        return corpus
    text = scratch / "corpus.jsonl"
    with text.open("wb") as file:
        file.writelines(records(corpus, unpack or open, options.text_key, is_ours=is_url(options.corpus)))
    return text


def records(corpus: Path, opener: Callable[..., Any], text_key: str, is_ours: bool = False) -> Iterator[bytes]:
    try:
        with opener(corpus, "rb") as file:
            lines = io.TextIOWrapper(file, encoding=json.detect_encoding(file.peek(4)), newline="")
            for number, line in enumerate(lines, start=1):
                if line.strip():
                    require_text(line, number, text_key)
                    yield line.encode()
    except UnicodeError:
        sys.exit(f"Error: the corpus is binary, as Parquet, zip and zstd are, or in another encoding. {FORMATS}")
    except (EOFError, lzma.LZMAError, OSError, zlib.error) as error:
        if is_ours:
            corpus.unlink()  # So that it is downloaded again.
        sys.exit(f"Error: the corpus is damaged: {error}")


def require_text(line: str, number: int, text_key: str) -> None:
    try:
        record = json.loads(line)
    except ValueError as error:
        sys.exit(f"Error: line {number} of the corpus is not JSON ({error}). {FORMATS}")
    if not isinstance(record, dict) or not isinstance(record.get(text_key), str):
        sys.exit(f"Error: line {number} of the corpus has no text under '{text_key}'. Name the key with 'text_key'.")


def tokenize(options: argparse.Namespace, text: Path, folder: Path) -> None:
    prefix = folder / "scratch" / "out"
    written = f"{prefix}_{options.text_key}_document"
    for ending in ENDINGS:
        Path(written + ending).unlink(missing_ok=True)
    done = subprocess.run(
        [
            sys.executable,
            str(options.checkout / "tools/preprocess_data.py"),
            f"--input={text}",
            f"--json-keys={options.text_key}",
            f"--output-prefix={prefix}",
            "--dataset-impl=mmap",
            "--tokenizer-type=GPT2BPETokenizer",
            f"--vocab-file={folder / 'vocab.json'}",
            f"--merge-file={folder / 'merges.txt'}",
            "--append-eod",
            f"--workers={options.workers}",
        ]
    )
    # It exits with 0 even when the process that did the work has died.
    if done.returncode or missing(written):
        sys.exit("Error: tokenizing failed. The reason is above.")
    for ending in ENDINGS:
        os.replace(written + ending, folder / f"corpus{ending}")


def missing(prefix: str) -> Path | None:
    files = (Path(prefix + ending) for ending in ENDINGS)
    return next((file for file in files if not file.is_file() or not file.stat().st_size), None)


def check(folder: Path, options: argparse.Namespace) -> None:
    fix = f"Remove {folder} on every node, and it is made again."
    for source, copy in ((options.vocab, "vocab.json"), (options.merges, "merges.txt")):
        if (file := on_this_node(source)) and file.read_bytes() != (folder / copy).read_bytes():
            sys.exit(f"Error: {source} has changed since the data was prepared. {fix}")
    if not options.corpus:
        return
    if absent := missing(str(folder / "corpus")):
        sys.exit(f"Error: {absent} is gone. {fix}")
    if corpus := on_this_node(options.corpus):
        status, note = corpus.stat(), folder / "corpus.size"
        if str(status.st_size) != note.read_text() or status.st_mtime > note.stat().st_mtime:
            sys.exit(f"Error: {options.corpus} has changed since it was tokenized. {fix}")


def on_this_node(source: str) -> Path | None:
    return file if not is_url(source) and (file := Path(source).expanduser()).is_file() else None


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"Error: {error}")
