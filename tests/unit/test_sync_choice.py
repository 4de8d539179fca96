"""What a code sync sends, and what it leaves out."""

import json
import subprocess

import asyncssh
import pytest

from clusterctl.errors import BadInput
from clusterctl.runs.job.build_context import read_context
from clusterctl.runs.job.image_source import Build
from clusterctl.transfer.snapshot import take_snapshot

KEY = asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode()
LOCKED_KEY = asyncssh.generate_private_key("ecdsa-sha2-nistp256").export_private_key("pkcs1-pem", "word").decode()


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def git(folder, *words):
    subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True)


def contents(snapshot):
    return {
        entry["path"]: snapshot.sources[entry["digest"]][0].read_text() if "digest" in entry else f"-> {entry['link']}"
        for entry in snapshot.entries
        if "digest" in entry or "link" in entry
    }


@pytest.mark.parametrize(("folder", "above"), [(".", "pkg/"), ("pkg", "")])
def test_a_file_that_git_tracks_travels_whatever_git_ignores(tmp_path, folder, above):
    tracked = ["pkg/data/loader.py", "pkg/data/deep/new\nline.py", "pkg/golden.log", "pkg/data/private.py"]
    make(tmp_path, dict.fromkeys([*tracked, "pkg/data/huge", "pkg/run.log", "data/corpus"], ""))
    make(tmp_path, {".gitignore": "data/\n*.log\n.*ignore", ".clusterctlignore": "private.py"})
    git(tmp_path, "init")
    git(tmp_path, "add", "--force", *tracked)
    sent = contents(take_snapshot(tmp_path / folder))
    assert sorted(sent) == [above + name for name in ("data/deep/new\nline.py", "data/loader.py", "golden.log")]


def test_a_checkout_within_a_checkout_has_its_own_tracked_files(tmp_path):
    make(tmp_path, {".gitignore": "data/", "vendor/data/loader.py": "", "vendor/data/huge": ""})
    git(tmp_path, "init")
    git(tmp_path / "vendor", "init")
    git(tmp_path / "vendor", "add", "data/loader.py")
    assert sorted(contents(take_snapshot(tmp_path))) == [".gitignore", "vendor/data/loader.py"]


def test_nothing_is_dropped_on_a_guess_when_git_cannot_answer(tmp_path):
    make(tmp_path, {".gitignore": "data/", "data/loader.py": ""})
    git(tmp_path, "init")
    (tmp_path / ".git/index").write_text("damaged")
    with pytest.raises(BadInput, match=r"cannot tell which files of .* git tracks"):
        take_snapshot(tmp_path)


SECRETS = {
    ".env": "HF_TOKEN=abc",
    "api/.env.production": "A=b",
    "prod.env": "export WANDB_API_KEY='abc'\r\n",
    ".envrc": "export DB_PASSWORD=abc",
    "named by ssh_config": KEY,
    "windows.txt": KEY.replace("\n", "\r\n").encode("utf-16"),
    "certs/server.pem": LOCKED_KEY,
    "project-1234.json": json.dumps({"type": "service_account", "private_key": KEY}),
    ".vault_pass": "word",
    "vault-password.txt": "word",
    "opaque": "word",
    "also opaque": "word",
    "staging.ini": "[all]\ngpu1 ansible_host=198.51.100.11 ansible_password=word",
    "prod.yml": "all:\n  vars:\n    ansible_become_pass: 'word'",
    "group_vars/all.yml": "db_password: word",
    ".netrc": "machine a login b password c",
    ".aws/credentials": "[default]",
    ".docker/config.json": "{}",
    "token.txt": "hf_" + "a" * 34 + "\n",
}
HARMLESS = {
    ".env.example": "HF_TOKEN=",
    "cuda.env": "CUDA_HOME=/usr/local/cuda\nHF_TOKEN=$HF_TOKEN",
    "ansible.cfg": "[defaults]\nvault_password_file = opaque\nvault_identity_list = dev@prompt, prod@also opaque",
    "inventory.yaml": "ssh: {key: ~/.ssh/id_ed25519}\nnodes: [198.51.100.11]",
    "host_vars/gpu1.yml": "ansible_password: '{{ vaulted }}'\nansible_become_pass: !vault |\n  $ANSIBLE_VAULT;1.1",
    "config.yaml": "eos_token: end",
    "id_ed25519.pub": "ssh-ed25519 AAAA",
    "test_keys.py": f'KEY = """{KEY}"""',
    "vault_password.py": "print()",
    "notes.txt": "A key begins with -----BEGIN OPENSSH PRIVATE KEY----- and so on.",
    "lib/python3.11/site-packages/tornado/test/test.key": KEY,
    ".docker/Dockerfile": "FROM scratch",
}


