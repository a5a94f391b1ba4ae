"""`--for-each-cgroup`: the cgroups that it means, and every event once in each of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import attrs

from pmuctl._api.errors import TargetError
from pmuctl._api.events import ResolvedEvent
from pmuctl._api.host import Host
from pmuctl._measure.cgroups import cgroup_folder, subtree
from pmuctl._measure.layout import Layout
from pmuctl._resolve.events import own_cgroup

#: As in perf, one of these makes each item of the list a pattern. A dot does not.
_SPECIAL = frozenset("{}[]()|*+?^$")


def listed_cgroups(host: Host, text: str) -> list[str]:
    """Their names, each cgroup once. An item that means none is an error."""
    items = text.split(",")
    if not all(items):
        raise TargetError("--for-each-cgroup has an empty name", "write / for the root")
    if _SPECIAL.intersection(text):
        return _matching(cgroup_folder(host, "/", for_perf=True), items)
    names: dict[Path, str] = {}
    for name in items:
        try:
            folder = cgroup_folder(host, name, for_perf=True)
        except TargetError:
            folder = cgroup_folder(host, name)  # where v1 has perf_event, it may be in v2 alone
        # perf shows a path without its first slash. One with its mount point needs it.
        bare = name.lstrip("/")
        names.setdefault(folder, bare if bare and not folder.is_relative_to(name) else name)
    return list(names.values())


def _matching(root: Path, patterns: Sequence[str]) -> list[str]:
    from pmuctl._parse.posix_regex import matching

    # A pattern sees a path without its first slash, so the root's is empty.
    paths = sorted("/".join(folder.relative_to(root).parts) for folder in subtree(root))
    found: set[str] = set()
    for pattern in patterns:
        if not (own := matching(pattern, paths)):
            raise TargetError(
                f"no cgroup under {root} matches '{pattern}'",
                r"write a basic regular expression, as in '^system.slice/\(ssh\|cron\)'",
            )
        found.update(own)
    return [path or "/" for path in paths if path in found]


def open_in_each(
    cgroups: Sequence[str],
    events: Sequence[ResolvedEvent],
    open_all: Callable[[Sequence[ResolvedEvent]], Layout],
) -> Layout:
    """An event gets a row in each cgroup, or just one if its PMU cannot count in a cgroup."""
    copies = [attrs.evolve(event, cgroup=cgroups[0]) for event in events]
    heeding = [index for index, copy in enumerate(copies) if own_cgroup(copy)]
    copies += [attrs.evolve(events[at], cgroup=name) for name in cgroups[1:] for at in heeding]
    layout = open_all(copies)
    event_rows = [list(rows) for rows in layout.event_rows[: len(events)]]
    further = layout.event_rows[len(events) :]
    for index, rows in zip(heeding * len(cgroups[1:]), further, strict=True):
        event_rows[index] += rows
    layout.event_rows = event_rows
    return layout
