"""Finds a cgroup by its path, its systemd unit or its container's id."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from pmuctl._api.errors import TargetError
from pmuctl._api.host import Host, read_text

# Docker, podman, containerd and CRI-O, under systemd or without it. A monitor's is left out.
_CONTAINER = re.compile(r"(?:(?!.*conmon)[a-z-]+-)?([0-9a-f]{64})(?:\.scope)?")
_SHORT_ID = re.compile(r"[0-9a-f]{4,64}")
_UNIT_SUFFIXES = ("", ".service", ".scope", ".slice")


def cgroup_folder(host: Host, name: str, *, for_perf: bool = False) -> Path:
    """In the v2 hierarchy or, `for_perf`, in any of v1 that has the perf_event controller."""
    roots = [host.cgroup_root(), host._cgroup_mount("perf_event")]
    known = list(filter(None, roots[::-1] if for_perf else roots))
    if not known:
        raise TargetError("no cgroup file system is mounted", "mount cgroup2")
    root = known[0]
    # As `ps` shows it, or with its mount point.
    paths = [name, *(name.removeprefix(f"{each}") for each in known if _is_within(name, each))]
    for path in paths:
        if os.path.isdir(folder := root / path.lstrip("/")):
            return folder
    found = [] if "/" in name else _units(root, name) or _containers(root, name)
    if not found:
        raise TargetError(
            f"there is no cgroup '{name}'",
            f"name a folder under {root}, a systemd unit that runs, or a container's id",
        )
    if found[1:]:
        paths = [str(folder.relative_to(root)) for folder in found[:4]]
        raise TargetError(f"'{name}' means several cgroups", f"name one: {', '.join(paths)}")
    return found[0]


def common_folder(host: Host, names: Sequence[str]) -> Path:
    """That of the innermost cgroup which holds them all."""
    return Path(os.path.commonpath([cgroup_folder(host, name) for name in names]))


def _is_within(name: str, folder: Path) -> bool:
    return f"{name}/".startswith(f"{folder}/")


def subtree(root: Path) -> list[Path]:
    """Parents first."""
    return [Path(folder) for folder, _, _ in os.walk(root)]


def _units(root: Path, name: str) -> list[Path]:
    """The system's own come before those of a user's manager or of a container."""
    # systemd puts `_` before a name that could be taken for a controller's file.
    names = {f"{escape}{name}{suffix}" for escape in ("", "_") for suffix in _UNIT_SUFFIXES}
    by_nesting: dict[int, list[Path]] = {}
    for folder in subtree(root):
        if folder.name in names and folder.name.endswith(_UNIT_SUFFIXES[1:]):
            above = folder.relative_to(root).parts[:-1]
            nesting = sum(not part.endswith(".slice") for part in above)
            by_nesting.setdefault(nesting, []).append(folder)
    return sorted(by_nesting[min(by_nesting)]) if by_nesting else []


def _containers(root: Path, start: str) -> list[Path]:
    found: dict[str, Path] = {}
    for folder in subtree(root) if _SHORT_ID.fullmatch(start) else ():
        if (match := _CONTAINER.fullmatch(folder.name)) and match[1].startswith(start):
            found.setdefault(match[1], folder)
    return sorted(found.values())


def first_process(folder: Path) -> int | None:
    """One that is in the cgroup or below it. Those of another pid namespace are listed as 0."""
    for each, _, _ in os.walk(folder):
        for pid in (read_text(f"{each}/cgroup.procs") or "").split():
            if pid.isdecimal() and int(pid):
                return int(pid)
    return None
