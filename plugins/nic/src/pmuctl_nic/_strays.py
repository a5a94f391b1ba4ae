"""Notices tasks of the target whose traffic is in another network namespace."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from pmuctl import Incomplete, Missing, Target, read_text
from pmuctl_nic._namespace import Namespace
from pmuctl_nic._shared import Shared, share

if TYPE_CHECKING:
    from pmuctl import Run
    from pmuctl_nic._source import Reader, Values

# A short command ends before procfs is checked, so search its arguments, also inside `sh -c`.
_WORD = r"[^\s;&|]+"
_WITH_VALUE = r"-[tSGRw]|--(?:target|map-users?|map-groups?|set[a-z]+|propagation|root|wd)"
_OPTIONS = rf"(?:\s+(?:(?:{_WITH_VALUE})\s+(?!-)|-){_WORD})*?\s+"
_MOVER = (
    rf"(?<![\w.-])(?:(ip){_OPTIONS}(net\w*\s+e\w*)\s"
    rf"|(unshare){_OPTIONS}(--net|-[a-zA-Z]*n)"
    rf"|(nsenter){_OPTIONS}(--net|--all|-[a-zA-Z]*[na]))"
)
_REMEDY = "start pmuctl inside that namespace, or add -a to count this one's whatever the command"
#: The seconds between looks at a command's processes: at first, and at most.
_FIRST_PAUSE, _LAST_PAUSE = 0.02, 0.5


def why_not_the_cgroups(namespace: Namespace) -> Missing | None:
    """A cgroup has a network namespace only if all of its processes are in one."""
    if (cgroup := namespace.host.target_cgroup) is None:
        return None
    if namespace.pid is None:
        return Missing("the cgroup has no process, and so no network namespace")
    for folder, _, _ in os.walk(cgroup):
        pids = filter(str.isdecimal, (read_text(f"{folder}/cgroup.procs") or "").split())
        if any(namespace.has(int(pid)) is False for pid in pids):
            return Missing(
                "the cgroup's processes are in several network namespaces",
                "name a cgroup below it, or a process with -p",
            )
    return None


class Strays:
    """For the PMUs of one namespace."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._argv: list[str] = []

    def note_command(self, run: Run) -> None:
        self._argv = run.argv

    def guard(
        self, target: Target, cleanup: ExitStack, opener: Callable[[], Reader | Missing]
    ) -> Reader | Missing:
        """Opens unless the target is elsewhere. Readings are partial once a part of it has left."""
        namespace, tasks = self._namespace, target.processes + target.threads
        # `-a --per-thread` names every process, ours too.
        is_everything = namespace.pid is None and tasks[1:] and os.getpid() in target.processes
        if not tasks or (is_everything and 1 in tasks):
            return opener()
        is_command = target.command is not None and target.command.pid in tasks
        watch = share(
            (_Watch, namespace.host, namespace.identity, tasks),
            lambda: _Watch(namespace, tasks, self._argv if is_command else None),
            cleanup,
        )
        if isinstance(reader := watch.refusal or opener(), Missing):
            return reader

        def read() -> Values | Missing:
            values, why = reader(), watch.why_partial()
            if why is None or isinstance(values, Missing):
                return values
            return [Incomplete(each, why) if isinstance(each, int) else each for each in values]

        return read


def _moving_words(argv: list[str]) -> str | None:
    line = " ".join(argv)
    if not any(word in line for word in ("ip ", "unshare ", "nsenter ")):
        return None  # which spares compiling the pattern
    found = re.search(_MOVER, line)
    return found and " ".join(filter(None, found.groups()))


def _left_out(cause: str, remedy: str) -> Missing:
    return Missing(f"{cause} another network namespace, whose own counts are not these", remedy)


class _Watch(Shared):
    """`argv` is None unless the tasks are a launched command."""

    def __init__(
        self, namespace: Namespace, tasks: tuple[int, ...], argv: list[str] | None
    ) -> None:
        super().__init__()
        self._namespace, self._tasks = namespace, tasks
        self._remedy = "measure it anew" if argv is None else _REMEDY
        self._why: Missing | None = None
        self.refusal: Missing | None = None
        if outside := [task for task in tasks if namespace.has(task) is False]:
            self.refusal = Missing(
                f"task {outside[0]} is not in the network namespace that is counted",
                "measure the tasks of one namespace at a time",
            )
        elif argv and (words := _moving_words(argv)):
            self._why = _left_out(f"'{words}' puts the command in", _REMEDY)
        elif not all(os.path.exists(f"{namespace.host.proc}/self/task/{task}") for task in tasks):
            ended = threading.Event()
            arguments = ended, argv is not None
            thread = threading.Thread(target=self._follow, args=arguments, daemon=True)
            thread.start()
            self.cleanup.callback(thread.join)
            self.cleanup.callback(ended.set)

    def why_partial(self) -> Missing | None:
        for task in self._tasks:
            self._look_at(task)
        return self._why

    def _look_at(self, task: int) -> None:
        if self._why is None and self._namespace.has(task) is False:
            self._why = _left_out("a task of the target went to", self._remedy)

    def _follow(self, ended: threading.Event, is_command: bool) -> None:
        """Without `-I` there is no reading while the target lives."""
        tree, pause = None, _FIRST_PAUSE
        while self._why is None and not ended.wait(pause):
            pause = min(2 * pause, _LAST_PAUSE)
            if self.why_partial() or not is_command:
                continue
            from pmuctl import ProcessTree  # late, so that a short command skips the import

            with suppress(OSError):
                tree = tree or ProcessTree(self._namespace.host, self._tasks)
                tree.update()
                for pid in tree.members:
                    self._look_at(pid)
