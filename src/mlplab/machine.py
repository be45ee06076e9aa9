"""The cores and the memory that this process may use. Needs no torch."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """Physical cores, within this process's affinity and its container's or job's quota."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for group in _control_groups("cpu"):
        quota = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def free_host_memory() -> int:
    """In bytes, within the limit of this process's container or job."""
    limits = [psutil.virtual_memory().available]
    for group in _control_groups("memory"):
        for limit in _numbers(group, "memory.max", "memory.limit_in_bytes"):
            # Not memory.current, which counts cached files that the system would give up.
            stats = dict(line.split() for line in _read(group / "memory.stat").splitlines())
            limits.append(max(0, limit - int(stats.get("anon", stats.get("total_rss", 0)))))
    return min(limits)


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's group and those around it, in either version. Any of them may set a limit."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            inner = Path(name.lstrip("/"))
            yield from (_GROUPS / controllers / group for group in (inner, *inner.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """Those in these files. No limit is written as `max` or as -1."""
    return [int(word) for name in names for word in _read(group / name).split() if word.isdigit()]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
