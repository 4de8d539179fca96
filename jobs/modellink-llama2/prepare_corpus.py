"""Fetches the tokenizer and tokenizes the corpus, unless they are there."""

from __future__ import annotations

import argparse
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ENDINGS = (".bin", ".idx")
TOKENIZER_FILES = (
    "config.json",
    "special_tokens_map.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "tokenizer.model",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkout", "tokenizer", "tokenized", "hub", "tokenizer-repo", "corpus"):
        parser.add_argument(f"--{name}", required=True)
    options = parser.parse_args()
    tokenizer = Path(options.tokenizer)
    if not (tokenizer / "tokenizer.model").exists():
        tokenizer.mkdir(parents=True, exist_ok=True)
        for name in TOKENIZER_FILES:
            if not (tokenizer / name).exists():
                shutil.copyfile(download(options.hub, options.tokenizer_repo, name), tokenizer / f".{name}")
                os.replace(tokenizer / f".{name}", tokenizer / name)
    present = [file for file in (options.tokenized + ending for ending in ENDINGS) if os.path.exists(file)]
    if not present:
        tokenize(options)
    elif len(present) < len(ENDINGS):
        sys.exit(f"Error: {present[0]} is only half of a data set. Add the other file, or remove this one.")
    elif os.path.isfile(options.corpus) and os.path.getmtime(options.corpus) > os.path.getmtime(present[0]):
        sys.exit(f"Error: {options.corpus} has changed since it was tokenized. Remove {' and '.join(present)}.")
    print(f"The data is ready in {options.tokenized}")


def download(hub: str, repo: str, name: str, kind: str = "model") -> str:
    client = importlib.import_module("huggingface_hub")
    try:
        return str(client.hf_hub_download(repo, name, repo_type=kind, endpoint=hub))
    except (OSError, ValueError) as error:
        sys.exit(f"Error: could not download {name} of {repo} from {hub}. Name a mirror with -e hub=URL.\n{error}")


def tokenize(options: argparse.Namespace) -> None:
    corpus: str = options.corpus
    if not corpus.startswith("/") and ":" in corpus:
        dataset, _, name = corpus.partition(":")
        corpus = download(options.hub, dataset, name, "dataset")
    if not os.path.exists(corpus):
        sys.exit(f"Error: the corpus {corpus} is neither on this node nor of the form DATASET:FILE.")
    folder = Path(options.tokenized).parent
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
        done = subprocess.run(
            [
                sys.executable,
                f"{options.checkout}/tools/preprocess_data.py",
                f"--input={os.path.abspath(corpus)}",
                f"--output-prefix={scratch}/out",
                "--tokenizer-type=PretrainedFromHF",
                f"--tokenizer-name-or-path={options.tokenizer}",
                "--workers=4",
                "--log-interval=1000",
            ],
            cwd=options.checkout,
        )
        written = {ending: Path(f"{scratch}/out_text_document{ending}") for ending in ENDINGS}
        if done.returncode or not all(file.exists() and file.stat().st_size for file in written.values()):
            sys.exit(f"Error: tokenizing {corpus} failed. Its records must have their text at 'text'.")
        for ending, file in written.items():
            file.rename(options.tokenized + ending)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"Error: {error}")
