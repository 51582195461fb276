"""Refusing work that cannot fit."""

from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Below this, asking the system costs more than the allocation.
_ALWAYS_FITS = 2**25


def _cgroup_limits() -> Iterator[Path]:
    """Yield the limit files of this process's control group and of all above it, as each of them binds."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for own in (group, *group.parents):
            if not controllers:
                yield _CGROUPS / own / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUPS / "memory" / own / "memory.limit_in_bytes"


def available_memory() -> int:
    """Return the bytes that this process may still take, under the machine's, the container's and its own limit."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    for path in _cgroup_limits():
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            room.append(int(limit) - used.rss)
    if psutil.LINUX and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(cap - used.vms)
    return max(min(room), 0)


def fits(n_bytes: float) -> bool:
    """Tell whether this much memory is left."""
    return n_bytes <= _ALWAYS_FITS or n_bytes <= available_memory()


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise MemoryError, with the size needed, if ``what`` cannot fit."""
    if not fits(n_bytes):
        room = available_memory()
        raise MemoryError(f"{what} needs {n_bytes / 1e9:,.2f} GB, but {room / 1e9:,.2f} GB is available. {remedy}")
