"""Writing a file so that it is either whole or untouched. Any layer may use this."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def is_stream(path: Path) -> bool:
    """Say whether `path` is a pipe or a device, which is written into and never replaced."""
    return path.is_fifo() or path.is_char_device() or path.is_block_device()


def check_not_read_only(path: Path) -> None:
    """Refuse a file that is marked read-only, even if the system would let root write it."""
    if path.exists() and not (path.stat().st_mode & _WRITE_BITS and os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: it is read-only.")


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now the error that writing `path` would raise after the work is done."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {target}: it is a folder.")
    if target.is_socket():
        raise OSError(f"Cannot write {target}: it is a socket.")
    check_not_read_only(target)
    if is_stream(target):
        return
    folder = target.resolve().parent if target.is_symlink() else target.parent
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: there is no folder {folder}.")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"Cannot write {target}: its folder is read-only.")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path of the same name, whose content `path` gets if the block succeeds.

    A file is replaced, and keeps its permissions and owner. A pipe or a device is written into.
    """
    check_writable(path)
    target = Path(path)
    streaming = is_stream(target)
    # A file can only be renamed within its file system, while a device's folder is not ours.
    move_to = None if streaming else target.resolve().parent
    with tempfile.TemporaryDirectory(dir=move_to, prefix=".partial-") as folder:
        scratch = Path(folder) / target.name
        yield scratch
        if streaming:
            with scratch.open("rb") as written, target.open("wb") as stream:
                shutil.copyfileobj(written, stream)
        else:
            _replace(target.resolve(), scratch)


def _replace(target: Path, scratch: Path) -> None:
    with scratch.open("rb+") as written:
        os.fsync(written.fileno())
    if target.exists():
        if hasattr(os, "chown"):
            # Any member of a group may keep it, but only root may keep another's ownership.
            with suppress(OSError):
                os.chown(scratch, -1, target.stat().st_gid)
                os.chown(scratch, target.stat().st_uid, -1)
        shutil.copymode(target, scratch)
    scratch.replace(target)
