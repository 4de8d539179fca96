"""What an error in writing means: the loss of one entry, or the end of the transfer."""

from __future__ import annotations

import contextlib
import errno
from typing import Iterator

from clusterctl.node.refusal import Refusal, describe_os_error

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# These hold for one folder or file, and the next may be writable.
DENIED = (errno.EACCES, errno.EPERM, errno.EROFS)
DENIED_FIX = "Choose a place that you may write to. On nodes, 'push --become' writes as root."


@contextlib.contextmanager
def explaining_errors(path: str = "") -> Iterator[None]:
    """`path` is named in place of a scratch file."""
    try:
        yield
    except OSError as error:
        if path:
            error.filename, error.filename2 = path, None
        if error.errno in DENIED:
            raise Refusal(describe_os_error(error), DENIED_FIX) from None
        if error.errno not in NO_ROOM:
            raise
        raise Refusal(describe_os_error(error), "No file was damaged. Make room, and run the command again.") from None
