"""The limits that Linux's control groups put on this process."""

import contextlib
from pathlib import Path


def limits(controller: str, names_v1: list[str], name_v2: str, root: Path = Path("/")) -> list[list[int]]:
    """The numbers in these files, for the process's group and each one above it that sets a limit."""
    found = []
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            for level in (own := Path(group.lstrip("/")), *own.parents):
                with contextlib.suppress(OSError, ValueError):  # No limit reads "max", or -1.
                    folder = root / "sys/fs/cgroup" / controllers / level
                    text = " ".join((folder / name).read_text() for name in (names_v1 if controllers else [name_v2]))
                    if min(numbers := [int(word) for word in text.split()]) > 0:
                        found.append(numbers)
    return found
