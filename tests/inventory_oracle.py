"""Records what `ansible-inventory --list` makes of each sample. Its argument is the path of that program."""

import json
import subprocess
import sys

from harness import REPOSITORY

FOLDER = REPOSITORY / "tests/ansible/inventories"
RECORDED = REPOSITORY / "tests/ansible/recorded-inventories"
SAMPLES = [path / "hosts" if path.is_dir() else path for path in sorted(FOLDER.iterdir())]
SAMPLES += sorted((REPOSITORY / "inventories").glob("ansible.*"))


def recording_of(sample):
    return RECORDED / f"{sample.parent.name if sample.name == 'hosts' else sample.name}.json"


if __name__ == "__main__":
    for sample in SAMPLES:
        listed = subprocess.run([sys.argv[1], "-i", sample, "--list"], input="", capture_output=True, text=True)
        assert listed.returncode == 0, listed.stderr
        recording_of(sample).write_text(json.dumps(json.loads(listed.stdout), indent=1) + "\n")