@pytest.mark.parametrize("name", SECRETS)
def test_a_file_with_secrets_is_left_out_and_named_until_it_is_asked_for(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    snapshot = take_snapshot(make(tmp_path, HARMLESS | {name: SECRETS[name]}))
    assert sorted(contents(snapshot)) == sorted(HARMLESS)
    [warning] = snapshot.warnings
    line = warning.partition("add '")[2].partition("' to .clusterctlignore")[0]
    assert name.startswith(line.removeprefix("!"))
    for written, travels in (("!*\n!*.*", False), (line, True)):
        entries = take_snapshot(make(tmp_path, {".clusterctlignore": written})).entries
        assert (name in [entry["path"] for entry in entries]) == travels


def test_a_secret_stays_out_though_git_tracks_it_or_a_link_leads_to_it(tmp_path):
    code = make(tmp_path / "code", {".env": "A=b", ".gitignore": ".env"})
    make(tmp_path, {".aws/config": "word", "key": KEY, "values": "A=b"})
    git(code, "init")
    git(code, "add", "--force", ".env")
    (code / "settings").symlink_to("../.aws/config")
    (code / ".env.local").symlink_to("../values")
    (code / "login").symlink_to(tmp_path / "key")
    assert list(contents(take_snapshot(code))) == [".gitignore"]


def test_a_builds_context_has_no_secrets_but_those_asked_for(tmp_path):
    files = {"Dockerfile": "FROM a\nCOPY . .", ".env": "A=b", ".ssh/id": KEY, "key": KEY, ".dockerignore": "!key"}
    snapshot = read_context(Build(make(tmp_path, files) / "Dockerfile", tmp_path, {})).snapshot
    assert sorted(contents(snapshot)) == [".dockerignore", "Dockerfile", "key"]
    assert ".env (environment variables)" in snapshot.warnings[0]


def test_a_link_that_leaves_the_folder_brings_its_content(tmp_path):
    make(tmp_path, {"common/util.py": "shared", "common/a.log": "", "weights": "trained"})
    code = make(tmp_path / "code", {"own.py": "own", ".gitignore": "*.log"})
    links = {"common": "../common", "weights": tmp_path / "weights", "near": "own.py", "far": code / "own.py"}
    for name, target in (links | {"round": "../code/own.py", "../common/back": "../code/own.py"}).items():
        (code / name).symlink_to(target)
    assert contents(take_snapshot(code)) == {
        ".gitignore": "*.log",
        "own.py": "own",
        "common/util.py": "shared",
        "weights": "trained",
        **dict.fromkeys(["near", "far", "round"], "-> own.py"),
        "common/back": "-> ../own.py",
    }
    (code / "up").symlink_to("..")
    with pytest.raises(BadInput, match="a folder above it"):
        take_snapshot(code)


def test_absolute_links_to_more_than_can_be_synced_stay_links(tmp_path):
    code = make(tmp_path / "code", {"own.py": "own"})
    with open(tmp_path / "weights", "wb") as file:
        file.truncate(3 * 1024**3)
    (code / "weights").symlink_to(tmp_path / "weights")
    snapshot = take_snapshot(code)
    assert contents(snapshot) == {"own.py": "own", "weights": f"-> {tmp_path}/weights"}
    assert snapshot.entries[-1]["needs_target"]


def test_checkpoints_of_a_trial_here_do_not_travel_unless_asked_for(tmp_path):
    make(tmp_path, {"out/ckpt/step_900/model": "trial", "ckpt/base": "pretrained"})
    snapshot = take_snapshot(tmp_path, checkpoints="out/ckpt")
    assert [entry["path"] for entry in snapshot.entries] == ["ckpt", "ckpt/base", "out", "out/ckpt"]
    assert "add '!out/ckpt' to .clusterctlignore" in snapshot.warnings[0]
    make(tmp_path, {".clusterctlignore": "!out/ckpt"})
    assert "out/ckpt/step_900/model" in contents(take_snapshot(tmp_path, checkpoints="out/ckpt"))
