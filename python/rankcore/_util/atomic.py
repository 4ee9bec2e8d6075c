"""Writing a file so that it holds either its old content or all of the new.

The content goes to a draft beside the target, which is synced and renamed. Of two writers both succeed, and the later
one's file stands. A full disk raises an `OSError` that names the file, and leaves the old one.
"""

import contextlib
import functools
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]

DRAFT = re.compile(r"\.rankcore-[0-9a-f-]{16,}\.tmp")
ABANDONED_SECONDS = 24 * 3600


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block has ended without an error."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    _clear_abandoned_drafts(target.parent)
    draft = target.with_name(f".rankcore-{os.urandom(8).hex()}.tmp")
    try:
        with naming_errors(path):
            # numpy bypasses a write-only file object, and then misses a full disk.
            with draft.open("x+b") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    sync_folder(target.parent)


@contextlib.contextmanager
def naming_errors(path: PathLike, advice: str = "") -> Iterator[None]:
    """The error of a failed write does not say which file it was."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror or error}{advice}", os.fspath(path)) from error


def sync_folder(folder: Path) -> None:
    """Make new names outlast a power cut, on the systems that can be asked to."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@functools.lru_cache(maxsize=1024)
def _clear_abandoned_drafts(folder: Path) -> None:
    """Remove what killed writers left. A process does so once for each folder, since listing one can be slow."""
    with contextlib.suppress(OSError):
        for path in folder.glob(".rankcore-*"):
            if DRAFT.fullmatch(path.name) and time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                path.unlink(missing_ok=True)
