"""The command to measure: made first, held while counters open, and then let go to exec."""

from __future__ import annotations

import contextlib
import errno
import os
import resource
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn

from pmuctl._api.errors import CommandError
from pmuctl._measure import launcher
from pmuctl._measure.launcher import REPORT, Launch, Settings

if TYPE_CHECKING:
    from resource import struct_rusage

    from typing_extensions import Self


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
        _settings: Settings = Settings(),  # noqa: B008 - a tuple
    ) -> None:
        if isinstance(argv, str):
            raise CommandError("a command is a list of words, not a string", "use shlex.split")
        self.argv = tuple(map(os.fsdecode, argv))
        #: Once it has ended: its exit status, or 128 plus the signal that killed it.
        self.status: int | None = None
        #: Once it has ended: what it and its waited-for children used since exec.
        self.usage: struct_rusage | None = None
        self._detached = False
        self._last_looks: list[Callable[[], object]] = []
        self._before_exec = 0.0, 0.0
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            raise CommandError(
                "SIGCHLD is ignored, so the kernel would discard the command's status and times",
                "set it to SIG_DFL first",
            )
        environment = dict(os.environb if environment is None else environment)
        programs = _find_programs(self.argv[0] if self.argv else "", environment)
        arguments = [os.fsencode(argument) for argument in self.argv]
        self._descriptors: list[int] = []
        try:
            self._hold(Launch(programs, arguments, environment, _settings, prepare))
        except (OSError, ValueError) as error:
            self._close_descriptors()
            cause = error.strerror if isinstance(error, OSError) else error
            raise CommandError(f"cannot start a process: {cause}") from None

    def _hold(self, launch: Launch) -> None:
        with contextlib.ExitStack() as theirs:
            held, self._release = os.pipe()
            theirs.callback(os.close, held)
            self._descriptors.append(self._release)
            self._reports, report = os.pipe()
            theirs.callback(os.close, report)
            self._descriptors.append(self._reports)
            self.pid = launcher.start(launch, held, report, self._descriptors)
        ready = os.read(self._reports, REPORT.size)
        if len(ready) != REPORT.size:
            self._fail(errno.EINTR)
        error, pid, *times = REPORT.unpack(ready)
        self._before_exec = times[0] + times[1] / 1e6, times[2] + times[3] / 1e6
        if pid != self.pid:  # the launcher has left a sibling in its place
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self.pid, 0)
            self.pid = pid
        if error:
            self._fail(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self) -> None:
        """Lets the child exec, and returns once it has."""
        with contextlib.suppress(BrokenPipeError):  # killed while it was held; `wait` tells
            os.write(self._release, b"!")
        if report := os.read(self._reports, REPORT.size):
            self._fail(REPORT.unpack(report)[0])
        self._close_descriptors()

    def _fail(self, number: int) -> NoReturn:
        self.close()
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

    def before_reaping(self, callback: Callable[[], object]) -> None:
        """Has it called once the command has ended, while procfs still shows what it used."""
        self._last_looks.append(callback)

    def _reap(self, flags: int) -> int | None:
        if self.status is None:
            try:
                if self._last_looks:
                    if not os.waitid(os.P_PID, self.pid, flags | os.WEXITED | os.WNOWAIT):
                        return None
                    while self._last_looks:
                        with contextlib.suppress(Exception):  # the plugin's next read reports it
                            self._last_looks.pop()()
                pid, status, usage = os.wait4(self.pid, flags)
            except ChildProcessError:
                self._detached = True  # its number may be another process's by now
                reason = f"something else in this program has waited for '{self.argv[0]}'"
                raise CommandError(reason, "leave its status to pmuctl") from None
            if pid:
                times = (max(usage[i] - self._before_exec[i], 0.0) for i in (0, 1))
                self.usage = resource.struct_rusage((*times, *usage[2:]))
                code = os.waitstatus_to_exitcode(status)
                self.status = code if code >= 0 else 128 - code
        return self.status

    def send_signal(self, number: int) -> None:
        """Does nothing once it has been reaped."""
        if self.status is None and not self._detached:
            # It may have become another user, as sudo does.
            with contextlib.suppress(PermissionError, ProcessLookupError):
                os.kill(self.pid, number)

    def close(self) -> None:
        """Kills the child if it still runs, and reaps it."""
        self._close_descriptors()
        self.send_signal(signal.SIGKILL)
        if not self._detached:
            with contextlib.suppress(CommandError):
                self.wait()

    def detach(self) -> None:
        """Leaves it to run on its own: it gets no more signals from here, nor from `close`."""
        self._detached = True

    def _close_descriptors(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


def _find_programs(name: str, environment: Mapping[bytes, bytes]) -> list[bytes]:
    """The files that `name` could mean, in the order of PATH."""
    program = os.fsencode(name)
    if b"/" in program:
        found = [program] if os.path.lexists(program) else []
    else:
        folders = environment.get(b"PATH", os.fsencode(os.defpath)).split(b":")
        paths = ((folder or b".").rstrip(b"/") + b"/" + program for folder in folders)
        found = [] if b"\0" in program else list(filter(_is_file, paths))
    if not found:
        raise CommandError(f"cannot run '{name}': command not found", status=127)
    return found


def _is_file(path: bytes) -> bool:
    """`access` comes first, since it raises nothing, and so is quicker for what is not there."""
    return os.access(path, os.F_OK, effective_ids=True) and os.path.isfile(path)
