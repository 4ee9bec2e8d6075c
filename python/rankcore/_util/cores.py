"""How many cores the process may use."""

import functools
import math
import os
from pathlib import Path

from rankcore._util import control_groups


def usable_cores() -> int:
    """A container that is limited by a quota still sees all of its host's cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


def requested_threads() -> int | None:
    """What OMP_NUM_THREADS asks for. Of a list, which is for nested regions, the first counts. Nonsense is ignored."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(first) if first.isdecimal() and int(first) > 0 else None


@functools.cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The lowest quota, in cores, of the process's control group and those above it. Infinite if there is none."""
    limits = control_groups.limits("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], "cpu.max", root)
    return min((quota / period for quota, period in limits), default=math.inf)
