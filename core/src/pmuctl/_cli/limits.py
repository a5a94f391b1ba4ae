"""Our limit on open files, which is raised for us and not for the commands that we run."""

from __future__ import annotations

import contextlib
import resource

_GIVEN = resource.getrlimit(resource.RLIMIT_NOFILE)


def raise_descriptor_limit() -> None:
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (_GIVEN[1], _GIVEN[1]))


def restore_descriptor_limit() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, _GIVEN)
