"""Makes a cgroup for a command that has yet to start, and removes it afterwards."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import sys
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

from pmuctl import Host, Missing, run_as_root
from pmuctl_cgroup import _tree
from pmuctl_cgroup._paths import cgroup_of, is_real_root, lineage, why_no_controller

_DELEGATE = "start pmuctl with 'systemd-run --user --scope -p Delegate=yes'"
_UNDO = (
    "import sys; sys.path[:] = sys.argv[1].split(':'); from pmuctl_cgroup._fresh import undo_named;"
    " undo_named(*sys.argv[2:])"
)


def make_cgroup(
    host: Host, root: Path, pid: int, controllers: Collection[str], cleanup: ExitStack
) -> tuple[Path, dict[str, Missing]] | Missing:
    """Its folder, with the process in it, and why each controller that it lacks is off."""
    if (origin := cgroup_of(host, root, pid)) is None:
        return Missing(f"the command's cgroup is not under {root}", "measure it from the host")
    base = _tree.base_of(origin)
    leaf = base / f"{_tree.PREFIX}{pid}"
    if not os.access(base, os.W_OK, effective_ids=True):
        is_read_only = os.statvfs(base).f_flag & os.ST_RDONLY
        return _why_not(base, OSError(errno.EROFS if is_read_only else errno.EACCES, ""))
    wanted = [name for name in sorted(controllers) if not why_no_controller(root, name)]
    above = [each for each in lineage(root, base) if each != base or is_real_root(base)]
    off = [(each, name) for each in above for name in wanted if not _tree.is_enabled(each, name)]
    _undo_if_killed(leaf, off, cleanup)
    cleanup.callback(_tree.undo, leaf, off)
    try:
        with _tree.locked(base):
            leaf.mkdir(exist_ok=True)
            # Memory stays with the cgroup that it was taken in, so this must precede the exec.
            _tree.write(leaf / "cgroup.procs", str(pid))
            refused = {name: why for name in wanted if (why := _enable(above, base, name))}
    except OSError as error:
        return _why_not(base, error)
    return leaf, refused


def _enable(above: Sequence[Path], base: Path, controller: str) -> Missing | None:
    folder = base
    try:
        for folder in above:
            if not _tree.is_enabled(folder, controller):
                _tree.write(folder / "cgroup.subtree_control", f"+{controller}")
        if not _tree.is_enabled(folder := base, controller):
            _tree.enable_in_base(base, controller)
    except PermissionError:
        return Missing(f"the {controller} controller is not delegated to {base}", run_as_root())
    except OSError as error:
        return Missing(
            f"the {controller} controller could not be switched on in {folder} ({error.strerror})",
            _DELEGATE.replace(" --user", "" if os.geteuid() == 0 else " --user"),
        )
    return None


def _why_not(base: Path, error: OSError) -> Missing:
    if error.errno == errno.EROFS:
        return Missing(
            f"{base} is read-only, so no cgroup can be made for the command",
            "mount it writable, or measure the container from the host, with -G",
        )
    if error.errno in (errno.EACCES, errno.EPERM):
        return Missing(
            f"no cgroup may be made for the command in {base}", f"{_DELEGATE}, or {run_as_root()}"
        )
    if error.errno == errno.EAGAIN:
        return Missing(
            f"{base} may have no more cgroups", "raise cgroup.max.depth and cgroup.max.descendants"
        )
    return Missing(f"no cgroup could be made for the command in {base} ({error.strerror})")


def _undo_if_killed(leaf: Path, enabled: Sequence[tuple[Path, str]], cleanup: ExitStack) -> None:
    """Starts a shell that waits on a pipe from us, and runs `undo_named` if we are killed."""
    steps = [word for folder, name in enabled for word in (str(folder), name)]
    path = ":".join(map(os.path.abspath, sys.path))
    python = [sys.executable, "-I", "-B", "-c", _UNDO, path, str(leaf), *steps]
    theirs, ours = os.pipe()
    cleanup.callback(os.close, ours)
    actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_DUP2, theirs, 0)]
    actions += [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_WRONLY, 0) for number in (1, 2)]
    try:
        # In a group of its own, it is spared the signals that end a run.
        words = ["sh", "-c", 'read -r _; exec "$@"', "pmuctl-undo", *python]
        pid = os.posix_spawn("/bin/sh", words, {}, file_actions=actions, setpgroup=0)
    except OSError:  # without a shell, only an orderly end removes the cgroup
        return
    finally:
        os.close(theirs)
    cleanup.callback(_dismiss, pid)
    with contextlib.suppress(OSError):  # so that it outlives memory.oom.group; only root may
        _tree.write(Path(f"/proc/{pid}/oom_score_adj"), "-1000")


def _dismiss(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def undo_named(leaf: str, *steps: str) -> None:
    _tree.undo(Path(leaf), list(zip(map(Path, steps[::2]), steps[1::2], strict=True)))
