"""Running git in one folder, with the login settings of one task."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import CompletedProcess
from urllib.parse import unquote

from clusterctl.node.modules.command_lines import words_of
from clusterctl.node.modules.task import Failed, Task
from clusterctl.node.modules.transfers.urls import without_password


@dataclass(frozen=True)
class Git:
    task: Task
    program: list[str]
    folder: Path | None = None

    def inside(self, folder: Path) -> Git:
        # Finding a damaged .git, git would go on to use a repository further up.
        ceiling = os.path.dirname(os.path.realpath(folder))
        return Git(self.task.with_variables(GIT_CEILING_DIRECTORIES=ceiling), self.program, folder)

    def run(self, *arguments: str) -> None:
        _checked(arguments[0], self.task.run([*self.program, *arguments], self.folder, None, GIT_TERMINAL_PROMPT="0"))

    def ask(self, *arguments: str, stdin: str | None = None) -> str:
        return _checked(arguments[0], self.attempt(*arguments, stdin=stdin))

    def look_up(self, *arguments: str) -> str | None:
        """For a question that git answers with status 1 when there is no such thing."""
        done = self.attempt(*arguments)
        return None if done.returncode == 1 else _checked(arguments[0], done)

    def commit(self, name: str) -> str | None:
        return self.look_up("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")

    def attempt(self, *arguments: str, stdin: str | None = None) -> CompletedProcess[str]:
        # Without optional locks, `git status` leaves the index as it is.
        settings = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
        return self.task.ask([*self.program, *arguments], self.folder, stdin, **settings)


def _checked(command: str, done: CompletedProcess[str]) -> str:
    if done.returncode != 0:
        stdout, stderr = without_password(done.stdout), without_password(done.stderr)
        raise Failed(f"git {command} failed: {stderr.strip()}", rc=done.returncode, stdout=stdout, stderr=stderr)
    return done.stdout.strip()


def with_ssh_options(task: Task, written: str | None, key_file: str | None, accept_new: bool) -> Task:
    options = [task.expand(word) for word in words_of(written or "", "'ssh_opts'")]
    if key_file:
        options += ["-i", os.path.abspath(task.path(key_file)), "-o", "IdentitiesOnly=yes"]
    if accept_new:
        options += ["-o", "StrictHostKeyChecking=accept-new"]
    if not options:
        return task  # The variable would override git's own core.sshCommand.
    ssh = task.environ.get("GIT_SSH_COMMAND") or shlex.quote(task.environ.get("GIT_SSH") or "ssh")
    return task.with_variables(GIT_SSH_COMMAND=f"{ssh} {shlex.join([*options, '-o', 'BatchMode=yes'])}")


def with_login_apart(git: Git, repo: str) -> tuple[Git, str]:
    """A password or token in the URL would be in argv and in the clone's settings. It goes by the environment."""
    login = re.fullmatch(r"(https?://)([^/:]*)(:[^/]*)?@([\w.:\[\]-]+)(/.*)?", repo)
    if not login:
        return git, repo
    scheme, user, password, server, path = login.groups("")
    apart, bare = _with_login(git, scheme + server, unquote(user), unquote(password[1:])), scheme + server + path
    # A name alone is a token, unless the user's own helper has a password for it and the server wants one.
    has_helper = not password and git.attempt("credential", "fill", stdin=f"url={repo}\n").returncode == 0
    if has_helper and "Authentication failed" in apart.attempt("ls-remote", "--", bare, "HEAD").stderr:
        return git, repo
    return apart, bare


def _with_login(git: Git, server: str, user: str, password: str) -> Git:
    helper = """!printf "username=%s\\npassword=%s\\n" "$CLUSTERCTL_GIT_USER" "$CLUSTERCTL_GIT_PASSWORD" #"""
    # The empty value drops the user's own helpers, which would store the password. Other servers are not given it.
    settings = [f"credential.{server}.helper={value}" for value in ("", helper)]
    inherited = git.task.environ.get("GIT_CONFIG_PARAMETERS", "")
    task = git.task.with_variables(
        GIT_CONFIG_PARAMETERS=" ".join([inherited, *(f"'{each}'" for each in settings)]).strip(),
        CLUSTERCTL_GIT_USER=user,
        CLUSTERCTL_GIT_PASSWORD=password,
    )
    return replace(git, task=task)
