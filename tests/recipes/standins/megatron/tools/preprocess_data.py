"""Stands in for Megatron-DeepSpeed's. Like that, it does the work in a child, and succeeds even if the child dies."""

import argparse
import json
import multiprocessing
from pathlib import Path

parser = argparse.ArgumentParser(allow_abbrev=False)
for name in ("input", "json-keys", "output-prefix", "vocab-file", "merge-file", "workers"):
    parser.add_argument(f"--{name}", required=True)
parser.add_argument("--dataset-impl", choices=["mmap"], required=True)
parser.add_argument("--tokenizer-type", choices=["GPT2BPETokenizer"], required=True)
parser.add_argument("--append-eod", action="store_true", required=True)
args = parser.parse_args()


def work():
    assert Path(args.vocab_file).read_text() and Path(args.merge_file).read_text()
    prefix = f"{args.output_prefix}_{args.json_keys}_document"
    with open(args.input, encoding="utf-8") as lines, open(f"{prefix}.bin", "w", encoding="utf-8") as tokens:
        sizes = [tokens.write(json.loads(line)[args.json_keys] + "\n") for line in lines]
    Path(f"{prefix}.idx").write_text(json.dumps(sizes))


print("tokenizing")
child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
