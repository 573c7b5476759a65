import os

import pytest

from armnn_py.backends import usable_cpus
from armnn_py.optimizer import OptimizerOptions


def v1(group, quota):
    return {f"{group}/cpu.cfs_quota_us": f"{quota}\n", f"{group}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("file_system", "membership", "branch", "files", "expected"),
    [
        ("cgroup2", "0::/", "/", {"cpu.max": "200000 100000\n"}, 2),
        ("cgroup2", "0::/", "/", {"cpu.max": "max 100000\n"}, None),
        ("cgroup2", "0::/", "/", {"cpu.max": "10000 100000\n"}, 1),
        ("cgroup2", "0::/pod/a:b", "/", {"pod/cpu.max": "175000 50000", "pod/a:b/cpu.max": "800000 100000"}, 3),
        ("cgroup2", "0::/pod/app", "/", {"other/cpu.max": "100000 100000"}, None),
        ("cgroup", "4:cpuset:/x\n3:cpu,cpuacct:/docker/id", "/docker/id", v1(".", 400000), 4),
        ("cgroup", "3:cpu:/pod/app\n0::/", "/", v1(".", -1) | v1("pod", 200000) | v1("pod/app", -1), 2),
        ("cgroup", "3:cpu:/elsewhere", "/docker/id", v1(".", 400000), None),
    ],
)
def test_the_quota_is_the_tightest_around_the_process(tmp_path, file_system, membership, branch, files, expected):
    for name, text in files.items():
        (path := tmp_path / "a tree" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (tmp_path / "cgroup").write_text(membership + "\n")
    (tmp_path / "mountinfo").write_text(
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"37 22 0:33 {branch} {tmp_path}/a\\040tree rw,relatime shared:9 - {file_system} cgroup rw\n"
    )
    assert usable_cpus.cpu_quota(tmp_path) == expected


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert usable_cpus.cpu_quota(tmp_path) is None


@pytest.mark.parametrize(("quota", "threads", "expected"), [(3, None, 3), (64, None, 8), (None, None, 8), (3, 5, 5)])
def test_only_the_default_thread_count_keeps_to_the_quota(monkeypatch, quota, threads, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(usable_cpus, "cpu_quota", lambda: quota)
    assert OptimizerOptions(threads=threads).settings.threads == expected
