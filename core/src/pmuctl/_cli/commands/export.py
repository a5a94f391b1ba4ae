"""Serve device counters to Prometheus, or write them to a file.

Without -e and -M, every device's supported events are exported: counters as lifetime totals.
What is counted by process, as a GPU's work is, needs --plugin or -e.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import closing
from time import monotonic

from pmuctl._cli.arguments import UsageError, duration
from pmuctl._cli.export.address import Address, address
from pmuctl._cli.extras import require_extra
from pmuctl._cli.output import OutputError, say, show
from pmuctl._cli.signals import Interrupts
from pmuctl._cli.watching import add_selection, open_watch
from pmuctl._formats.notes import Notes, Trouble
from pmuctl._live.readings import Snapshot
from pmuctl._live.selection import Selection
from pmuctl._resolve.catalog import Catalog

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


def run(options: argparse.Namespace, catalog: Catalog) -> int:
    if options.interval and options.textfile is None:
        raise UsageError(
            "--interval needs --textfile", "a listener reads on demand; see --min-interval"
        )
    require_extra("export")
    with Interrupts() as interrupts:
        serve = _listen if options.textfile is None else _write
        status = serve(options, catalog, interrupts)
    return 128 + interrupts.received if interrupts.received else status


class _Exporter:
    """Makes pages, and says once why each value that they lack is missing."""

    def __init__(self, options: argparse.Namespace, catalog: Catalog) -> None:
        self.watch = open_watch(options, catalog, Selection, linger=_LINGER)
        self.has_values = False
        self._options, self._catalog = options, catalog
        self._notes = Notes()
        self._lacking: object = ()

    def close(self) -> None:
        self.watch.close()

    def page(self, interval: float = 0) -> bytes:
        from pmuctl._cli.export.exposition import exposition

        snapshot = self.watch.read(interval)
        self.has_values = snapshot.has_values
        self._report(snapshot)
        return exposition(snapshot)

    def _report(self, snapshot: Snapshot) -> None:
        if snapshot.lacking and snapshot.lacking != self._lacking:
            say(f"there is no device to export: {', '.join(map(str, snapshot.lacking))}")
        self._lacking = snapshot.lacking
        troubles = list(_troubles(snapshot))
        for line in self._notes.news(troubles):
            say(line)
        given = self._options.reasons_given
        for problem in self._catalog.problems:
            if problem.reason not in given:
                given.add(problem.reason)
                if all(problem.reason != why.reason for _, _, why in troubles):
                    say(str(problem))


def _troubles(snapshot: Snapshot) -> Iterator[Trouble]:
    for device in snapshot.devices:
        for reading in device.readings:
            if reading.value is None and reading.missing:
                name = reading.name if device.stand_in else f"{device.name}/{reading.name}/"
                yield name, "", reading.missing


def _listen(options: argparse.Namespace, catalog: Catalog, interrupts: Interrupts) -> int:
    from pmuctl._cli.export.pages import Pages
    from pmuctl._cli.export.server import Server

    with (
        closing(Pages(options.min_interval)) as pages,
        Server(options.listen, pages) as server,
        closing(_Exporter(options, catalog)) as exporter,
    ):
        if exporter.watch.needs_two_reads:
            exporter.watch.read()
        say(f"serving http://{server.address}/metrics")
        with server.serving():
            while not interrupts.received:
                if pages.descriptor in exporter.watch.wait(
                    [interrupts.descriptor, pages.descriptor]
                ):
                    pages.publish(exporter.page())
    return 0


def _write(options: argparse.Namespace, catalog: Catalog, interrupts: Interrupts) -> int:
    from pmuctl._cli.export.textfile import check_textfile, replace_textfile

    path, interval = options.textfile, options.interval
    if path != "-":
        check_textfile(path)

    def write() -> None:
        page = exporter.page(interval or 0)
        if path == "-":
            show(page.decode())
        else:
            replace_textfile(path, page)

    with closing(_Exporter(options, catalog)) as exporter:
        watch = exporter.watch
        if watch.needs_two_reads:
            watch.read()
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
                    say(failure := str(error))
    return 0 if exporter.has_values else 1
