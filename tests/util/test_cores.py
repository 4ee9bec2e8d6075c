"""How many threads a call takes by default."""

import math
import os

import pytest

from rankcore._kernels.backends import default_threads
from rankcore._util import cores


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "100000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/job/step", {"job/cpu.max": "50000 100000\n", "job/step/cpu.max": "400000 100000\n"}, 0.5),
        ("3:cpu,cpuacct:/docker/1a\n2:cpuset:/", {"cpu,cpuacct/cpu.cfs_quota_us": "150000\n"}, 1.5),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_a_containers_quota_limits_the_threads(tmp_path, monkeypatch, groups, files, quota):
    files = {f"sys/fs/cgroup/{k}": v for k, v in (files | {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}).items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.cpu_quota(tmp_path) == quota
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(cores, "cpu_quota", lambda: quota)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert default_threads() == math.ceil(min(quota, 64))


@pytest.mark.parametrize(
    ("value", "threads"),
    [
        ("1", 1),
        (" 3 ", 3),
        ("4,2", 4),
        ("12", 12),
        ("5000", 1024),
        ("", 8),
        ("0", 8),
        ("-2", 8),
        ("1.5", 8),
        ("all", 8),
    ],
)
def test_the_default_threads_honour_omp_num_threads(monkeypatch, value, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    monkeypatch.setattr("rankcore._kernels.backends.usable_cores", lambda: 8)
    assert default_threads() == threads
