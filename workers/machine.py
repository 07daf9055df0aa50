"""What Covey's processes ask of the operating system."""

import ctypes
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_PR_SET_PDEATHSIG = 1
_MEMORY_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller: cgroup v2, v1


def memory_limit(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The machine's memory, or the tightest limit of the cgroups that this process is in."""
    limits = [psutil.virtual_memory().total]
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for ancestor in (group, *group.parents):
            with suppress(KeyError, OSError, ValueError):  # another controller, or no limit
                limits.append(
                    int((cgroups / controller / ancestor / _MEMORY_LIMIT_FILES[controller]).read_text())
                )
    return int(min(limits))


def die_with_parent(parent_pid: int, by: signal.Signals) -> None:
    """Call in a new child, so that not even `kill -9` of its parent leaves an orphan."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(by))
    if os.getppid() != parent_pid:
        os._exit(1)


def volunteer_for_oom_killer() -> None:
    """When memory runs out, the kernel should end this process rather than Redis or the gateway."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
