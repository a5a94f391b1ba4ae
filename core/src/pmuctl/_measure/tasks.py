"""The processes, threads and cgroups of a target, as procfs shows them."""

from __future__ import annotations

import os
from pathlib import Path

from pmuctl._api.errors import TargetError
from pmuctl._api.host import Host, read_text
from pmuctl._api.target import Target


def _numbers_in(folder: Path) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(folder) if name.isdecimal())
    except OSError:
        return []


def all_processes(host: Host) -> list[int]:
    return _numbers_in(host.proc)


def threads_of(host: Host, target: Target) -> list[int]:
    """Every thread to open on. Threads that start later are counted through inheritance."""
    threads = list(target.threads)
    for pid in target.processes:
        # procfs may be a made-up tree, or hide other users' processes.
        threads += _numbers_in(host.proc / f"{pid}/task") or [pid]
    return list(dict.fromkeys(threads))


def thread_name(host: Host, thread: int) -> str:
    return f"{read_text(host.proc / f'{thread}/comm') or 'unknown'}-{thread}"


def is_running(task: int, *, whole_process: bool) -> bool:
    """Whether a task of the running kernel has not ended. A zombie has."""
    try:
        os.kill(task, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    proc = Host().proc
    state = (read_text(proc / f"{task}/stat") or "").rpartition(") ")[2][:1]
    # A first thread that has ended stays a zombie while the others run.
    return state not in ("Z", "X") or (
        whole_process and len(_numbers_in(proc / f"{task}/task")) > 1
    )


def check_target(host: Host, target: Target) -> None:
    """Raises `TargetError` for a CPU, process or thread that is not there."""
    for kind, tasks in (("process", target.processes), ("thread", target.threads)):
        for task in tasks:
            if task <= 0 or not is_running(task, whole_process=kind == "process"):
                raise TargetError(f"there is no running {kind} {task}", "look its id up with ps")
    if offline := sorted(set(target.cpus) - set(host.online_cpus() if target.cpus else ())):
        online = read_text(host.sys / "devices/system/cpu/online")
        raise TargetError(f"CPU {offline[0]} is not online", online and f"choose from {online}")


def cgroup_folder(host: Host, name: str) -> Path:
    """A cgroup's folder, in the hierarchy that has the perf_event controller."""
    try:
        lines = (host.proc / "mounts").read_text(errors="surrogateescape").splitlines()
    except OSError:
        lines = []
    mounts = [fields for line in lines if len(fields := line.split()) > 3]
    roots = [m[1] for m in mounts if m[2] == "cgroup" and "perf_event" in m[3].split(",")]
    roots += [m[1] for m in mounts if m[2] == "cgroup2"]
    if not roots:
        raise TargetError("no cgroup file system is mounted", "mount cgroup2")
    folder = Path(roots[0].replace("\\040", " "), name.lstrip("/"))
    if not os.path.isdir(folder):
        raise TargetError(f"there is no cgroup '{name}'", f"name a folder under {roots[0]}")
    return folder
