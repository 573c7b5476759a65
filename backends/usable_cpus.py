"""How many CPUs this process may keep busy."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

# By the type of a cgroup file system: the controller that /proc/self/cgroup lists, and the files that hold a group's
# quota and period.
_VERSIONS = {"cgroup": ("cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")), "cgroup2": ("", ("cpu.max",))}


def usable_cpus() -> int:
    """Those that it may run on, or fewer if a container allows it less time than they have."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, cpu_quota() or allowed)


@cache
def cpu_quota(process: Path = Path("/proc/self")) -> int | None:
    """The tightest quota of the process's control groups and those around them.

    It is rounded down, because a worker that spins past the quota gets all the threads stopped.
    """
    quotas = []
    for files in _quota_files(process):
        # A group without a quota lacks the files, or says "max" or -1.
        with suppress(OSError, ValueError):
            quota, period = (int(word) for file in files for word in file.read_text().split())
            if quota > 0:
                quotas.append(max(1, quota // period))
    return min(quotas, default=None)


def _quota_files(process: Path) -> Iterator[list[Path]]:
    try:
        memberships, mounts = (os.fsdecode((process / name).read_bytes()) for name in ("cgroup", "mountinfo"))
    except OSError:
        return
    groups = {
        controller: PurePosixPath(group)
        for _, controllers, group in (line.split(":", 2) for line in memberships.splitlines())
        for controller in controllers.split(",")
    }
    for mount in mounts.splitlines():
        place, _, file_system = mount.partition(" - ")
        controller, names = _VERSIONS.get(file_system.partition(" ")[0], (None, ()))
        if controller in groups:
            # A container may have only its own branch of the tree mounted.
            branch, mount_point = (field.replace("\\040", " ") for field in place.split(" ")[3:5])
            if groups[controller].is_relative_to(branch):
                own = groups[controller].relative_to(branch)
                yield from ([Path(mount_point, group, name) for name in names] for group in (own, *own.parents))
