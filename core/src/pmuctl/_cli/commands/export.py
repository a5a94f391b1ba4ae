"""Serve device counters to Prometheus, or write them to a file.

Without -e and -M, every device's supported events are exported: counters as lifetime totals.
What is counted by process, as a GPU's work is, needs --plugin or -e.
"""

from __future__ import annotations

import argparse
import os
import stat
from collections.abc import Iterator
from contextlib import closing
from time import monotonic

from pmuctl._api.errors import OutputError, UsageError
from pmuctl._api.pmu import Pmu
from pmuctl._cli.arguments import duration
from pmuctl._cli.export.address import Address, address
from pmuctl._cli.extras import require_extra
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import replace_file, show
from pmuctl._cli.watching import add_selection, open_watch
from pmuctl._formats.notes import Trouble, no_number
from pmuctl._resolve.catalog import Catalog
from pmuctl._resolve.drive_names import DriveNames, drive_names
from pmuctl._results.devices import Devices
from pmuctl._results.stream import feed
from pmuctl._sources.interrupts import Interrupts
from pmuctl._sources.selection import OnePage, Selection

#: The seconds for which a device that has gone is still exported as down, for alerts to see.
_LINGER = 3600.0
#: The least time over which a lone page measures what is a change.
_SHORTEST_WINDOW = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--listen",
        type=address,
        default=Address(),
        metavar="ADDR:PORT",
        help=f"serve /metrics here ({Address()})",
    )
    where.add_argument(
        "--textfile", metavar="FILE", help="write FILE once, atomically; - is standard output"
    )
    parser.add_argument(
        "--interval",
        type=duration("s"),
        metavar="SECONDS",
        help="with --textfile: write it again so often, until stopped",
    )
    parser.add_argument(
        "--min-interval",
        type=duration("s", zero=True),
        default=1.0,
        metavar="SECONDS",
        help="scrapes within this time of a read get that read's values (1)",
    )


def run(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    if options.interval and options.textfile is None:
        raise UsageError(
            "--interval needs --textfile", "a listener reads on demand; see --min-interval"
        )
    require_extra("export")
    with Interrupts() as interrupts:
        serve = _listen if options.textfile is None else _write
        status = serve(options, catalog, interrupts, messages)
    return 128 + interrupts.received if interrupts.received else status


class _Exporter:
    """Makes pages, and says once why each value that they lack is missing."""

    def __init__(self, options: argparse.Namespace, catalog: Catalog, messages: Messages) -> None:
        is_once = options.textfile is not None and not options.interval
        self.watch = open_watch(options, catalog, OnePage if is_once else Selection)
        self._devices = Devices(catalog.host.clock, _LINGER)
        self._catalog, self._messages = catalog, messages
        self._lacking: object = ()
        self._pmus: list[Pmu] = []
        self._drives: dict[Pmu, DriveNames] = {}

    def close(self) -> None:
        self.watch.close()

    @property
    def has_values(self) -> bool:
        return any(
            line.value is not None and (each.up or not line.caption.passive)
            for each in self._devices.all
            for line in each.lines
        )

    def read(self, interval: float = 0) -> None:
        feed(self.watch.read(interval), [self._devices])

    def page(self, interval: float = 0) -> bytes:
        from pmuctl._formats.prometheus import exposition

        self.read(interval)
        lacking, messages = self._devices.lacking, self._messages
        if lacking and lacking != self._lacking:
            messages.say(f"there is no device to export: {', '.join(map(str, lacking))}")
        self._lacking = lacking
        messages.explain(self._troubles())
        messages.problems(self._catalog.problems)
        devices = self._devices.all
        pmus = [device.pmu for device in devices if device.pmu and not device.gone]
        if pmus != self._pmus:
            self._pmus, self._drives = pmus, drive_names(self._catalog.host, pmus)
        return exposition(devices, self._drives)

    def _troubles(self) -> Iterator[Trouble]:
        for device in self._devices.all:
            for line in device.lines:
                if line.value is None and line.missing:
                    name = line.caption.name
                    yield (
                        name if device.stand_in else f"{device.name}/{name}/",
                        no_number(line.missing),
                    )


def _listen(
    options: argparse.Namespace, catalog: Catalog, interrupts: Interrupts, messages: Messages
) -> int:
    from pmuctl._cli.export.pages import Pages
    from pmuctl._cli.export.server import Server

    with (
        closing(Pages(options.min_interval)) as pages,
        Server(options.listen, pages) as server,
        closing(_Exporter(options, catalog, messages)) as exporter,
    ):
        if exporter.watch.needs_two_reads:
            exporter.read()
        messages.say(f"serving http://{server.address}/metrics")
        with server.serving():
            while not interrupts.received:
                if pages.descriptor in exporter.watch.wait(
                    [interrupts.descriptor, pages.descriptor]
                ):
                    pages.publish(exporter.page())
    return 0


def _write(
    options: argparse.Namespace, catalog: Catalog, interrupts: Interrupts, messages: Messages
) -> int:
    path, interval = options.textfile, options.interval
    if path != "-":
        _check_textfile(path)

    def write() -> None:
        page = exporter.page(interval or 0)
        if path == "-":
            show(page)
        else:
            replace_file(path, page, new_mode=0o644)

    with closing(_Exporter(options, catalog, messages)) as exporter:
        watch = exporter.watch
        if watch.needs_two_reads:
            exporter.read()
            window = min(options.min_interval, interval or options.min_interval)
            if watch.wait([interrupts.descriptor], max(window, _SHORTEST_WINDOW)):
                return 0
        started, failure = monotonic(), ""
        write()
        while interval and not interrupts.received:
            if watch.wait([interrupts.descriptor], interval - (monotonic() - started) % interval):
                break
            try:
                write()
                failure = ""
            except OutputError as error:  # a full disk may be emptied
                if str(error) != failure:
                    messages.say(failure := str(error))
    return 0 if exporter.has_values else 1


def _check_textfile(path: str) -> None:
    """Refuses a place that cannot work, before any device is woken."""
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise UsageError(f"cannot write '{path}': its folder does not exist", "create it first")
    try:
        replaceable = stat.S_ISREG(os.lstat(path).st_mode)
    except OSError:
        replaceable = bool(path)
    if not replaceable:
        raise UsageError(
            f"'{path}' is not a plain file, and would be replaced by one",
            "name a file, or - for standard output",
        )
