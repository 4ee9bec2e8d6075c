"""Files that are changed in place, by one writer at a time."""

import os
import weakref
from pathlib import Path
from typing import Self

from rankcore._util.atomic import naming_errors
from rankcore._util.forking import in_forked_children

ADVICE = "; mend that, and the same call resumes from its journal or store"

_open_files: "weakref.WeakSet[InPlaceFile]" = weakref.WeakSet()


class InPlaceFile:
    """Unbuffered, created if it is missing, and closed in a forked child."""

    def __init__(self, path: Path) -> None:
        self.path, self._locked = path, False
        self._file = open(path, "r+b", buffering=0, opener=_creating)  # noqa: SIM115
        _open_files.add(self)

    @property
    def closed(self) -> bool:
        return self._file.closed

    def lock(self) -> bool:
        """False if another thread or process has the lock. It ends with `close`, or with the process."""
        import filelock  # Slow to load.

        self._locked = filelock.lock_descriptor(self._file.fileno(), blocking=False)
        return self._locked and os.fstat(self._file.fileno()).st_nlink > 0  # Else its last writer has just removed it.

    def size(self) -> int:
        return self._file.seek(0, os.SEEK_END)

    def read(self, offset: int, size: int = -1) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def write(self, offset: int, content: bytes) -> None:
        self._file.seek(offset)
        with naming_errors(self.path, ADVICE):
            while content:
                content = content[self._file.write(content) :]

    def truncate(self, size: int) -> None:
        with naming_errors(self.path, ADVICE):
            self._file.truncate(size)

    def sync(self) -> None:
        with naming_errors(self.path, ADVICE):
            os.fsync(self._file.fileno())

    def remove(self) -> None:
        if os.name == "nt":  # Windows removes no open file. Elsewhere, the lock must outlast the name.
            self.close()
        self.path.unlink(missing_ok=True)

    def close(self) -> None:
        if not self.closed:
            with self._file:
                if self._locked:  # A child that is only just starting still shares the descriptor.
                    import filelock

                    filelock.unlock_descriptor(self._file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o666)


def _let_go() -> None:
    """A forked loader worker that outlived a kill would otherwise keep the lock."""
    for each in _open_files:
        each._file.close()


in_forked_children(_let_go)
