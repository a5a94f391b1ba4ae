"""`diff`: two recordings side by side."""

from __future__ import annotations

from collections.abc import Sequence

from pmuctl._formats import numbers
from pmuctl._formats.text import shown_unit, table
from pmuctl._results.compare import Change, Sample, Side


def as_record(change: Change) -> dict[str, object]:
    record: dict[str, object] = {
        "name": change.row.title,
        "pmu": change.row.pmu or None,
        "labels": change.row.labels,
        "unit": change.row.unit,
    }
    for key, sample in ("before", change.before), ("after", change.after):
        record[key] = sample and sample.mean
        record[f"{key}_margin"] = sample and sample.margin
    return record | {
        "change": change.difference,
        "change_margin": change.margin,
        "percent": change.percent(change.difference),
        "percent_margin": change.percent(change.margin),
        "reason": change.reason,
    }


def as_text(changes: Sequence[Change], before: Side, after: Side, *, unicode: bool) -> str:
    sign = "±" if unicode else "+-"
    runs = [(side.path, len(side.last.runs)) for side in (before, after)]
    rows = [
        [
            "",
            *(f"{path} ({count} runs)" if count > 1 else path for path, count in runs),
            "",
            "change",
            "",
        ]
    ]
    for change in changes:
        rows.append(
            [
                change.row.title,
                *(_mean(sample, sign) for sample in (change.before, change.after)),
                shown_unit(change.row.unit, unicode=unicode),
                _difference(change, sign),
                _remark(change),
            ]
        )
    legend = f"\n{sign} gives the 95% confidence interval.\n" * any(count > 1 for _, count in runs)
    return table(rows, [1, 2, 4]) + legend


def _number(value: float) -> str:
    whole = isinstance(value, int) or abs(value) >= 10_000
    text = str(round(value)) if whole else numbers.precise(float(f"{value:.5g}"))
    return numbers.grouped(text, ",")


def _mean(sample: Sample | None, sign: str) -> str:
    if sample is None:
        return "-"
    if sample.why is not None or sample.mean is None:
        return numbers.placeholder(sample.why) if sample.why else "-"
    margin = "" if sample.margin is None else f" {sign} {_number(float(f'{sample.margin:.2g}'))}"
    return _number(sample.mean) + margin


def _difference(change: Change, sign: str) -> str:
    if change.difference is None:
        return ""
    percent, margin = change.percent(change.difference), change.percent(change.margin)
    # A percentage of a temperature would depend on where its scale has its zero.
    if percent is None or change.row.unit == "'C":
        amount = f"{'+' * (change.difference >= 0)}{_number(change.difference)}"
        return amount + ("" if change.margin is None else f" {sign} {_number(change.margin)}")
    return f"{percent:+.2f}%" + ("" if margin is None else f" {sign} {margin:.2f}%")


def _remark(change: Change) -> str:
    remarks = [change.reason]
    if change.difference and change.margin and abs(change.difference) <= change.margin:
        remarks.append("within the noise")
    rows = [sample.row for sample in (change.before, change.after) if sample]
    if len({(row.plugin, row.identity) for row in rows if row.scope == "device"}) > 1:
        remarks.append("another device")
    said = "; ".join(filter(None, remarks))
    return said and f"# {said}"
