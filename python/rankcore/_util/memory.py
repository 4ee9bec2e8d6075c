"""How much memory is free, and how much a selector takes. Both are None except on Linux.

Free memory is what Linux reports as available, or a control group's limit if that is less. `ulimit` is not counted.
"""

import contextlib
import ctypes
import gc
import re
from collections.abc import Callable
from pathlib import Path

from rankcore._util import control_groups


def available_bytes() -> int | None:
    limits = [limit for (limit,) in control_groups.limits("memory", ["memory.limit_in_bytes"], "memory.max")]
    with contextlib.suppress(OSError):
        limits.append(_field("/proc/meminfo", "MemAvailable"))
    return min(limits, default=None)


def fits(size: int) -> bool:
    """Whether this many bytes leave as many again free, or there is no telling."""
    free = available_bytes()
    return free is None or 2 * size <= free


def watch_peak() -> Callable[[], int | None]:
    """Returns a function that gives the peak of resident memory from now on, less what is resident now."""
    gc.collect()
    try:
        # Freed memory that the allocator still holds could be reused unseen.
        with contextlib.suppress(AttributeError, TypeError):
            ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = _field("/proc/self/status", "VmRSS")
    except OSError:
        return lambda: None
    return lambda: max(0, _field("/proc/self/status", "VmHWM") - before)


def _field(path: str, name: str) -> int:
    if match := re.search(rf"{name}:\s*(\d+) kB", Path(path).read_text()):
        return 1024 * int(match[1])
    raise OSError(f"{path} has no {name}")
