"""Training text as one array of bytes, and the batches drawn from it."""

import bz2
import gzip
import io
import json
import lzma
import math
import random
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy
from numpy.typing import NDArray

Tokens = NDArray[numpy.uint8]

# Sequences are drawn this many at a time, so that a rank need not draw those of all the others.
_BLOCK = 16
# Formats are told by their first bytes, since a download often loses its ending.
_COMPRESSED: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ": lzma.open,
    rb"BZh\d1AY": bz2.open,
}
_NOT_TEXT = {
    rb"\x28\xb5\x2f\xfd": "is compressed with zstd. Unpack it with zstd -d",
    rb"PK\x03\x04": "is a zip archive. Unpack it",
    rb"(?s).{257}ustar[\0 ]": "is a tar archive. Unpack it",
    rb"PAR1[^ -~]": "is a Parquet file. Export its text",
    rb"%PDF-": "is a PDF file. Export its text",
    rb"version https://git-lfs": "is only a Git LFS pointer. Fetch the file with git lfs pull",
}
_JSONL_ENDINGS = {".jsonl", ".ndjson", ".json"}
_SAMPLE_BYTES = 1024**2


def load_tokens(data: str, text_key: str) -> Tokens:
    """Files are mapped rather than read, so they can be larger than memory."""
    if not data:
        return numpy.frombuffer(_made_up_text().encode(), dtype=numpy.uint8)
    path = Path(data).expanduser()
    if not path.is_file():
        sys.exit(f"Error: there is no file {path} on this node. Give 'data' a path that every node has.")
    try:
        with path.open("rb") as file:
            start = file.peek(8)
            if not (unpack := next((how for magic, how in _COMPRESSED.items() if re.match(magic, start)), None)):
                return _tokens_of(file, path, text_key, is_packed=False)
            with unpack(file) as unpacked:
                return _tokens_of(unpacked, path, text_key, is_packed=True)
    except UnicodeError as error:
        sys.exit(f"Error: {path} is not valid Unicode text ({error}). Save it as UTF-8.")
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        sys.exit(f"Error: {path} cannot be read: {error}")


def _tokens_of(file: IO[bytes], path: Path, text_key: str, is_packed: bool) -> Tokens:
    sample = file.read(_SAMPLE_BYTES)
    file.seek(0)
    encoding = json.detect_encoding(sample)
    is_wide = not encoding.startswith("utf-8")
    beginning = sample.decode(encoding, errors="replace")
    _require_text(sample, encoding, beginning, path)
    endings = {ending.lower() for ending in path.suffixes[-2 if is_packed else -1 :]}
    is_jsonl = bool(endings & _JSONL_ENDINGS) or (".txt" not in endings and bool(re.match(r'\s*\{\s*"', beginning)))
    skipped = 3 if encoding == "utf-8-sig" else 0
    if not (is_wide or is_jsonl or is_packed):
        return _mapped(file)[skipped:]
    with tempfile.TemporaryFile(dir=".") as plain:
        if is_wide or is_jsonl:
            lines = io.TextIOWrapper(file, encoding=encoding)
            texts = _documents(lines, path, text_key) if is_jsonl else lines
            plain.writelines(text.encode(errors="replace") for text in texts)
        else:
            file.seek(skipped)
            shutil.copyfileobj(file, plain)
        plain.flush()
        return _mapped(plain)


def _require_text(sample: bytes, encoding: str, beginning: str, path: Path) -> None:
    """Any bytes can be learnt, so a run on the wrong ones would look like a good one."""
    problem = next((what for magic, what in _NOT_TEXT.items() if re.match(magic, sample)), None)
    # Text from the web has a stray one now and then. In packed or numeric data, one byte in some hundreds is one.
    has_nuls = beginning.count("\0") > 1 + len(beginning) // 1000
    # An array of token ids would pass for UTF-16 without a byte order mark, or for UTF-32.
    if not problem and (has_nuls or encoding not in ("utf-8", "utf-8-sig", "utf-16")):
        problem = "is binary, or text in another encoding than UTF-8. Export its text"
    if problem:
        sys.exit(f"Error: {path} {problem}: 'data' takes text or JSONL, plain or compressed with gzip, xz or bzip2.")


def _mapped(file: IO[bytes]) -> Tokens:
    is_empty = file.seek(0, io.SEEK_END) == 0
    return numpy.zeros(0, numpy.uint8) if is_empty else numpy.memmap(file, dtype=numpy.uint8, mode="r")


def _documents(lines: Iterable[str], path: Path, text_key: str) -> Iterator[str]:
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except ValueError as error:
            sys.exit(f"Error: {path}:{number} is not a JSON record ({error}). JSONL has one record a line.")
        if not isinstance(record, dict) or not isinstance(record.get(text_key), str):
            sys.exit(f"Error: {path}:{number} has no text under '{text_key}'. Name the right key with 'text_key'.")
        yield record[text_key] + "\n\n"


def _made_up_text() -> str:
    """Sentences with enough structure for a small model to learn some of it in a minute."""
    choose = random.Random(0).choice
    subjects = ["The baker", "A sailor", "My neighbour", "The old fox", "Her brother", "A quiet child"]
    verbs = ["carried", "painted", "found", "counted", "borrowed", "mended"]
    things = ["three lanterns", "the blue kettle", "a basket of pears", "seven maps", "the garden gate"]
    endings = ["before dawn", "by the river", "in the rain", "after supper", "without a word"]
    return "".join(f"{choose(subjects)} {choose(verbs)} {choose(things)} {choose(endings)}.\n" for _ in range(5000))


def batch_at(tokens: Tokens, step: int, rank: int, batch: int, context: int, seed: int) -> NDArray[numpy.int64]:
    """One rank's part of the step's sequences.

    The nth sequence depends only on the seed and the step. So a resumed run sees the data that an unbroken one would,
    and so does a run that splits the same global batch among other ranks.
    """
    first_block, skipped = divmod(rank * batch, _BLOCK)
    blocks = range(first_block, first_block + math.ceil((skipped + batch) / _BLOCK))
    drawn = [numpy.random.default_rng([seed, step, at]).integers(len(tokens) - context, size=_BLOCK) for at in blocks]
    starts = numpy.concatenate(drawn)[skipped : skipped + batch]
    return numpy.stack([tokens[start : start + context + 1] for start in starts]).astype(numpy.int64)
