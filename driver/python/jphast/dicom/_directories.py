"""The permissions and the durability of outputs. Patient data must not become readable by more users."""

import errno
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

# Windows cannot open a directory, a parent may be unreadable, and some file systems cannot synchronise one.
IGNORED_SYNC_ERRORS = (errno.EACCES, errno.EINVAL, errno.ENOENT, errno.ENOTSUP)


def create_directory(path: Path, sources: Sequence[Path]) -> None:
    """Create `path` and its missing parents. `sources` has their counterparts from that of `path` on, or fewer."""
    if path.is_dir():
        return
    create_directory(path.parent, sources[1:])
    if sources:
        path.mkdir(sources[0].stat().st_mode & 0o777 | stat.S_IRWXU, exist_ok=True)
        restrict_group(path, sources[0])
    else:
        path.mkdir(exist_ok=True)


def restrict_group(path: Path, source: Path) -> None:
    """If `path` has another group than `source`, limit that group to the permissions of others."""
    status = path.stat()
    if status.st_gid != source.stat().st_gid:
        excess_bits = stat.S_IRWXG & ~(status.st_mode << 3)
        # Some file systems have fixed permissions.
        with suppress(PermissionError):
            path.chmod(stat.S_IMODE(status.st_mode) & ~excess_bits)


def sync_directory(path: Path) -> None:
    """Write the entries of the directory `path` to disk."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in IGNORED_SYNC_ERRORS:
            raise
