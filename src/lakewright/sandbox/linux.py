"""Confining this process for good: Landlock for files, seccomp for the rest. Neither needs root."""

from __future__ import annotations

import ctypes
import os
import platform
import signal
import struct
from collections.abc import Iterable
from typing import Any

from lakewright.sandbox import seccomp

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _READ_FILE, _READ_DIR, _REFER, _TRUNCATE = 1 << 1, 1 << 2, 1 << 3, 1 << 13, 1 << 14
_MAKE_AND_REMOVE = 1 << 4 | 1 << 5 | 1 << 7 | 1 << 8  # plain files and folders; no links or devices
_SET_PDEATHSIG, _SET_SECCOMP, _SET_NO_NEW_PRIVS = 1, 22, 38
_FILE_CAPABILITIES = 1 << 1 | 1 << 2  # root may need them to reach its inputs; Landlock still holds


def obstacle() -> str | None:
    """Why this kernel cannot confine a process, if it cannot."""
    if not seccomp.is_known(platform.machine()):
        return f"the sandbox does not know the processor {platform.machine()}"
    try:
        _landlock_version()
    except OSError:
        return "this kernel has no Landlock (Linux 5.13 or later), or a container hides it"
    return None


def confine(readable: Iterable[str], scratch: str) -> None:
    """Only the calling thread is confined, so it must be the only one."""
    if len(os.listdir("/proc/self/task")) != 1:
        raise OSError("the worker has more than one thread")
    _call("prctl", _SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _restrict_files(readable, scratch)
    header, held = (
        ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0)),
        (ctypes.c_uint32 * 6)(),
    )
    _call("capget", header, held)
    kept = held[0] & _FILE_CAPABILITIES
    _call("capset", header, (ctypes.c_uint32 * 6)(kept, kept))
    code = seccomp.program(platform.machine())
    instructions = ctypes.create_string_buffer(code)
    _call(
        "prctl",
        _SET_SECCOMP,
        2,
        struct.pack("HP", len(code) // 8, ctypes.addressof(instructions)),
        0,
        0,
    )


def _restrict_files(readable: Iterable[str], scratch: str) -> None:
    handled = (1 << {1: 13, 2: 14}.get(_landlock_version(), 15)) - 1
    rules = _call("syscall", _CREATE_RULESET, struct.pack("Q", handled), 8, 0)
    reading, writing = _READ_FILE | _READ_DIR, _WRITE_FILE | _TRUNCATE
    rights = {path: reading if os.path.isdir(path) else _READ_FILE for path in readable}
    rights |= {
        os.devnull: _READ_FILE | writing,
        scratch: reading | writing | _MAKE_AND_REMOVE | _REFER,
    }
    for path, allowed in rights.items():
        if os.path.exists(path):
            target = os.open(path, os.O_PATH)
            _call("syscall", _ADD_RULE, rules, 1, struct.pack("=Qi", allowed & handled, target), 0)
            os.close(target)
    _call("syscall", _RESTRICT_SELF, rules, 0)
    os.close(rules)


def _landlock_version() -> int:
    return _call("syscall", _CREATE_RULESET, None, 0, 1)


def _call(function: str, *arguments: Any) -> int:
    words = (ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)
    if (result := int(getattr(ctypes.CDLL(None, use_errno=True), function)(*words))) < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result
