"""A target's clients on one device, and what of its use of the device cannot be seen."""

from __future__ import annotations

import os
import re
from itertools import islice
from time import thread_time_ns

from pmuctl import Missing, ProcessTree, Target, run_as_root
from pmuctl_drm._devices import Gpu
from pmuctl_drm._drivers import NO_STATISTICS
from pmuctl_drm._fdinfo import Client, parse_client
from pmuctl_drm._procfs import KFD, Descriptor, find_descriptors, process_ids
from pmuctl_drm._sight import is_at_work, is_hidden, others_left_out, why_not_all

# A search of the whole system that takes over 2 ms is repeated only after 50 times as long.
_CHEAP_SEARCH_NS = 2_000_000
_SEARCH_PAUSE = 50
_FLAGS = re.compile(r"^flags:\s*([0-7]+)$", re.MULTILINE)

_NO_IDS = Missing("the driver gives its clients no ids, so they cannot be told apart")


class Clients:
    def __init__(self, gpu: Gpu, target: Target) -> None:
        self._gpu, self._command, self._host = gpu, target.command, gpu.host
        self._proc = str(gpu.host.proc)
        self._tasks = tasks = [] if target.cpus else [*target.processes, *target.threads]
        self._tree = ProcessTree(gpu.host, tasks, inherit=target.inherit) if tasks else None
        self._next_search = 0
        self._private: list[int] = []
        #: The descriptors that have given statistics, and those that have yet to.
        self._with_statistics: set[Descriptor] = set()
        self._without_statistics: set[Descriptor] = set()
        self._is_narrowed = self._is_fresh = False
        self.descriptors: list[Descriptor] = []
        self.uses_kfd = False
        #: Why the last reading lacks a client, and why no later one can make up for that.
        self.gap: Missing | None = None
        self.loss: Missing | None = None

    def refusal(self) -> Missing | None:
        """Looks at the target for the first time. The answer is why nothing of it can be seen."""
        self.search()
        # No baseline needs a search of its own, as clients that it would add have only just begun.
        self._is_fresh = self._tree is None
        if self._tasks and set(self._tasks) <= set(self._private):
            return Missing("the descriptors of another user's process are private", run_as_root())
        return None

    def narrowing(self) -> Missing | None:
        why = None if self._tasks else why_not_all(self._host)
        why = why or (others_left_out() if self._private else None)
        self._is_narrowed = why is not None
        return why

    def search(self) -> None:
        host, now, command = self._host, self._host.clock(), self._command
        hidden: list[int] = []
        if self._is_fresh:
            self._is_fresh = False
            return
        if self._tree is not None:
            visited: list[int] = []
            self._tree.update(visited.append)
            found, private = find_descriptors(self._proc, members := self._tree.members)
            hidden = [pid for pid in visited if pid not in members and is_hidden(host, pid)]
        elif now >= self._next_search or (command and command.usage):
            before = thread_time_ns()
            found, private = find_descriptors(self._proc, process_ids(self._proc))
            if (cost := thread_time_ns() - before) > _CHEAP_SEARCH_NS:
                self._next_search = host.clock() + _SEARCH_PAUSE * cost
        else:
            return
        if not self._is_narrowed:
            at_work = (pid for pid in private if is_at_work(host, pid))
            # Of the whole system's, which may be thousands, one is enough.
            self._private = [*hidden, *islice(at_work, None if self._tasks else 1)]
        self.uses_kfd = any(each.node == KFD for each in found)
        skipped = self._gpu.other_nodes
        self.descriptors = [each for each in found if each.node != KFD and each.node not in skipped]

    def read(self) -> list[Client]:
        """Those that the last search found, once for each descriptor. Sets `gap` and `loss`."""
        gpu, clients = self._gpu, []
        reporting, silent = set(), set()
        for descriptor in self.descriptors:
            client = parse_client(text := descriptor.text())
            if client and not gpu.owns(client):
                continue
            if client and client.values:
                clients.append(client)
                reporting.add(descriptor)
            elif (client or self._may_be_ours(descriptor, text)) and descriptor.is_open():
                silent.add(descriptor)
        self.gap = NO_STATISTICS if silent else None
        self.loss = NO_STATISTICS if self._without_statistics - silent - reporting else None
        self._without_statistics = silent - self._with_statistics
        self._with_statistics = reporting | (silent & self._with_statistics)
        if self._private and not self._is_narrowed:
            reason = (
                "a process of the target has come to hide its descriptors, as another user's do"
            )
            self.gap = self.loss = Missing(reason, others_left_out().remedy)
        nameless = [client.values for client in clients if not client.number]
        if any(values != nameless[0] for values in nameless):
            self.gap = self.loss = _NO_IDS
            return [client for client in clients if client.number]
        return clients

    def _may_be_ours(self, descriptor: Descriptor, text: str) -> bool:
        flags = _FLAGS.search(text)
        if flags and int(flags[1], 8) & os.O_PATH:
            return False  # it only names the node, which the driver never opened
        if descriptor.node:
            return descriptor.node not in self._gpu.display_nodes
        # amdgpu named its device so before it had the drm- keys.
        return f"\npdev:\t{self._gpu.pdev}\n" in text
