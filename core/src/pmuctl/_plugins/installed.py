"""The entry points of the installed distributions.

Importing importlib-metadata would be a quarter of our start-up. So plain folders on `sys.path` are
read here. It is used only for zip files, other finders, and the distributions' own metadata.
"""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

_FILE = "entry_points.txt"
#: The finders that look in `sys.path` and nowhere else.
_OF_THE_PATH = ("PathFinder", "MetadataPathFinder")


class Distribution:
    def __init__(self, found: Any) -> None:
        """`found` is the path of its metadata, or importlib-metadata's object."""
        self._found = found

    @cached_property
    def _metadata(self) -> Any:
        from importlib_metadata import Distribution

        found = self._found
        return (Distribution.at(found) if isinstance(found, str) else found).metadata

    def field(self, key: str) -> str:
        try:
            return str(self._metadata[key]) if self._metadata else "unknown"
        except Exception:  # a damaged installation must still be reportable
            return "unknown"


class EntryPoint:
    def __init__(self, dist: Distribution, group: str, name: str, value: str) -> None:
        self.dist, self.group, self.name, self.value = dist, group, name, value
        self.module, _, self.attr = map(str.strip, value.partition("[")[0].partition(":"))

    def load(self) -> Any:
        module = importlib.import_module(self.module)
        return reduce(getattr, filter(None, self.attr.split(".")), module)


def entry_points(*groups: str) -> list[EntryPoint]:
    """Those of `groups`. A distribution with damaged metadata has none."""
    # sys.path names a zip file of the standard library that seldom exists.
    path = [entry or "." for entry in sys.path if os.path.exists(entry or ".")]
    is_plain = all(os.path.isdir(entry) and not entry.endswith(".egg") for entry in path) and all(
        getattr(finder, "__name__", type(finder).__name__) in _OF_THE_PATH
        for finder in sys.meta_path
        if hasattr(finder, "find_distributions")
    )
    found: dict[str, list[EntryPoint]] = {}
    for name, text, distribution in _in_folders(path) if is_plain else _anywhere(path):
        if "[pmuctl." in text:  # the first on sys.path hides its namesakes
            name = re.sub(r"[-_.]+", "_", name).lower()
            found.setdefault(name, _parse(text, Distribution(distribution), groups))
    return [point for points in found.values() for point in points]


def _in_folders(path: list[str]) -> Iterator[tuple[str, str, object]]:
    for folder in path:
        try:
            children = sorted(os.listdir(folder))
        except OSError:
            continue
        for child in children:
            if child.lower().endswith((".dist-info", ".egg-info")):
                try:
                    with open(f"{folder}/{child}/{_FILE}", "rb") as file:
                        text = file.read().decode()
                except (OSError, ValueError):
                    continue
                yield child.rpartition(".")[0].partition("-")[0], text, f"{folder}/{child}"


def _anywhere(path: list[str]) -> Iterator[tuple[str, str, object]]:
    from importlib_metadata import distributions

    for distribution in distributions(path=path):
        try:
            if "[pmuctl." in (text := distribution.read_text(_FILE) or ""):
                yield distribution.name or "", text, distribution
        except Exception:
            continue


def _parse(text: str, distribution: Distribution, groups: tuple[str, ...]) -> list[EntryPoint]:
    points, group = [], None
    for line in map(str.strip, text.splitlines()):
        if line.startswith("[") and line.endswith("]"):
            group = line.strip("[]")
        elif line and not line.startswith("#") and group is not None:
            name, equals, value = line.partition("=")
            if not equals:
                return []
            if group in groups:
                points.append(EntryPoint(distribution, group, name.strip(), value.strip()))
    return points
