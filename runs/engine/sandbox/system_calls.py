"""A seccomp filter, for what namespaces do not confine and the limits could not count."""

import errno
import socket
import struct
from functools import cache

# By the processor's name: the kernel's code for it, and which of the two numbers below applies.
PROCESSORS = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
_UNSHARE, _CLONE, _SOCKET = (272, 97), (56, 220), (41, 198)
_REFUSED = {
    # The server's keyring is inherited.
    "add_key": ((248, 217), errno.ENOSYS),
    "request_key": ((249, 218), errno.ENOSYS),
    "keyctl": ((250, 219), errno.ENOSYS),
    # System V's objects hold memory that belongs to no process.
    "shmget": ((29, 194), errno.ENOSYS),
    "semget": ((64, 190), errno.ENOSYS),
    "msgget": ((68, 186), errno.ENOSYS),
    # It can take a whole disk between two measurements. Programs write zeros instead.
    "fallocate": ((285, 47), errno.EOPNOTSUPP),
    # A filter cannot see what these two are asked to do. Programs fall back on the older calls.
    "clone3": ((435, 435), errno.ENOSYS),
    "io_uring_setup": ((425, 425), errno.ENOSYS),
    # Large parts of the kernel that builds and tests do not need.
    "bpf": ((321, 280), errno.EPERM),
    "perf_event_open": ((298, 241), errno.EPERM),
    "userfaultfd": ((323, 282), errno.EPERM),
}
_NEW_USER_NAMESPACE = 0x10000000  # in one, a command could mount a file system in memory, of any size
_NETLINK = 16
# Other families, such as the one that leads from a virtual machine to its host, ignore network namespaces.
_SOCKET_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, _NETLINK)
_FIRST_X32_CALL = 0x40000000

# The instructions of classic BPF, the places in `struct seccomp_data`, and a filter's answers.
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _PROCESSOR, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000


def _instruction(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


def _when(test: int, value: int, *then: bytes) -> list[bytes]:
    return [_instruction(test, value, skip_if_false=len(then)), *then]


def _fail(error: int) -> bytes:
    return _instruction(_RETURN, _FAIL_WITH | error)


@cache
def seccomp_filter(processor: str) -> bytes:
    code, column = PROCESSORS[processor]
    allow, load_argument = _instruction(_RETURN, _ALLOW), _instruction(_LOAD, _FIRST_ARGUMENT)
    program = [
        _instruction(_LOAD, _PROCESSOR),
        _instruction(_IF_EQUAL, code, skip_if_true=1),
        _fail(errno.ENOSYS),  # a 32-bit program's calls have other numbers
        _instruction(_LOAD, _NUMBER),
        *_when(_IF_AT_LEAST, _FIRST_X32_CALL, _fail(errno.ENOSYS)),
    ]
    for numbers, error in _REFUSED.values():
        program += _when(_IF_EQUAL, numbers[column], _fail(error))
    for numbers in (_UNSHARE, _CLONE):
        no_namespace = _when(_IF_ANY_BIT, _NEW_USER_NAMESPACE, _fail(errno.EPERM))
        program += _when(_IF_EQUAL, numbers[column], load_argument, *no_namespace, allow)
    families = [each for family in _SOCKET_FAMILIES for each in _when(_IF_EQUAL, family, allow)]
    program += _when(_IF_EQUAL, _SOCKET[column], load_argument, *families, _fail(errno.EAFNOSUPPORT))
    return b"".join([*program, allow])
