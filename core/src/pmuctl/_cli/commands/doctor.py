"""Say what you can measure on this machine, and the remedy for each thing you cannot.

It opens a few events of each PMU on trial, and reads each device once. With --verify it instead
runs small workloads with known answers through each source. Only with --device DIR does that write:
one file, in DIR, which it removes.
"""

from __future__ import annotations

import argparse

from pmuctl._api.text import printable, some_of
from pmuctl._cli.extras import missing_extras
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import show
from pmuctl._formats.text import to_json
from pmuctl._kit.doctor import Diagnosis, diagnose
from pmuctl._measure.launcher import launch_bias
from pmuctl._resolve.catalog import Catalog

_TARGETS = {"command": "for your commands", "system": "system-wide", "device": "device-wide"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-j", "--json", action="store_true", help="one JSON object per finding")
    parser.add_argument(
        "--verify", action="store_true", help="test that each source gives the right numbers"
    )


def run(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    if options.verify:
        from pmuctl._cli.verify import run_checks

        return run_checks(catalog, as_json=options.json)
    findings = [
        *sorted(diagnose(catalog), key=lambda finding: (finding.plugin, finding.state != "yes")),
        *(Diagnosis("", "", "", "no", why=why) for why in missing_extras()),
    ]
    if bias := launch_bias():
        findings.append(Diagnosis("", "", "", "partly", why=bias))
    messages.given.update(finding.why.reason for finding in findings if finding.why)
    if options.json:
        show("".join(to_json(_record(finding)) + "\n" for finding in findings))
    else:
        nothing = "" if catalog._registry.plugins else "No plugin is installed.\n"
        show(nothing + _text(findings))
    return 0


def _record(finding: Diagnosis) -> dict[str, object]:
    why = finding.why
    return {
        "plugin": finding.plugin or None,
        "pmu": finding.pmu or None,
        "target": finding.target or None,
        "state": finding.state,
        "events": finding.events,
        "reason": why and why.reason,
        "remedy": why and why.remedy,
    }


def _text(findings: list[Diagnosis]) -> str:
    """PMUs with the same finding share a line."""
    alike: dict[Diagnosis, list[str]] = {}
    for finding in findings:
        alike.setdefault(finding._replace(pmu=""), []).append(finding.pmu)
    lines, heading = [], None
    for finding, pmus in alike.items():
        if finding.plugin != heading:
            heading = finding.plugin
            lines += ["", heading or "commands"]
        events = f"({some_of(finding.events)})" if finding.events else ""
        what = " ".join(filter(None, (some_of(pmus, 8), events, _TARGETS.get(finding.target))))
        why = finding.why
        lines.append(
            f"  {finding.state:<8}{': '.join(filter(None, (what, why.reason if why else None)))}"
        )
        lines += [f"  {'':<8}remedy: {why.remedy}"] if why and why.remedy else []
    return "".join(printable(line) + "\n" for line in lines[1:])
