from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from clusterctl.node.modules.command_lines import umask_prefix
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.modules.transfers.git_clone import Clone, find_version
from clusterctl.node.modules.transfers.git_program import Git, with_login_apart, with_ssh_options


@module(aliases={"name": "repo"}, diff=True)
def git(
    task: Task,
    *,
    repo: str,
    dest: str | None = None,
    version: str = "HEAD",
    remote: str = "origin",
    refspec: str | None = None,
    clone: bool = True,
    update: bool = True,
    force: bool = False,
    depth: int | None = None,
    single_branch: bool = False,
    recursive: bool = True,
    bare: bool = False,
    reference: str | None = None,
    key_file: str | None = None,
    ssh_opts: str | None = None,
    accept_hostkey: bool = False,
    accept_newhostkey: bool = False,
    executable: str = "git",
    umask: str | int | None = None,
) -> Result:
    """Clone a git repository, or bring a clone to a branch, tag or commit.

    `accept_hostkey` means the same as `accept_newhostkey`: a key that has changed is refused. Without `force`, it fails
    rather than lose a commit that was never pushed, or an untracked file that is in the way; to know such commits, it
    keeps what it checked out under `refs/clusterctl`. With `force`, check mode reports that local changes would go. The
    diff shows the two commits and not their contents. A password in `repo` is used for this task only, and is
    not kept in the clone's settings. So is a name with no password, which is taken for a token, unless git's own
    credential helper has a password for it and the server refuses the name alone.
    """
    for name, value in {"version": version, "remote": remote, "refspec": refspec}.items():
        if value is not None and not re.fullmatch(r"[^-\s]\S*", value):
            raise Failed(f"'{value}' cannot be a {name}")
    if clone and not dest:
        raise Failed("git needs 'dest', unless 'clone' is false")
    task = with_ssh_options(task, ssh_opts, key_file, accept_hostkey or accept_newhostkey)
    here = Git(task, _program(task, executable, umask))
    repo = f"file://{task.expand(repo)}" if repo.startswith(("/", "~")) else repo  # Else git would ignore `depth`.
    folder = Path(os.path.abspath(task.path(dest or ".")))
    exists = bool(dest) and (folder / ("config" if bare else ".git")).exists()
    here = here.inside(folder) if exists else here
    before = here.commit("HEAD") if exists else None
    if exists and not update:
        return {"changed": False, "before": before, "after": before}
    here, repo = with_login_apart(here, repo)
    inside = here.inside(folder)
    edited = exists and not bare and bool(inside.ask("status", "--porcelain", "--untracked-files=no"))
    if edited and not force:
        raise Failed(f"{folder} has local changes: commit and push them, or set 'force: true'", before=before)
    if exists and version == "HEAD":
        version = _current_branch(inside) or version
    wanted = find_version(here, repo, version)
    result: Result = {"before": before}
    if exists:
        result["remote_url_changed"] = _point_remote(inside, remote, repo)
    changed = edited or not exists or result["remote_url_changed"]
    if task.check or not (exists or clone):
        after = (exists and inside.commit(wanted.commit)) or wanted.commit
    else:
        work = Clone(inside, remote, wanted, refspec, depth, bare, force)
        published = work.published_commits() if exists else None
        if exists:
            work.fetch()
        else:
            work.create(here, repo, folder, single_branch, reference)
        if not bare:
            work.check_out(published)
            if recursive and (folder / ".gitmodules").exists() and work.update_submodules():
                changed = result["submodules_changed"] = True
        after = inside.commit("HEAD") or ""
    if task.diff and after != before:
        result["diff"] = {"path": str(folder), "before": f"{before}\n" if before else "", "after": f"{after}\n"}
    return {**result, "after": after, "changed": changed or after != before}


def _program(task: Task, executable: str, umask: str | int | None) -> list[str]:
    found = shutil.which(task.expand(executable), path=task.environment.get("PATH"))
    if not found:
        raise Failed(f"{executable} is not installed: install it first")
    return [*umask_prefix(umask), os.path.abspath(found)]


def _current_branch(git: Git) -> str | None:
    ref = git.look_up("symbolic-ref", "--quiet", "HEAD")
    return ref and ref[len("refs/heads/") :]


def _point_remote(git: Git, remote: str, repo: str) -> bool:
    """Whether it pointed elsewhere."""

    def normalized(url: str) -> str:
        return re.sub(r"^file://|(\.git)?/*$", "", url)

    current = git.look_up("config", "--get", f"remote.{remote}.url")
    if current and normalized(current) == normalized(repo):
        return False
    if not git.task.check:
        git.ask("remote", "set-url" if current else "add", "--", remote, repo)
    return True
