"""The playbooks that clusterctl ships are plain Ansible, but for the module `bootstrap_environments`."""

import os
import shutil
import subprocess
import sysconfig

import pytest
import yaml

from harness import REPOSITORY

PLAYBOOKS = REPOSITORY / "playbooks"


def test_ansible_accepts_bootstrap_and_every_file_of_tasks(tmp_path):
    program = shutil.which("ansible-playbook", path=f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}")
    if not program:
        reason = "there is no ansible-playbook: install the extra 'dev'"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    # A syntax check does not read what is included, so each file is imported here.
    files = {path: yaml.safe_load(path.read_text()) for path in sorted(PLAYBOOKS.rglob("*.yml"))}
    lists = [path for path, content in files.items() if isinstance(content, list) and content]
    playbooks = [path for path in lists if "hosts" in files[path][0]]
    assert PLAYBOOKS / "bootstrap.yml" in playbooks
    imports = [{"import_tasks": str(path)} for path in lists if path not in playbooks]
    (tmp_path / "all.yml").write_text(yaml.safe_dump([{"hosts": "all", "tasks": imports}]))
    # ansible-core comes without this collection. A syntax check only looks for the module's file.
    modules = tmp_path / "ansible_collections/ansible/posix/plugins/modules"
    modules.mkdir(parents=True)
    (modules / "mount.py").touch()
    (modules / "bootstrap_environments.py").touch()
    settings = {"ROLES_PATH": PLAYBOOKS / "roles", "COLLECTIONS_PATH": tmp_path, "COLLECTIONS_SCAN_SYS_PATH": False}
    settings["LIBRARY"] = modules
    environment = {f"ANSIBLE_{name}": str(value) for name, value in settings.items()}
    done = subprocess.run(
        [program, "--syntax-check", "-i", "node,", *playbooks, tmp_path / "all.yml"],
        env=os.environ | environment | {"HOME": str(tmp_path), "LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "[WARNING]" not in done.stderr, done.stderr
