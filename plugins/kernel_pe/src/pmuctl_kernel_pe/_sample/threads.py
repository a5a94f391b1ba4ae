"""Looks up what no record gives: the names of existing threads, and whether they still run."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

from pmuctl import Ending, Host, Target, list_folder, read_text, threads_of


def all_processes(host: Host) -> list[int]:
    return [int(name) for name in list_folder(host.proc) if name.isdecimal()]


def thread_namer(host: Host, target: Target) -> Callable[[int], str]:
    """Names the threads that no record names. It looks now, as they may end before it is asked."""

    def look_up(tid: int) -> str:
        return read_text(f"{host.proc}/{tid}/comm") or "unknown"

    whole = Target(processes=all_processes(host)) if target.cpus else target
    names = {0: "swapper"} | {tid: look_up(tid) for tid in threads_of(host, whole)}
    return lambda tid: names.get(tid) or look_up(tid)


def exists(thread: int) -> bool:
    with closing(Ending(Target(threads=[thread]))) as ending:
        return not ending.has_come()
