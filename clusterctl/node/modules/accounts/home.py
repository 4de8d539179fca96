"""What the `user` module puts in a home folder."""

from __future__ import annotations

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from clusterctl.node.modules.administration import checked, program
from clusterctl.node.modules.attributes import Attributes, replace_content
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.system_files import read


def make_home(home: str, account: pwd.struct_passwd, skeleton: str, umask: str | None) -> None:
    """For an account that exists: useradd does it for a new one."""
    lines = map(str.split, read("/etc/login.defs").splitlines())
    settings = {words[0]: words[1] for words in lines if len(words) > 1}
    try:
        mode = 0o777 & ~int(umask or settings.get("UMASK", "022"), 8)
        mode = int(settings["HOME_MODE"], 8) if "HOME_MODE" in settings else mode
    except ValueError:
        raise Failed("'umask', and UMASK and HOME_MODE in /etc/login.defs, must be octal numbers") from None
    if os.path.isdir(skeleton):
        shutil.copytree(skeleton, home, symlinks=True)
    else:
        os.makedirs(home)
    os.chmod(home, mode)
    # From the bottom up, so that the user cannot swap a folder for a link while root is still below it.
    for folder, subfolders, files in os.walk(home, topdown=False):
        for name in subfolders + files:
            os.lchown(os.path.join(folder, name), account.pw_uid, account.pw_gid)
    os.chown(home, account.pw_uid, account.pw_gid)


class KeyPair(NamedTuple):
    path: Path
    kind: str
    bits: int | None
    comment: str
    passphrase: str | None

    def ensure(self, task: Task, account: pwd.struct_passwd, replace: bool) -> Result:
        public = Path(f"{self.path}.pub")
        result: Result = {"ssh_key_file": str(self.path)}
        if replace or not (self.path.exists() or public.exists()):
            result["changed"] = True
            if not task.check:
                self._generate(task, account)
        listing = task.ask([program(task, "ssh-keygen"), "-l", "-f", str(self.path)])
        result["ssh_fingerprint"] = listing.stdout.strip()
        result["ssh_public_key"] = read(str(public)) or None
        return result

    def _generate(self, task: Task, account: pwd.struct_passwd) -> None:
        """In a folder of our own, since root should not run ssh-keygen where the user can lay links."""
        if not self.path.parent.exists():
            self.path.parent.mkdir(0o700)
            os.lchown(self.path.parent, account.pw_uid, account.pw_gid)
        with tempfile.TemporaryDirectory(prefix="clusterctl-") as folder:
            argv = [program(task, "ssh-keygen"), "-q", "-t", self.kind, "-C", self.comment, "-f", f"{folder}/key"]
            argv += ["-b", str(self.bits)] if self.bits else []
            # With neither a terminal nor a display, it reads the passphrase from its input, twice.
            done = subprocess.run(
                argv if self.passphrase else [*argv, "-N", ""],
                input=f"{self.passphrase or ''}\n" * 2,
                env={**task.environ, "DISPLAY": "", "SSH_ASKPASS_REQUIRE": "never"},
                capture_output=True,
                errors="replace",
                start_new_session=True,
            )
            checked(done, name=account.pw_name, rc=done.returncode)
            for suffix, mode in (("", 0o600), (".pub", 0o644)):
                with open(f"{folder}/key{suffix}", "rb") as made:
                    attributes = Attributes(mode, account.pw_uid, account.pw_gid)
                    replace_content(task, Path(f"{self.path}{suffix}"), made, attributes)
