"""The page of a recording: what was run, how it went, its charts and its table."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pmuctl._api.text import some_of
from pmuctl._formats import page as html
from pmuctl._formats.page import Content, tag
from pmuctl._formats.run_page import charts, headline, totals, verdict, warnings
from pmuctl._formats.run_page.amounts import amount
from pmuctl._formats.run_page.names import Owners
from pmuctl._record.schema import Device, Header
from pmuctl._results.outages import Outages
from pmuctl._results.series import Charts
from pmuctl._results.stream import Summary
from pmuctl._results.verdicts import Verdict

_LONGEST_TITLE = 200
_MOST_NAMED = 16
#: Any more share a notice.
_MOST_WARNINGS = 3


class Report(NamedTuple):
    header: Header
    summary: Summary
    charts: Charts
    outages: Outages
    verdicts: Sequence[Verdict]
    #: The recorded rules that were not judged.
    unjudged: Sequence[str]
    devices: Sequence[Device]
    notices: Sequence[str]
    is_excerpt: bool
    #: Whether something is amiss with the recording, as a notice says.
    is_damaged: bool


def page(report: Report) -> str:
    header, summary = report.header, report.summary
    series, total = list(report.charts.series()), summary.total
    owners = Owners([*total.table.rows, *(each.quantity.row for each in series)])
    command = shlex.join(header.command) or header.title.replace("'", "") or "A recording"
    title = command[:_LONGEST_TITLE] + "…" * bool(command[_LONGEST_TITLE:])
    notices = [*report.notices, *([summary.omission()] if summary.left_out else [])]
    unanswered = warnings.unanswered(report.outages, owners, is_repeated=header.repeat > 1)
    alerts = [*_alerts(unanswered), *_alerts(warnings.raised(total, owners))]
    whole = total.phase or ("This part" if report.is_excerpt else "Whole run")
    whole += f", mean of {len(summary.runs)}" * (len(summary.runs) > 1)
    if has_charts := report.charts.ticks > 1 or bool(header.interval):
        over_time = charts.section(report.charts, series, owners)
    else:
        over_time = tag("p.faint", "It was recorded without -I, so there is nothing to chart.")
    body = [
        tag("h1", title),
        tag(
            "dl.facts",
            [tag("div", tag("dt", k), tag("dd", v)) for k, v in _facts(report, owners) if v],
        ),
        html.notices(alerts),
        verdict.outcome(report.verdicts, report.unjudged, _trouble(report)),
        html.notices(notices),
        verdict.gates(report.verdicts, report.unjudged, owners),
        headline.tiles(total, owners),
        over_time,
        totals.section(summary, owners, whole),
        _devices(report.devices, owners),
        [tag("h2", "Command"), tag("code", command)] if title != command else None,
    ]
    return html.document(title, body, "run.js" if has_charts else None)


def _alerts(texts: Iterable[str]) -> list[str]:
    lines = list(dict.fromkeys(texts))
    if more := lines[_MOST_WARNINGS:]:
        lines[_MOST_WARNINGS:] = ["; ".join(more)]
    return [f"⚠ {line}" for line in lines]


def _facts(report: Report, owners: Owners) -> Iterator[tuple[str, Content]]:
    header, summary, host = report.header, report.summary, report.header.host
    yield "Host", host.get("name")
    yield "Started", re.sub(r"(?<=\d)T([\d:]{8})", r" \1 ", header.started)
    runs = len(summary.runs)
    seconds = sum(run.ended.elapsed_ns for run in summary.runs) / runs / 1e9
    yield "Elapsed", _duration(seconds) + f", the mean of {runs} runs" * (runs > 1)
    yield "Ended", _ending(summary)
    if report.is_excerpt:
        phase = summary.total.phase
        yield "Shown", f"only the phase {phase}" if phase else "only a part of the run"
    if header.command and header.title != f"'{' '.join(header.command)}'":
        yield "Measured", header.title.replace("'", "")
    yield "Interval", amount(header.interval, "s") if header.interval else ""
    yield "CPUs", " \N{MULTIPLICATION SIGN} ".join(filter(None, map(host.get, ("cpus", "cpu"))))
    yield "Kernel", " ".join(filter(None, map(host.get, ("kernel", "machine"))))
    yield "pmuctl", header.pmuctl
    if names := [device.name for device in owners.devices]:
        more = f"and {len(names) - _MOST_NAMED} more" * bool(names[_MOST_NAMED:])
        yield "Devices", tag("div.devices", map(owners.keyed, names[:_MOST_NAMED]), more)


def _duration(seconds: float) -> str:
    if seconds < 600:
        return amount(seconds, "s")
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60} h {minutes % 60} min {rest} s".removeprefix("0 h ")


def _ending(summary: Summary) -> str:
    endings = []
    for run in (*summary.runs, *summary.left_out):
        ended = run.ended
        if ended.interrupted:
            endings.append("interrupted")
        elif ended.timed_out:
            endings.append("stopped after the time set")
        elif ended.stopped:
            endings.append("stopped by --control")
        elif ended.status is not None:
            endings.append(f"exit status {ended.status}")
        else:
            endings.append("cut off" if run.cut else "counting stopped")
    return some_of(list(dict.fromkeys(endings)))


def _trouble(report: Report) -> tuple[str, str] | None:
    summary = report.summary
    if summary.failed_status:
        return "Failed", f"The command exited with {summary.failed_status}."
    if any(run.ended.interrupted for run in (*summary.runs, *summary.left_out)):
        return "Interrupted", "A signal cut the run short."
    if report.is_damaged or summary.left_out or summary.flaw():
        return "Incomplete", "The recording does not hold all that was run."
    return None


def _devices(recorded: Sequence[Device], owners: Owners) -> Content:
    labels = {each.pmu: each.labels for each in recorded}
    rows = []
    for device in owners.devices:
        known = {key: text for pmu in device.parts for key, text in labels.get(pmu, {}).items()}
        facts = ", ".join(f"{key} {text}" for key, text in known.items())
        cells = owners.keyed(device.name), facts, tag("code", ", ".join(device.parts))
        rows.append(tag("tr", [tag("td", cell) for cell in cells]))
    table = html.table("inventory", ("Device", "Labels", "PMUs"), rows, "devices")
    return [tag("h2", "Devices"), table] if rows else None
