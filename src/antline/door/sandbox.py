"""Whether this process is confined. A node that it started would be too, for all of its clients."""

import errno
import os
import stat
import sys
import tempfile

from antline.errors import NodeUnavailable

_DENIED = errno.EROFS, errno.EACCES, errno.EPERM


def require_no_sandbox() -> None:
    """The sign of one is a folder that its owner may write, and yet cannot."""
    if sys.platform == "win32":
        return
    for folder in (os.curdir, os.path.expanduser("~")):
        try:
            if _is_ours_to_write(folder):
                tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            if error.errno in _DENIED:
                raise NodeUnavailable(
                    "No node runs, and one started from here could not save other agents' work: "
                    f"this process cannot write in {os.path.abspath(folder)} ({error.strerror}). "
                    "Run `antline serve --background` outside the sandbox or that folder, or "
                    "`antline serve` to have a node here all the same."
                ) from None


def _is_ours_to_write(folder: str) -> bool:
    found = os.stat(folder)
    return found.st_uid == os.geteuid() and bool(found.st_mode & stat.S_IWUSR)
