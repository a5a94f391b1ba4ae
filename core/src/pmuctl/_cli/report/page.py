"""Gathers a recording's stream for `report --html`."""

from __future__ import annotations

from pmuctl._cli.output import replace_file
from pmuctl._formats.text import shown_unit
from pmuctl._record.replay import Replay
from pmuctl._record.schema import Header
from pmuctl._results.outages import Outages
from pmuctl._results.series import Charts
from pmuctl._results.stream import Consumer, Summary
from pmuctl._results.verdicts import Verdicts


class Page(Consumer):
    """Feed the stream to its `charts`, `outages` and `gates` too."""

    def __init__(self, path: str, header: Header) -> None:
        self._path, self._header = path, header
        self.charts, self.outages = Charts(header.interval), Outages()
        self.gates = Verdicts(lambda unit: shown_unit(unit, unicode=True))

    def summary(self, summary: Summary) -> None:
        self._summary = summary

    def write(self, replay: Replay, remarks: list[str]) -> None:
        from pmuctl._formats.run_page.document import Report, page

        verdicts, failures = list(self.gates.verdicts()), set(self.gates.failures())
        report = Report(
            self._header,
            self._summary,
            self.charts,
            self.outages,
            verdicts,
            unjudged=replay.unjudged,
            devices=replay.setup.devices,
            notices=[remark for remark in remarks if remark not in failures],
            is_excerpt=replay.covered is not None,
            is_damaged=replay.notice is not None,
        )
        replace_file(self._path, page(report).encode())
