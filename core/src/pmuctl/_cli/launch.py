"""Starts commands as they would run without pmuctl."""

from __future__ import annotations

import os
import signal
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pmuctl._api.root import run_as_root
from pmuctl._cli.arguments import UsageError
from pmuctl._cli.limits import restore_descriptor_limit
from pmuctl._measure.command import Command, original_environment

if TYPE_CHECKING:
    from pwd import struct_passwd

    from typing_extensions import Self


class Launcher:
    """Starts commands for a subcommand, with the environment and limits that pmuctl was given.

    Use it in a `with`, in the main thread. With `user`, measured commands run as that user.
    """

    def __init__(self, user: str | None = None) -> None:
        self._user = _find_user(user) if user else None
        self._environment = original_environment()

    def __enter__(self) -> Self:
        # With SIGCHLD ignored, the kernel would reap the command and keep its status.
        self._on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        return self

    def __exit__(self, *exception: object) -> None:
        signal.signal(signal.SIGCHLD, self._on_child)

    def _restore(self) -> None:
        restore_descriptor_limit()
        signal.signal(signal.SIGCHLD, self._on_child)

    def hold(self, argv: Sequence[str]) -> Command:
        """The command to measure, forked and waiting."""
        user = self._user
        if user is None:
            return Command(argv, environment=self._environment, prepare=self._restore)
        groups = os.getgrouplist(user.pw_name, user.pw_gid)

        def become_user() -> None:
            self._restore()
            if os.geteuid() == 0:
                os.setgroups(groups)
                os.setgid(user.pw_gid)
                os.setuid(user.pw_uid)

        theirs = {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
        environment = self._environment | {k.encode(): os.fsencode(v) for k, v in theirs.items()}
        return Command(argv, environment=environment, prepare=become_user)

    def hold_shell(self, script: str) -> Command:
        """A `--pre` or `--post` command. It keeps our privileges, as dropping caches needs."""
        argv = ["/bin/sh", "-c", script]
        return Command(argv, environment=self._environment, prepare=self._restore)


def _find_user(name: str) -> struct_passwd:
    import pwd

    try:
        try:
            user = pwd.getpwnam(name)
        except KeyError:
            user = pwd.getpwuid(int(name))
    except (KeyError, ValueError, OverflowError):
        raise UsageError(f"--run-as: there is no user '{name}'") from None
    if os.geteuid() not in (0, user.pw_uid):
        raise UsageError("--run-as needs root", run_as_root())
    return user
