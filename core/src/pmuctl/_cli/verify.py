"""`doctor --verify`: runs the checks, and prints each verdict as it comes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing

from pmuctl._api.checks import Comparison
from pmuctl._api.errors import UsageError
from pmuctl._api.text import printable
from pmuctl._cli.output import show
from pmuctl._formats.numbers import grouped, precise
from pmuctl._formats.text import to_json
from pmuctl._kit.report import report
from pmuctl._kit.scratch import ScratchFile
from pmuctl._kit.verify import AGREES, CANNOT_TELL, DISAGREES, Verdict, verify
from pmuctl._resolve.catalog import Catalog

_INDENT = 15


def run_checks(catalog: Catalog, *, as_json: bool) -> int:
    """The exit status is 1 if a check disagrees, or if none agrees."""
    folders = catalog._drives.folders if catalog._drives else []
    folder = folders[0] if folders else None
    if folders[1:]:
        raise UsageError("--verify writes in one folder", "give --device one, and run it for each")
    counts: Counter[str] = Counter()

    def counted(verdicts: Iterator[Verdict]) -> Iterator[Verdict]:
        for verdict in verdicts:
            counts[verdict.result] += 1
            yield verdict

    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(closing(ScratchFile(folder))) if folder else None
        verdicts = counted(verify(catalog, scratch))
        if as_json:
            for record in report(catalog, verdicts, folder):
                show(to_json(record) + "\n")
        else:
            _show_text(verdicts)
            show(f"{counts[AGREES]} agree, {counts[DISAGREES]} disagree, ")
            show(f"{counts[CANNOT_TELL]} cannot tell.\n")
            if counts[DISAGREES]:
                show("If that holds on an idle machine, please report it, with the output of -j.\n")
            if not folder:
                show(
                    "To check a drive too, add --device DIR: a folder on it to write one file in.\n"
                )
    return 1 if counts[DISAGREES] or not counts[AGREES] else 0


def _show_text(verdicts: Iterator[Verdict]) -> None:
    heading = None
    for verdict in verdicts:
        lines = [] if verdict.plugin == heading else [""] * bool(heading) + [verdict.plugin]
        heading, found, why = verdict.plugin, verdict.found, verdict.why
        pmu = verdict.pmu.name if verdict.pmu and verdict.pmu.name != verdict.plugin else ""
        what = ": ".join(filter(None, (pmu, verdict.check)))
        details = [_numbers(found, verdict.result), found.note] if found else []
        details += [why.reason, why.remedy and f"remedy: {why.remedy}"] if why else []
        first, *rest = filter(None, (what, *details))
        lines += [f"  {verdict.result}".ljust(_INDENT) + first, *(" " * _INDENT + r for r in rest)]
        show("".join(printable(line) + "\n" for line in lines))
    show("\n" if heading else "")


def _numbers(found: Comparison, result: str) -> str:
    def text(value: float) -> str:
        if abs(value) == float("inf"):
            return "any"
        return grouped(
            f"{value:.0f}" if value == int(value) or value > 1e4 else precise(value), ","
        )

    assert found.allowed is not None
    (low, high), unit = found.allowed, f" {found.unit}".rstrip()
    said = f"measured {text(found.measured)}{unit}, expected {text(found.expected)}{unit}"
    return (
        f"{said} (allowed: {text(low)} to {text(high)})"
        if result != AGREES and low < high
        else said
    )
