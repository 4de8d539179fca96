"""The one way in which a module changes a file's content, or makes a folder."""

from __future__ import annotations

import contextlib
import errno
import io
import itertools
import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import BinaryIO

from clusterctl.node.modules.attributes import Attributes, diff_of, inherit, replace_content
from clusterctl.node.modules.command_lines import words_of
from clusterctl.node.modules.task import Failed, Result, Task

AS_THEY_ARE = Attributes(None, None, None)
_CANNOT_REPLACE = (errno.EBUSY, errno.EACCES, errno.EPERM, errno.EROFS, errno.EXDEV, errno.ENOENT)


class Rejected(Failed):
    """The `validate` command did not accept the new content."""

    def __init__(self, path: Path, done: subprocess.CompletedProcess[str]) -> None:
        output = (done.stderr or done.stdout).strip()
        super().__init__(f"{path} is left as it was: 'validate' exited with status {done.returncode}\n{output}".strip())
        self.done = done


def text_of(path: Path) -> str:
    """Empty for a missing file. `os.fsencode` gives its bytes back, be they valid text or not."""
    return os.fsdecode(path.read_bytes()) if path.exists() else ""


def read_lines(path: Path) -> list[str]:
    lines = text_of(path).split("\n")
    return lines if lines[-1] else lines[:-1]


def write_file(
    task: Task,
    path: Path,
    content: bytes,
    attributes: Attributes = AS_THEY_ARE,
    backup: bool = False,
    validate: str | None = None,
    unsafe_writes: bool = False,
) -> Result:
    """Gives `changed`, `diff` and `backup_file`, and heeds check mode. A link is followed; the folder must exist."""
    real = Path(os.path.realpath(path))
    if real.is_file() and real.read_bytes() == content:
        return {"changed": attributes.apply(task, real)}
    result = {"changed": True, **diff_of(task, real, content)}
    if not task.check:
        source = io.BytesIO(content)
        result.update(install(task, real, source, attributes, path if backup else None, validate, unsafe_writes))
    return result


def write_or_remove(task: Task, path: Path, text: str, attributes: Attributes = AS_THEY_ARE) -> Result:
    """A file with nothing left in it is removed."""
    if text:
        return write_file(task, path, os.fsencode(text), attributes)
    if not path.exists():
        return {"changed": False}
    result = {"changed": True, **diff_of(task, path, b"")}
    if not task.check:
        path.unlink()
    return result


def install(
    task: Task,
    path: Path,
    content: BinaryIO,
    attributes: Attributes,
    backup_of: Path | None,
    validate: str | None,
    unsafe_writes: bool,
) -> Result:
    """Put content that is known to differ in the place of `path`, be that a link. Gives `backup_file`."""
    if path.exists() and not (path.is_file() or path.is_symlink()):
        raise Failed(f"{path} is not a regular file, so it is not replaced")
    if validate:
        _validate(task, path, content, attributes, validate)
    result = {"backup_file": str(back_up(backup_of))} if backup_of and backup_of.is_file() else {}
    try:
        replace_content(task, path, content, attributes)
    except OSError as error:
        if unsafe_writes and error.errno in _CANNOT_REPLACE and not path.is_symlink():
            content.seek(0)
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            attributes.apply(task, path)
        elif error.errno == errno.EBUSY:
            problem = f"{path} is a mount point and cannot be replaced: 'unsafe_writes: true' writes it in place"
            raise Failed(problem) from None
        else:
            raise
    return result


def back_up(path: Path) -> Path:
    """Named as Ansible names it. The number goes up because one agent can make several within a second."""
    for number in itertools.count(os.getpid()):
        backup = Path(f"{path}.{number}.{time.strftime('%Y-%m-%d@%H:%M:%S')}~")
        with contextlib.suppress(FileExistsError):
            descriptor = os.open(backup, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            break
    try:
        with open(descriptor, "wb") as copy, path.open("rb") as original:
            status = path.stat()
            shutil.copyfileobj(original, copy)
            copy.flush()
            inherit(path, descriptor)
            os.utime(descriptor, ns=(status.st_atime_ns, status.st_mtime_ns))
            os.fsync(descriptor)
    except OSError:
        backup.unlink()
        raise
    return backup


def _validate(task: Task, path: Path, content: BinaryIO, attributes: Attributes, command: str) -> None:
    """On a copy in a private folder: beside the file, a service that reads the whole folder could pick it up."""
    import tempfile  # Slow to import, and seldom needed.

    if "%s" not in command:
        raise Failed("'validate' must have %s where the file's name goes")
    words = words_of(command, "'validate'")
    with tempfile.TemporaryDirectory(prefix="clusterctl-") as folder:
        # The name can end up inside `sh -c '... %s'`, so only an extension that is harmless there is kept.
        candidate = Path(folder, "candidate" + (path.suffix if path.suffix[1:].isalnum() else ""))
        replace_content(task, candidate, content, attributes)
        content.seek(0)
        done = task.run(
            ["%".join(part.replace("%s", str(candidate)) for part in task.expand(word).split("%%")) for word in words]
        )
    if done.returncode != 0:
        raise Rejected(path, done)


def make_folders(task: Task, path: Path, attributes: Attributes = AS_THEY_ARE) -> bool:
    """Whether `path` was missing. Only the folders that are made here get the attributes."""
    if path.is_dir():
        return False
    if os.path.lexists(path):
        raise Failed(f"{path} exists and is not a folder")
    if not task.check:
        for folder in reversed([each for each in (path, *path.parents) if not each.exists()]):
            folder.mkdir(exist_ok=True)
            attributes.apply(task, folder)
    return True
