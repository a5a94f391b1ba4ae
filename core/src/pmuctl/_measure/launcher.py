"""Makes the process that waits to become a command.

A plugin may supply a tiny program for that; kernel_pe's _launcher.c says why, and how it is told
what to do. Without one it is a fork of this process, whose teardown the command is charged for.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import resource
import signal
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, NoReturn

from pmuctl._api.host import read_text
from pmuctl._api.readings import Missing
from pmuctl._plugins.entries import launcher_point

#: An errno, the pid, and the user and the system time so far in seconds and microseconds.
REPORT = struct.Struct("6l")
#: Python ignores these as it starts, so that how it was given them is not known.
_RESET_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ)
_BIAS = Missing(
    "there is no launcher, so a command is charged 1 to 2 ms of CPU time for its start",
    "install a pmuctl-kernel-pe that was built with a C compiler",
)


class Settings(NamedTuple):
    """How the command is to start, where that differs from this process."""

    ignores_children: bool = False
    open_files: int | None = None
    #: The uid, the gid and the groups.
    user: tuple[int, int, Sequence[int]] | None = None
    #: Pairs of one of our descriptors and the number that it is to have.
    descriptors: Sequence[tuple[int, int]] = ()


class Launch(NamedTuple):
    #: The files that the command's name could mean, in the order of PATH.
    programs: list[bytes]
    arguments: list[bytes]
    environment: dict[bytes, bytes]
    settings: Settings
    prepare: Callable[[], None] | None


@functools.cache
def _launcher() -> str | bytes | None:
    """Its path or, if that cannot be run as it is (from a zip file, say), its contents."""
    from importlib.util import find_spec

    point = launcher_point()
    spec = find_spec(point.module) if point else None
    if point is None or spec is None or spec.origin is None:
        return None
    path = os.path.join(os.path.dirname(spec.origin), point.attr)
    if os.access(path, os.X_OK):
        return path
    try:
        return bytes(spec.loader.get_data(path))  # type: ignore[union-attr]
    except (OSError, AttributeError):
        return None


def launch_bias() -> Missing | None:
    return _BIAS if _launcher() is None else None


@contextlib.contextmanager
def _launcher_path() -> Iterator[str | None]:
    found = _launcher()
    if not isinstance(found, bytes):
        yield found
        return
    import ctypes

    create = getattr(ctypes.CDLL(None), "memfd_create", None)  # not every Python has its own
    if create is None or (descriptor := create(b"pmuctl-launcher", 1)) < 0:  # 1 is MFD_CLOEXEC
        yield None
        return
    try:
        os.write(descriptor, found)
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def start(launch: Launch, held: int, report: int, ours: Sequence[int]) -> int:
    """Returns the pid of a child. It, or a sibling that it leaves, writes a `REPORT` when ready.

    The command begins at a byte on `held`. `ours` are the pipes' other ends.
    """
    with _launcher_path() as path:
        if path is not None and launch.prepare is None:
            with contextlib.suppress(OSError, NotImplementedError):  # it may not run on this CPU
                return _spawn(path, launch, held, report)
        pid = os.fork()
        if pid == 0:
            _in_child(path, launch, held, report, ours)
    return pid


def _spawn(path: str, launch: Launch, held: int, report: int) -> int:
    # Before glibc 2.29, only a copy under another number is kept open across exec.
    with contextlib.ExitStack() as cleanup:
        copies = []
        for descriptor in held, report:
            copies.append(os.dup(descriptor))
            cleanup.callback(os.close, copies[-1])
        pairs = *zip((held, report), copies, strict=True), *launch.settings.descriptors
        moves = [(os.POSIX_SPAWN_DUP2, *pair) for pair in pairs]
        words = _words(launch, *copies, clone=True)
        return os.posix_spawn(path, words, launch.environment, file_actions=moves)


def _words(launch: Launch, held: int, report: int, *, clone: bool) -> list[bytes]:
    settings = launch.settings
    open_files = settings.open_files or resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    user = [0]
    if settings.user is not None:
        uid, gid, groups = settings.user
        user = [len(groups) + 1, uid, gid, *groups]
    numbers = [
        held,
        report,
        clone,
        _ignored(launch),
        open_files % 2**64,
        *user,
        len(launch.programs),
    ]
    return [b"pmuctl-launcher", *(b"%d" % n for n in numbers), *launch.programs, *launch.arguments]


def _ignored(launch: Launch) -> int:
    """The signals that the command is to ignore, as a mask."""
    if listed := (read_text("/proc/self/status") or "").partition("SigIgn:")[2].split()[:1]:
        mask = int(listed[0], 16)
    else:
        mask = sum(
            1 << n - 1 for n in signal.valid_signals() if signal.getsignal(n) == signal.SIG_IGN
        )
    for number in () if launch.prepare else _RESET_SIGNALS:
        mask &= ~(1 << number - 1)
    return mask | launch.settings.ignores_children << signal.SIGCHLD - 1


def _in_child(
    path: str | None, launch: Launch, held: int, report: int, ours: Sequence[int]
) -> NoReturn:
    failure = errno.EINVAL
    try:
        for descriptor in ours:
            os.close(descriptor)
        for pair in launch.settings.descriptors:
            os.dup2(*pair)
        for number in (*_RESET_SIGNALS, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number in _RESET_SIGNALS or callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        if launch.prepare is not None:
            launch.prepare()
            # What it did may hold for this very process, so the launcher makes no new one.
            _become_launcher(path, launch, held, report)
        _apply(launch.settings)
        _report(report, 0)
        if os.read(held, 1):  # nothing comes if the parent gives up or dies
            failure = _exec_any(launch)
    except OSError as error:
        failure = error.errno or failure
    finally:
        try:
            _report(report, failure)
        finally:
            os._exit(126)


def _become_launcher(path: str | None, launch: Launch, held: int, report: int) -> None:
    """Returns if it cannot."""
    if path is None:
        return
    try:
        for descriptor in held, report:
            os.set_inheritable(descriptor, True)
        os.execve(path, _words(launch, held, report, clone=False), launch.environment)
    except OSError:
        for descriptor in held, report:
            os.set_inheritable(descriptor, False)


def _apply(settings: Settings) -> None:
    if settings.ignores_children:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    if settings.open_files is not None:
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (settings.open_files, hard))
    if settings.user is not None:
        uid, gid, groups = settings.user
        os.setgroups(groups)
        os.setgid(gid)
        os.setuid(uid)


def _report(descriptor: int, error: int) -> None:
    user, system = (round(time * 1e6) for time in resource.getrusage(resource.RUSAGE_SELF)[:2])
    os.write(descriptor, REPORT.pack(error, os.getpid(), 0, user, 0, system))


def _exec_any(launch: Launch) -> int:
    """Becomes the first program that runs, as execvp does; else returns the last errno."""
    failure = errno.ENOENT
    for program in launch.programs:
        try:
            try:
                os.execve(program, launch.arguments, launch.environment)
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
                os.execve(b"/bin/sh", [b"sh", program, *launch.arguments[1:]], launch.environment)
        except OSError as error:
            failure = error.errno or failure
    return failure
