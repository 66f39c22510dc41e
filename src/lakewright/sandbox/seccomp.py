"""The system calls that confined code may make. Any other fails, so there is no socket, no new
process or program, no signal to another process and no change of a file's owner or mode."""

from __future__ import annotations

import errno
import struct

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
# name: (number on x86-64, number on ARM64 if it has the call)
# fmt: off
_ALLOWED = {
    "read": (0, 63), "write": (1, 64), "close": (3, 57), "stat": (4, None), "fstat": (5, 80),
    "lstat": (6, None), "poll": (7, None), "lseek": (8, 62), "mmap": (9, 222), "mprotect": (10, 226),
    "munmap": (11, 215), "brk": (12, 214), "rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139), "pread64": (17, 67), "pwrite64": (18, 68), "readv": (19, 65),
    "writev": (20, 66), "access": (21, None), "select": (23, None), "sched_yield": (24, 124),
    "mremap": (25, 216), "madvise": (28, 233), "dup": (32, 23), "dup2": (33, None),
    "nanosleep": (35, 101), "getpid": (39, 172), "exit": (60, 93), "uname": (63, 160),
    "fsync": (74, 82), "ftruncate": (77, 46), "getcwd": (79, 17), "chdir": (80, 49),
    "rename": (82, None), "mkdir": (83, None), "rmdir": (84, None), "unlink": (87, None),
    "readlink": (89, None), "gettimeofday": (96, 169), "getrusage": (98, 165), "sysinfo": (99, 179),
    "times": (100, 153), "getuid": (102, 174), "getgid": (104, 176), "geteuid": (107, 175),
    "getegid": (108, 177), "sigaltstack": (131, 132), "gettid": (186, 178), "time": (201, None),
    "futex": (202, 98), "sched_getaffinity": (204, 123), "getdents64": (217, 61),
    "restart_syscall": (219, 128), "fadvise64": (221, 223), "clock_gettime": (228, 113),
    "clock_getres": (229, 114), "clock_nanosleep": (230, 115), "exit_group": (231, 94),
    "mkdirat": (258, 34), "newfstatat": (262, 79), "unlinkat": (263, 35), "renameat": (264, 38),
    "readlinkat": (267, 78), "faccessat": (269, 48), "pselect6": (270, 72), "ppoll": (271, 73),
    "set_robust_list": (273, 99), "dup3": (292, 24), "pipe2": (293, 59), "getrandom": (318, 278),
    "statx": (332, 291), "rseq": (334, 293),
}
_SPECIAL = {
    "open": (2, None), "openat": (257, 56), "clone": (56, 220), "clone3": (435, 435),
    "faccessat2": (439, 439), "fcntl": (72, 25), "ioctl": (16, 29), "prlimit64": (302, 261),
}
# fmt: on
_LOAD, _AND, _IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_ALLOW, _KILL, _ERRNO = 0x7FFF0000, 0x80000000, 0x00050000
_CLONE_THREAD, _O_TRUNC, _ACCESS_MODE = 0x10000, 0x200, 3
_OWN_DESCRIPTOR = (0, 1, 2, 3, 4, 1030)  # fcntl: duplicate it, or get and set its flags
Instruction = tuple[int, int, int, int]


def is_known(machine: str) -> bool:
    return machine in _ARCHITECTURES


def program(machine: str) -> bytes:
    """The filter, as classic BPF."""
    column, architecture = _ARCHITECTURES[machine]
    allow, deny = _return(_ALLOW), _return(_ERRNO | errno.EPERM)

    def opening(flags: int) -> list[Instruction]:
        # Before Linux 6.2, Landlock let a file that may be read be emptied by opening it.
        return [
            _argument(flags),
            (_AND, 0, 0, _O_TRUNC | _ACCESS_MODE),
            *_when(_O_TRUNC, [deny]),
            allow,
        ]

    rules = {
        "open": opening(1),
        "openat": opening(2),
        "clone": [_argument(0), (_AND, 0, 0, _CLONE_THREAD), *_when(_CLONE_THREAD, [allow]), deny],
        "clone3": [_return(_ERRNO | errno.ENOSYS)],  # its flags cannot be seen; libc falls back
        "faccessat2": [_return(_ERRNO | errno.ENOSYS)],
        "fcntl": [_argument(1), *(i for cmd in _OWN_DESCRIPTOR for i in _when(cmd, [allow])), deny],
        "ioctl": [_return(_ERRNO | errno.ENOTTY)],
        "prlimit64": [
            _argument(2),
            *_when(0, [_argument(2, high=True), *_when(0, [allow]), deny]),
            deny,
        ],
    }
    calls = [(numbers[column], [allow]) for numbers in _ALLOWED.values()]
    calls += [(_SPECIAL[name][column], rule) for name, rule in rules.items()]
    known = [
        (_LOAD, 0, 0, 0),
        *(i for n, rule in calls if n is not None for i in _when(n, rule)),
        deny,
    ]
    whole = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), _return(_KILL), *known]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in whole)


def _when(value: int, then: list[Instruction]) -> list[Instruction]:
    return [(_IF_EQUAL, 0, len(then), value), *then]


def _argument(number: int, high: bool = False) -> Instruction:
    return _LOAD, 0, 0, 16 + 8 * number + 4 * high


def _return(action: int) -> Instruction:
    return _RETURN, 0, 0, action
