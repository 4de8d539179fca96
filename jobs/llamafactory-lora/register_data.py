"""Checks that a folder has the named data sets, and writes the index by which LLaMA-Factory finds them."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

INDEX = "dataset_info.json"
ENDINGS = (".json", ".jsonl", ".csv", ".parquet", ".arrow")
NOT_BLANK = re.compile(r"\S")
OPENAI_TAGS = {
    "role_tag": "role",
    "content_tag": "content",
    "user_tag": "user",
    "assistant_tag": "assistant",
    "system_tag": "system",
}
# A record's key, and what LLaMA-Factory calls that column. It fails on a column that is named and absent.
COLUMNS = {
    "instruction": "prompt",
    "input": "query",
    "output": "response",
    "history": "history",
    "conversations": "messages",
    "messages": "messages",
    "system": "system",
    "tools": "tools",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--names", required=True)
    parser.add_argument("--index", type=Path, help="where to write it; without this, only check")
    options = parser.parse_args()
    folder: Path = options.folder.absolute()
    if not folder.is_dir():
        sys.exit(f"Error: {folder} is not a folder on this node.")
    listed = read_index(folder / INDEX)
    entries = {name: entry_for(name, folder, listed) for name in map(str.strip, options.names.split(","))}
    if options.index:
        options.index.write_text(json.dumps(entries, indent=2))


def read_index(file: Path) -> dict[str, dict[str, Any]]:
    try:
        listed = json.loads(file.read_bytes()) if file.exists() else {}
    except ValueError as error:
        sys.exit(f"Error: {file} is not JSON: {error}")
    if not isinstance(listed, dict) or not all(isinstance(entry, dict) for entry in listed.values()):
        sys.exit(f"Error: {file} must map each data set's name to its description.")
    return listed


def entry_for(name: str, folder: Path, listed: dict[str, dict[str, Any]]) -> dict[str, Any]:
    if name in listed:
        entry = listed[name]
        if "file_name" not in entry:
            return entry
        if not (file := folder / str(entry["file_name"])).exists():
            sys.exit(f"Error: {file} is missing, which {INDEX} gives for the data set '{name}'.")
        return entry | {"file_name": str(file)}
    files = [file for file in sorted(folder.iterdir()) if file.suffix in ENDINGS and file.name != INDEX]
    named = [file for file in files if file.stem == name]
    if len(named) > 1:
        sys.exit(f"Error: '{name}' could be {' or '.join(map(str, named))}. Rename one, or say which in {INDEX}.")
    if named:
        return layout_of(named[0]) | {"file_name": str(named[0])}
    if other := next((file for file in sorted(folder.iterdir()) if file.name.startswith(f"{name}.")), None):
        sys.exit(f"Error: LLaMA-Factory cannot read {other}. Unpack or convert it to one of: {', '.join(ENDINGS)}.")
    known = ", ".join(sorted({*(file.stem for file in files), *listed})) or "none"
    sys.exit(f"Error: {folder} has no data set '{name}'. It has: {known}. Choose with -e dataset=NAME,NAME.")


def layout_of(file: Path) -> dict[str, Any]:
    if file.suffix not in (".json", ".jsonl"):
        return {}
    # Of all records: a column that only later ones have, as often with 'input', would be left out of training.
    keys = {key for record in records_of(file) if isinstance(record, dict) for key in record}
    columns = {column: key for key, column in COLUMNS.items() if key in keys}
    if "messages" in columns:
        return {"formatting": "sharegpt", "columns": columns} | ({"tags": OPENAI_TAGS} if "messages" in keys else {})
    if {"prompt", "response"} <= columns.keys():
        return {"columns": columns}
    wanted = "'instruction' and 'output', nor 'conversations' or 'messages'"
    sys.exit(f"Error: the records of {file} have neither {wanted}. Describe them in {INDEX}.")


def records_of(file: Path) -> Iterator[Any]:
    """From a list, or from one record after another."""
    try:
        text, decoder, at = file.read_text(encoding="utf-8-sig"), json.JSONDecoder(), 0
        while start := NOT_BLANK.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            yield from value if isinstance(value, list) else [value]
    except UnicodeError:
        sys.exit(f"Error: {file} is compressed, binary or not in UTF-8. Unpack it, or save it as UTF-8.")
    except ValueError as error:
        sys.exit(f"Error: {file} is not JSON: {error}")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"Error: {error}")
