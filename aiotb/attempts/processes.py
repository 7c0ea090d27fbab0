"""Telling whether a process is still there.

A process's number proves nothing: the system gives it out again, and each container counts from 1.
So an identity also says where the number is valid, and when the process that holds it was born.
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_GONE = "gone"


class Identity(NamedTuple):
    machine: str
    """Equal for two processes only if they see the same numbers. Empty where that is unknown."""
    pid: int
    birth: str


def own_identity() -> Identity:
    try:
        return Identity(_machine(), os.getpid(), _birth(os.getpid()))
    except OSError:
        return Identity("", os.getpid(), "")


def is_alive(process: Identity) -> bool | None:
    """None if this process cannot tell, as when the other is on another machine."""
    try:
        if not process.machine or process.machine != _machine():
            return None
        birth = _birth(process.pid)
    except OSError:
        return None
    if birth == _GONE:
        return False
    if birth and birth == process.birth:
        return True
    # Two versions of psutil may give one process different births.
    return False if birth and process.birth and sys.platform == "linux" else None


def exists(pid: int) -> bool:
    """Whether a process of this machine has that number. If it cannot be told, one may."""
    return is_alive(own_identity()._replace(pid=pid, birth="")) is not False


def host_name() -> str:
    name = os.environ.get("COMPUTERNAME", "") if sys.platform == "win32" else os.uname().nodename
    return name.encode(errors="replace").decode()


def _machine() -> str:
    if sys.platform != "linux":
        return host_name()
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot} {os.readlink('/proc/self/ns/pid')}"


def _birth(pid: int) -> str:
    """When the process with that number began: `_GONE` if there is none, and "" if unknown."""
    if sys.platform != "win32":
        try:
            os.kill(pid, 0)  # sends nothing; unlike /proc, it also knows of other users' processes
        except ProcessLookupError:
            return _GONE
        except PermissionError:
            pass
    if sys.platform == "linux":
        # The second field is the program's name in brackets, and may hold spaces and brackets.
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        state, ticks_since_boot = fields[0], fields[19]
        return _GONE if state in "ZX" else ticks_since_boot  # a zombie has ended
    return _birth_by_psutil(pid) if find_spec("psutil") else ""


def _birth_by_psutil(pid: int) -> str:
    """A process's hash stays as it is when the clock is set, unlike its `create_time` on macOS."""
    import psutil

    try:
        process = psutil.Process(pid)
        return _GONE if process.status() == psutil.STATUS_ZOMBIE else str(hash(process))
    except psutil.NoSuchProcess:
        return _GONE
    except psutil.Error:
        return ""
