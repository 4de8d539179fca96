import subprocess

import pytest

from clusterctl.errors import BadInput
from clusterctl.transfer.snapshot import take_snapshot


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


def files_in(root):
    return sorted(entry["path"] for entry in take_snapshot(root).entries if "digest" in entry)


@pytest.mark.parametrize("folder", [".", "src"])
def test_what_travels_is_what_git_would_add(tmp_path, folder):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    names = "a.py a.log keep.log top src/top src/b.log src/x.tmp src/out/c src/out/d src/deep/out src/é.py src/private"
    make(tmp_path, dict.fromkeys(names.split(), ""))
    rules = {
        ".gitignore": "\ufeff*.log\r\n!keep.log\r\n/top\r\nout/\r\n!src/out/c\r\n!\n",
        "src/.gitignore": "!b.log\n*.tmp",
    }
    make(tmp_path, rules | {".git/info/exclude": "private"})
    git = ["git", "-c", "core.excludesFile=", "ls-files", "-z", "--others", "--exclude-standard"]
    listed = subprocess.run(git, cwd=tmp_path / folder, check=True, capture_output=True, text=True).stdout
    assert files_in(tmp_path / folder) == sorted(listed.split("\0")[:-1])


def test_our_own_rules(tmp_path):
    ignores = {".gitignore": "build/", "build/.gitignore": "*.so\n*.o", "build/.clusterctlignore": "!*.so"}
    others = ["build/a.so", "build/a.o", "build/env/pyvenv.cfg", "build/__pycache__/a.pyc", ".git/HEAD"]
    make(tmp_path, ignores | dict.fromkeys(others, ""))
    assert files_in(tmp_path / "build") == [".clusterctlignore", ".gitignore", "a.so"]


def test_too_much_is_refused_before_it_is_read(tmp_path):
    make(tmp_path, {"a.py": "", "data/corpus": ""})
    with (tmp_path / "data/corpus").open("wb") as sparse:
        sparse.truncate(100 * 1024**3)
    with pytest.raises(BadInput, match="Most of it is in 'data'"):
        files_in(tmp_path)
