"""Starts commands as they would run without pmuctl."""

from __future__ import annotations

import os
import signal
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pmuctl._api.errors import UsageError
from pmuctl._api.root import run_as_root
from pmuctl._measure.command import Command, original_environment
from pmuctl._measure.launcher import Settings
from pmuctl._sources.descriptor_limit import ORIGINAL_LIMIT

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
        self._settings = Settings(self._on_child == signal.SIG_IGN, ORIGINAL_LIMIT)
        return self

    def __exit__(self, *exception: object) -> None:
        signal.signal(signal.SIGCHLD, self._on_child)

    def hold(self, argv: Sequence[str]) -> Command:
        """The command to measure, waiting for its `start`."""
        return self._hold(argv, {}, {})

    @property
    def _other_user(self) -> tuple[int, int] | None:
        return (self._user.pw_uid, self._user.pw_gid) if self._user and not os.geteuid() else None

    def _hold(
        self, argv: Sequence[str], variables: Mapping[str, str], descriptors: Mapping[int, int]
    ) -> Command:
        added = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
        user, environment = self._user, self._environment | added
        moves = [(ours, theirs) for theirs, ours in descriptors.items()]
        settings = self._settings._replace(descriptors=moves)
        if user is not None:
            theirs = {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
            environment = environment | {k.encode(): os.fsencode(v) for k, v in theirs.items()}
            if os.geteuid() == 0:
                groups = os.getgrouplist(user.pw_name, user.pw_gid)
                settings = settings._replace(user=(user.pw_uid, user.pw_gid, groups))
        return Command(argv, environment=environment, _settings=settings)

    def hold_shell(self, script: str) -> Command:
        """A `--pre` or `--post` command. It keeps our privileges, as dropping caches needs."""
        argv = ["/bin/sh", "-c", script]
        return Command(argv, environment=self._environment, _settings=self._settings)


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
