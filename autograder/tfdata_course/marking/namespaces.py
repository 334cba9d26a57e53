"""Moves this process into a sandbox that bubblewrap has made for another. Linux only."""

import ctypes
import fcntl
import os
import signal
from pathlib import Path

_NS_GET_USERNS = 0xB701
_SET_PDEATHSIG, _CAPBSET_DROP, _SET_NO_NEW_PRIVS = 1, 24, 38
_CAPABILITY_VERSION = 0x20080522
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _prctl(option: int, value: int) -> None:
    _checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def die_with_parent() -> None:
    _prctl(_SET_PDEATHSIG, signal.SIGKILL)


def join(pid: int) -> None:
    """Only children forked afterwards are among the sandbox's processes."""
    kinds = ("cgroup", "ipc", "uts", "net", "pid", "mnt", "user")
    theirs = [(kind, os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY)) for kind in kinds]
    # Without root, bubblewrap nests two user namespaces, and the outer one owns the rest.
    steps = [("user", fcntl.ioctl(dict(theirs)["mnt"], _NS_GET_USERNS)), *theirs]
    inside = {kind: Path(f"/proc/self/ns/{kind}").stat().st_ino for kind in kinds}
    capabilities = int(Path("/proc/sys/kernel/cap_last_cap").read_text("ascii")) + 1
    for kind, descriptor in steps:
        if (wanted := os.fstat(descriptor).st_ino) != inside[kind]:
            _checked(_libc.setns(descriptor, 0))
            inside[kind] = wanted
        os.close(descriptor)

    for capability in range(capabilities):
        _prctl(_CAPBSET_DROP, capability)
    _checked(_libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()))
    _prctl(_SET_NO_NEW_PRIVS, 1)
