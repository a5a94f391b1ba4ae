"""Judges assertions on a job: on its total or, where that has no meaning, on each host."""

from __future__ import annotations

from collections.abc import Mapping

from pmuctl._api.readings import Missing
from pmuctl._api.text import some_of
from pmuctl._results.gates import Gates
from pmuctl._results.job_view import OF_ONE_MACHINE
from pmuctl._results.phases import no_phase
from pmuctl._results.view import View

_MOST_LINES = 10


class _Verdicts(Gates):
    """On views by phase, with the whole run's under "". A gauge must hold throughout its range."""

    def __init__(self, views: Mapping[str, View], host: str) -> None:
        super().__init__()
        self._host = host
        #: The assertions that say something of each machine, and whether they name counts too.
        self.by_host: dict[str, bool] = {}
        self._check_drives(views[""].table)
        #: The assertions that a named drive lacks a figure for.
        self.of_drives = {text for text, _ in self._failures}
        for rule in views[""].table.rules:
            if (phase := rule.formula.phase) not in views:
                known = list(filter(None, views))
                self._fail(rule.formula.text, "", f"no data: {no_phase(phase, known)}")
        for phase, view in views.items():
            self._judge_all(phase, view)

    def _fail(self, text: str, where: str, why: str) -> None:
        super()._fail(text, f"{self._host} {where}".strip(), why)

    def _judge_all(self, phase: str, view: View) -> None:
        # A gauge that had a bad reading may have had any value then.
        tick = view.tick._replace(partial={**view.tick.lost, **view.tick.partial})
        view = View(view.table, tick, phase=view.phase)
        for rule in view.table.rules:
            if rule.formula.phase != phase:
                continue
            is_of_gauges = rule.gauges and not (rule.counters or rule.program.addends)
            if is_of_gauges or rule.compute(tick).value is OF_ONE_MACHINE:
                self.by_host[rule.formula.text] = not is_of_gauges
            for gauges in view.readings(rule.gauges):
                self._judge(rule, view, gauges)


class JobGates:
    def __init__(self) -> None:
        self.notes: list[str] = []
        #: By assertion: its failures on the hosts, and on those where a named drive lacks a figure.
        self._of_hosts: dict[str, list[str]] = {}
        self._of_drives: dict[str, list[str]] = {}
        self._empty: list[str] = []

    def add_host(self, name: str, views: Mapping[str, View]) -> None:
        if not views:
            self._empty.append(name)
            return
        verdicts = _Verdicts(views, name)
        for text in _texts(views):
            self._of_hosts.setdefault(text, []).extend(verdicts.failures([text]))
        for text in verdicts.of_drives:
            self._of_drives.setdefault(text, []).extend(verdicts.failures([text]))

    def failures(self, totals: Mapping[str, View], flaw: Missing | None) -> list[str]:
        verdicts, failures = _Verdicts(totals, ""), []
        for text in _texts(totals):
            lines = [*self._of_drives.get(text, ()), *verdicts.failures([text])]
            if text in verdicts.by_host:
                lines = self._of_hosts[text]
                if verdicts.by_host[text]:
                    self.notes.append(
                        f"assertion '{text}' is judged on each host, not on their sum"
                    )
            if flaw and not lines:
                lines = [f"assertion '{text}' failed: the total is partial: {flaw}"]
            elif self._empty and not lines:
                lines = [f"assertion '{text}' failed: no data on {some_of(self._empty)}"]
            failures += lines[:_MOST_LINES]
            if more := len(lines[_MOST_LINES:]):
                failures.append(f"assertion '{text}' failed in {more} more places")
        return failures


def _texts(views: Mapping[str, View]) -> list[str]:
    return list(dict.fromkeys(rule.formula.text for rule in views[""].table.rules))
