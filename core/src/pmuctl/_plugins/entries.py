"""What is known of a plugin before it is imported."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from fnmatch import fnmatchcase

from pmuctl._api.errors import PluginError
from pmuctl._plugins.installed import Distribution, EntryPoint, entry_points

PLUGINS = "pmuctl.plugins"
COMMANDS = "pmuctl.commands"
#: The entry points' names in these groups are globs, and their values equal the plugin's own.
BARE_NAMES = "pmuctl.names"
PMU_NAMES = "pmuctl.pmus"

#: Private: a package, and the file in it that holds commands before their exec.
_LAUNCHER = "pmuctl._launcher"

_WILDCARD = re.compile(r"[*?\[]")


def is_glob(text: str) -> bool:
    return _WILDCARD.search(text) is not None


def _could_match(glob: str, name: str) -> bool:
    """Whether `name`, which may itself be a glob, could mean something that `glob` covers."""
    ours, theirs = _WILDCARD.split(glob)[0], _WILDCARD.split(name)[0]
    if not is_glob(name):  # the prefix spares most globs their compilation
        return name.startswith(ours) and fnmatchcase(name, glob)
    return ours.startswith(theirs) or (is_glob(glob) and theirs.startswith(ours))


class Entry:
    """A plugin's name, origin and declarations, and the way to import it.

    `source` is its distribution, or words for where it comes from.
    """

    def __init__(
        self, name: str, load: Callable[[], object], source: Distribution | str = "this program"
    ) -> None:
        self.name = name
        self.load = load
        self.bare_names: list[str] = []
        self.pmu_names: list[str] = []
        #: Those that the caller gave, by key.
        self.settings: dict[str, str] = {}
        self._source = source

    @property
    def distribution(self) -> str:
        return self._source if isinstance(self._source, str) else self._source.field("Name")

    @property
    def version(self) -> str:
        return "" if isinstance(self._source, str) else self._source.field("Version")

    def declares_name(self, name: str) -> bool:
        return any(_could_match(glob.lower(), name.lower()) for glob in self.bare_names)

    def may_know_name(self, name: str) -> bool:
        return not self.bare_names or self.declares_name(name)

    def prefixes_pmu(self, name: str) -> bool:
        return _could_match(
            f"{self.name.lower().replace('-', '_')}*", name.lower().replace("-", "_")
        )

    def declares_pmu(self, name: str) -> bool:
        return any(_could_match(glob, name) for glob in self.pmu_names)


_launchers: list[EntryPoint] | None = None


def launcher_point() -> EntryPoint | None:
    """Reuses the last scan of the entry points, as another would cost milliseconds."""
    found = entry_points(_LAUNCHER) if _launchers is None else _launchers
    return found[0] if found else None


def installed_entries() -> list[Entry]:
    global _launchers
    points = entry_points(PLUGINS, BARE_NAMES, PMU_NAMES, _LAUNCHER)
    _launchers = [point for point in points if point.group == _LAUNCHER]
    entries = []
    by_object = {}
    for point in points:
        if point.group == PLUGINS:
            entries.append(Entry(point.name, point.load, point.dist))
            by_object[id(point.dist), point.value] = entries[-1]
    for point in points:
        if point.group in (BARE_NAMES, PMU_NAMES) and (
            entry := by_object.get((id(point.dist), point.value))
        ):
            (entry.bare_names if point.group == BARE_NAMES else entry.pmu_names).append(point.name)
    return entries


def file_entry(path: str | os.PathLike[str]) -> Entry:
    """A plugin in a single file, named for the file or package less any `pmuctl_` prefix."""
    location = os.fspath(path)
    if not os.path.isfile(location):
        raise PluginError(f"the plugin file '{location}' does not exist or is not a file")
    name = os.path.splitext(os.path.basename(location))[0]
    if name == "__init__":
        name = os.path.basename(os.path.dirname(os.path.abspath(location)))
    name = name.removeprefix("pmuctl_")

    def load() -> object:
        import types

        module = types.ModuleType(f"_pmuctl_file_{name}")
        module.__file__ = location
        sys.modules[module.__name__] = module  # dataclasses look their module up
        with open(location, "rb") as source:
            exec(compile(source.read(), location, "exec", dont_inherit=True), vars(module))
        return module

    return Entry(name, load, location)
