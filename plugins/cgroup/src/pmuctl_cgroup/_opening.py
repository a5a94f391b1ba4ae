"""Chooses the cgroup that stands for a target, and opens the files that its events need."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from pmuctl import Host, Missing, Narrowed, Opened, Reset, Target, run_as_root
from pmuctl_cgroup import _files
from pmuctl_cgroup._events import Source
from pmuctl_cgroup._files import THROTTLING, Reader, Values, open_file, why_unread
from pmuctl_cgroup._paths import cgroup_of, controllers_in, is_real_root, lineage, why_no_controller
from pmuctl_cgroup._peak import open_peak

_ACCOUNTING = {"memory": "MemoryAccounting", "io": "IOAccounting"}
_SOME_CPUS = Missing("a cgroup counts on all CPUs together", "leave out -C", unsupported=True)
_AT_ROOT = Missing("the root cgroup keeps no such count", "name one below it", unsupported=True)
_NO_PRESSURE = Missing(
    "the kernel keeps no pressure here",
    "boot with psi=1, and leave a cgroup's cgroup.pressure at 1",
    unsupported=True,
)


def open_machine(host: Host, sources: Sequence[Source], cleanup: ExitStack) -> Opened:
    def open_one(file: str) -> Reader:
        path = host.proc / "pressure" / file.removesuffix(".pressure")
        return _files.pressure(open_file(path, cleanup))

    return _open_all(sources, open_one, lambda file: _NO_PRESSURE, {})


def open_target(
    host: Host, sources: Sequence[Source], target: Target, cleanup: ExitStack
) -> Opened | Missing:
    root = host.cgroup_root()
    assert root is not None
    sources = [("throttling" if key in THROTTLING else file, key) for file, key in sources]
    tasks, command = [*target.processes, *target.threads], target.command
    if target.cgroup is not None:
        if target.cpus and set(target.cpus) < set(host.online_cpus()):
            return _SOME_CPUS
        return _Cgroup(host, root, target.cgroup, cleanup, None).open(sources)
    if command is None or tasks not in ([], [command.pid]):
        return _why_no_cgroup(host, root, tasks)
    from pmuctl_cgroup._fresh import make_cgroup

    wanted = {name for file, _ in sources if (name := _controller_of(file))}
    made = make_cgroup(host, root, command.pid, wanted, cleanup)
    if isinstance(made, Missing):
        return made
    return _Cgroup(host, root, made[0], cleanup, made[1]).open(sources)


def _controller_of(file: str) -> str | None:
    name, _, rest = file.partition(".")
    return name if name in _ACCOUNTING and rest != "pressure" else None


def _why_no_cgroup(host: Host, root: Path, tasks: Sequence[int]) -> Missing:
    if not tasks:
        return Missing("no cgroup is measured", "give a command, or -G", unsupported=True)
    folder = cgroup_of(host, root, tasks[0])
    name = f" /{folder.relative_to(root)}" if folder and folder != root else ""
    return Missing(
        "a running process has no cgroup of its own",
        f"measure all of the cgroup that it is in, with 'pmuctl stat -G{name}'",
        unsupported=True,
    )


class _Cgroup:
    """`refused` is None unless we made it. Then it says why each controller is off, if any is."""

    def __init__(
        self,
        host: Host,
        root: Path,
        folder: Path,
        cleanup: ExitStack,
        refused: Mapping[str, Missing] | None,
    ) -> None:
        self._host, self._root, self._folder = host, root, folder
        self._cleanup, self._refused = cleanup, refused
        self._narrowed: dict[str, Narrowed | None] = {}

    def open(self, sources: Sequence[Source]) -> Opened:
        return _open_all(sources, self._reader, self._why_lacking, self._narrowed)

    def _reader(self, file: str) -> Reader | Missing:
        folder, cleanup = self._folder, self._cleanup
        if file == "throttling":
            if why := why_no_controller(self._root, "cpu") or (is_real_root(folder) and _AT_ROOT):
                return why
            levels = (each for each in lineage(self._root, folder) if not is_real_root(each))
            return _files.throttling([open_file(each / "cpu.stat", cleanup) for each in levels])
        if file == "memory.peak":
            is_fresh = self._refused is not None
            reader, self._narrowed[file] = open_peak(folder, cleanup, is_fresh=is_fresh)
            return reader
        descriptor = open_file(folder / file, cleanup)
        if file == "io.stat":
            return _files.DiskTotals(self._host, descriptor).read
        return (_files.pressure if file.endswith(".pressure") else _files.keyed)(descriptor)

    def _why_lacking(self, file: str) -> Missing:
        if not os.path.isdir(self._folder):
            return Missing("the cgroup was removed")
        if file.endswith(".pressure"):
            return _NO_PRESSURE
        controller = _controller_of(file)
        if why := controller and why_no_controller(self._root, controller):
            return why
        if is_real_root(self._folder):
            return _AT_ROOT
        has = controllers_in(self._folder / "cgroup.controllers")
        if controller is None or controller in has:
            return Missing(f"this kernel's cgroups have no {file}", unsupported=True)
        if self._refused and controller in self._refused:
            return self._refused[controller]
        unit = self._folder.name
        return Missing(
            f"the {controller} controller is off for this cgroup",
            f"switch it on: sudo systemctl set-property {unit} {_ACCOUNTING[controller]}=yes"
            if unit.endswith((".service", ".scope", ".slice"))
            else f"write +{controller} to the cgroup.subtree_control of each cgroup above it",
        )


def _open_all(
    sources: Sequence[Source],
    reader_of: Callable[[str], Reader | Missing],
    why_lacking: Callable[[str], Missing],
    narrowed: Mapping[str, Narrowed | None],
) -> Opened:
    readers: dict[str, Reader] = {}
    failed: dict[str, Missing] = {}
    for file in dict.fromkeys(file for file, _ in sources):
        try:
            if isinstance(reader := reader_of(file), Missing):
                failed[file] = reader
                continue
            if file.endswith(".pressure"):
                reader()  # if that is switched off, it shows only now
            readers[file] = reader
        except PermissionError:
            failed[file] = Missing(f"{file} may not be read", run_as_root())
        except (OSError, ValueError) as error:
            is_lacking = getattr(error, "errno", None) in (errno.ENOENT, errno.EOPNOTSUPP)
            failed[file] = why_lacking(file) if is_lacking else why_unread(file, error)
    opened = [source for source in sources if source[0] in readers]

    def read() -> list[int | Reset | Missing]:
        files = {file: _attempt(file, reader) for file, reader in readers.items()}
        return [_value(files[file], file, key) for file, key in opened]

    return Opened(read, [failed.get(file) or narrowed.get(file) for file, _ in sources])


def _attempt(file: str, reader: Reader) -> Values | Missing:
    try:
        return reader()
    except (OSError, ValueError) as error:
        return why_unread(file, error)


def _value(values: Values | Missing, file: str, key: str) -> int | Reset | Missing:
    if isinstance(values, Missing):
        return values
    if key in values:
        return values[key]
    return Missing(f"this kernel's {file} has no {key or 'number'}", unsupported=True)
