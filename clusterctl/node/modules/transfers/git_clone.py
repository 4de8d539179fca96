"""Bringing one clone to the version that a task asks for."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from clusterctl.node.modules.task import Failed
from clusterctl.node.modules.transfers.git_program import Git

# What was last checked out. After a shallow fetch or a forced push, nothing else shows that it is not local work.
_CHECKED_OUT = "refs/clusterctl"


class Version(NamedTuple):
    """With neither a branch nor a tag, `commit` is just what the task gave."""

    commit: str
    branch: str | None = None
    tag: str | None = None


def find_version(git: Git, repo: str, name: str) -> Version:
    patterns = ["HEAD"] if name == "HEAD" else [f"refs/heads/{name}", f"refs/tags/{name}", f"refs/tags/{name}^{{}}"]
    return version_among(git.ask("ls-remote", "--symref", "--", repo, *patterns), name)


def version_among(listing: str, name: str) -> Version:
    lines = [line.split("\t", 1) for line in listing.split("\n") if "\t" in line]
    commits = {ref: value for value, ref in lines if not value.startswith("ref: ")}
    if name == "HEAD":
        prefix = "ref: refs/heads/"
        branch = next((value[len(prefix) :] for value, ref in lines if ref == name and value.startswith(prefix)), None)
        return Version(commits[name], branch) if name in commits else Version(name)
    if commit := commits.get(f"refs/heads/{name}"):
        return Version(commit, branch=name)
    if commit := commits.get(f"refs/tags/{name}^{{}}") or commits.get(f"refs/tags/{name}"):
        return Version(commit, tag=name)
    return Version(name)


@dataclass(frozen=True)
class Clone:
    git: Git
    remote: str
    version: Version
    refspec: str | None
    depth: int | None
    bare: bool
    force: bool

    @property
    def _shallow(self) -> list[str]:
        """A commit may lie anywhere in the history, unless a refspec says where."""
        is_tip = self.version.branch or self.version.tag or self.refspec
        return [f"--depth={self.depth}"] if self.depth and self.depth > 0 and is_tip else []

    def create(self, outside: Git, repo: str, dest: Path, single_branch: bool, reference: str | None) -> None:
        options = ["--bare" if self.bare else f"--origin={self.remote}", *self._shallow]
        options += ["--single-branch"] if single_branch else []
        options += [f"--reference={reference}"] if reference else []
        if (self._shallow or single_branch) and (name := self.version.branch or self.version.tag):
            options.append(f"--branch={name}")
        outside.run("clone", *options, "--", repo, str(dest))
        if self.bare and self.remote != "origin":
            self.git.run("remote", "add", "--", self.remote, repo)
        if self.refspec:
            self.git.run("fetch", *self._shallow, "--", self.remote, self.refspec)

    def fetch(self) -> None:
        branches = "refs/heads" if self.bare else f"refs/remotes/{self.remote}"
        branch, tag = self.version.branch, self.version.tag
        if self._shallow:
            refspecs = [f"+refs/heads/{branch}:{branches}/{branch}"] if branch else []
            refspecs += [f"+refs/tags/{tag}:refs/tags/{tag}"] if tag else []
        elif self.bare:
            refspecs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
        else:
            refspecs = (self.git.look_up("config", "--get-all", f"remote.{self.remote}.fetch") or "").split()
            # A clone of one branch does not fetch the others by itself.
            refspecs += [f"+refs/heads/{branch}:{branches}/{branch}"] if branch else []
        options = [*(self._shallow or ["--tags"]), *(["--force"] if self.force else [])]
        self.git.run("fetch", *options, "--", self.remote, *refspecs, *filter(None, [self.refspec]))

    def published_commits(self) -> list[str]:
        return self.git.ask("for-each-ref", "--format=%(objectname)", "refs/remotes", "refs/tags", _CHECKED_OUT).split()

    def check_out(self, published: list[str] | None) -> None:
        """`published` is from before the fetch. A new clone has none, and nothing to lose."""
        branch, tag = self.version.branch, self.version.tag
        name = f"refs/remotes/{self.remote}/{branch}" if branch else f"refs/tags/{tag}" if tag else self.version.commit
        if not (commit := self.git.commit(name)):
            raise Failed(f"the repository has no branch, tag or commit '{branch or tag or name}'")
        if published is not None and not self.force:
            self._require_nothing_lost([commit, *published])
        target = ["-B", branch, name] if branch else ["--detach", commit]
        self.git.run("checkout", "--quiet", "--force" if self.force else "--no-overwrite-ignore", *target, "--")
        self.git.ask("update-ref", f"{_CHECKED_OUT}/{quote(branch or 'HEAD', safe='')}", commit)

    def _require_nothing_lost(self, safe: list[str]) -> None:
        others = "".join(f"^{commit}\n" for commit in safe)
        at_risk = [("HEAD", "--branches")]
        at_risk += [(f"refs/heads/{self.version.branch}", "--tags")] if self.version.branch else []
        for tip, kept in at_risk:
            question = ("rev-list", "--max-count=1", "--ignore-missing", tip, "--stdin", "--not", "--remotes", kept)
            if commit := self.git.ask(*question, "--", stdin=others):
                problem = f"the commit {commit[:12]} is only in {self.git.folder}, and would be lost"
                raise Failed(f"{problem}: push it, or set 'force: true'")

    def update_submodules(self) -> bool:
        """Whether any changed."""
        before = self.git.ask("submodule", "status", "--recursive")
        self.git.run("submodule", "sync", "--recursive")
        self.git.run("submodule", "update", "--init", "--recursive", *(["--force"] if self.force else []))
        return self.git.ask("submodule", "status", "--recursive") != before
