"""The command to measure: forked first, held while counters open, and then let go to exec."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn

from pmuctl._api.errors import CommandError

if TYPE_CHECKING:
    from resource import struct_rusage

    from typing_extensions import Self

_READY = struct.Struct("dd")  # the child's user and system seconds before exec
_FAILED = struct.Struct("i")  # its errno


def original_environment() -> dict[bytes, bytes]:
    """This process's environment as it was given: Python adds LC_CTYPE to `os.environ`."""
    try:
        with open("/proc/self/environ", "rb") as file:
            pairs = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    environment: dict[bytes, bytes] = {}
    for name, equals, value in pairs:
        if name and equals:
            environment.setdefault(name, value)
    return environment


class Command:
    """A child that waits, just before exec, for `start`. Close it, or use `with`.

    It gets this process's inheritable descriptors, and default SIGPIPE and SIGXFSZ. `environment`
    defaults to `os.environ`. `prepare` runs in the child. Raises `CommandError`.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        environment: Mapping[bytes, bytes] | None = None,
        prepare: Callable[[], None] | None = None,
    ) -> None:
        import resource

        if isinstance(argv, str):
            raise CommandError("a command is a list of words, not a string", "use shlex.split")
        self.argv = tuple(map(os.fsdecode, argv))
        #: Once it has ended: its exit status, or 128 plus the signal that killed it.
        self.status: int | None = None
        #: Once it has ended: what it and its waited-for children used since exec.
        self.usage: struct_rusage | None = None
        self._resource = resource
        environment = dict(os.environb if environment is None else environment)
        programs = _find_programs(self.argv[0] if self.argv else "", environment)

        held, self._release = os.pipe()
        self._reports, report = os.pipe()
        self._descriptors = [self._release, self._reports]
        try:
            self.pid = os.fork()
            if self.pid == 0:
                self._child(programs, environment, prepare, held, report)
        except OSError as error:
            self._close_descriptors()
            raise CommandError(f"cannot start a process: {error.strerror}") from None
        finally:
            os.close(held)
            os.close(report)
        ready = os.read(self._reports, _READY.size)
        self._before_exec = _READY.unpack(ready) if len(ready) == _READY.size else (0.0, 0.0)
        if len(ready) != _READY.size:
            self._fail(ready)

    def _child(
        self,
        programs: list[bytes],
        environment: dict[bytes, bytes],
        prepare: Callable[[], None] | None,
        held: int,
        report: int,
    ) -> NoReturn:
        failure = errno.EINVAL
        try:
            self._close_descriptors()
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                _set_default(number)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if callable(signal.getsignal(number)):
                    _set_default(number)
            if prepare is not None:
                prepare()
            arguments = [os.fsencode(argument) for argument in self.argv]
            os.write(report, _READY.pack(*self._resource.getrusage(self._resource.RUSAGE_SELF)[:2]))
            if os.read(held, 1):  # nothing comes if the parent gives up or dies
                failure = _exec_any(programs, arguments, environment)
        except OSError as error:
            failure = error.errno or failure
        finally:
            try:
                os.write(report, _FAILED.pack(failure))
            finally:
                os._exit(126)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self) -> None:
        """Lets the child exec, and returns once it has."""
        with contextlib.suppress(BrokenPipeError):  # killed while it was held; `wait` tells
            os.write(self._release, b"!")
        if report := os.read(self._reports, _FAILED.size):
            self._fail(report)
        self._close_descriptors()

    def _fail(self, report: bytes) -> NoReturn:
        self.close()
        number = _FAILED.unpack(report)[0] if len(report) == _FAILED.size else errno.EINTR
        cause = "its interpreter was not found" if number == errno.ENOENT else os.strerror(number)
        raise CommandError(
            f"cannot run '{self.argv[0]}': {cause}", status=127 if number == errno.ENOENT else 126
        )

    def poll(self) -> int | None:
        """Its status, or None while it runs."""
        return self._reap(os.WNOHANG)

    def wait(self) -> int:
        """Waits for it to end, and returns its status."""
        status = self._reap(0)
        assert status is not None
        return status

    def _reap(self, flags: int) -> int | None:
        if self.status is None:
            pid, status, usage = os.wait4(self.pid, flags)
            if pid:
                times = (max(usage[i] - self._before_exec[i], 0.0) for i in (0, 1))
                self.usage = self._resource.struct_rusage((*times, *usage[2:]))
                code = os.waitstatus_to_exitcode(status)
                self.status = code if code >= 0 else 128 - code
        return self.status

    def send_signal(self, number: int) -> None:
        if self.status is None:
            with contextlib.suppress(PermissionError):  # it became another user, as sudo does
                os.kill(self.pid, number)

    def close(self) -> None:
        """Kills the child if it still runs, and reaps it."""
        self._close_descriptors()
        self.send_signal(signal.SIGKILL)
        self.wait()

    def _close_descriptors(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


def _set_default(number: int) -> None:
    signal.signal(number, signal.SIG_DFL)


def _find_programs(name: str, environment: Mapping[bytes, bytes]) -> list[bytes]:
    """The files that `name` could mean, in the order of PATH."""
    program = os.fsencode(name)
    if b"/" in program:
        found = [program] if os.path.lexists(program) else []
    else:
        folders = environment.get(b"PATH", os.fsencode(os.defpath)).split(b":")
        paths = (os.path.join(folder or b".", program) for folder in folders)
        found = [path for path in paths if os.path.isfile(path)]
    if not found:
        raise CommandError(f"cannot run '{name}': command not found", status=127)
    return found


def _exec_any(
    programs: list[bytes], arguments: list[bytes], environment: dict[bytes, bytes]
) -> int:
    """Becomes the first program that runs, as execvp does; else returns the last errno."""
    failure = errno.ENOENT
    for program in programs:
        try:
            try:
                os.execve(program, arguments, environment)
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
                os.execve(b"/bin/sh", [b"sh", program, *arguments[1:]], environment)
        except OSError as error:
            failure = error.errno or failure
    return failure
