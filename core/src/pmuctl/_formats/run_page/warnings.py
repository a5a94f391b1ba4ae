"""The lines of the page's opening that say what is amiss with devices."""

from __future__ import annotations

from collections.abc import Iterator

from pmuctl._api.readings import Missing
from pmuctl._api.text import some_of
from pmuctl._formats import numbers
from pmuctl._formats.run_page.amounts import amount
from pmuctl._formats.run_page.names import Owners, title_of
from pmuctl._measure.rows import Row
from pmuctl._results.outages import Outage, Outages
from pmuctl._results.view import View
from pmuctl._results.warnings import harm, is_above_limit, raised_bits


def raised(total: View, owners: Owners) -> Iterator[str]:
    """Also of the events that the overview only watches."""
    table = total.table
    inputs = {row for metric in table.metrics for row in metric.input_rows}
    for number, row in enumerate(table.rows):
        figure, metric = total.figure(number), table.metric(number)
        if figure is None or figure.extremes is None:
            continue
        name = " on ".join(filter(None, (title_of(row), owners.name(row))))
        peak = amount(figure.extremes[1], row.unit)
        is_its_own = not (metric.formula.typed if metric else row.hidden and number in inputs)
        if bits := numbers.set_bits(raised_bits(figure), row.bit_names):
            yield f"{name}: {', '.join(bits)}"
        elif is_above_limit(figure):
            yield f"{name}: {peak}, above {amount(row.warn_above or 0, row.unit)}"
        elif is_its_own and harm(figure):
            yield f"{name}: {peak}"


def unanswered(outages: Outages, owners: Owners, *, is_repeated: bool) -> Iterator[str]:
    """Devices that failed at one time for one reason share a line."""
    by_device: dict[str, list[Outage]] = {}
    for outage in outages.by_pmu.values():
        by_device.setdefault(owners.name(outage.row), []).append(outage)
    alike: dict[str, list[str]] = {}
    for name, own in by_device.items():
        first, pmus = own[0], [each.row.pmu for each in own]
        is_all = any(device.parts.keys() == set(pmus) for device in owners.devices)
        silent = name if is_all else f"{name} ({', '.join(pmus)})"
        when = f"{first.time_ns / 1e9:.3f} s" + f" of run {first.run}" * is_repeated
        back = ", and answered again later" * all(each.has_recovered for each in own)
        alike.setdefault(f"gave no reading at {when}{back}: {first.why}", []).append(silent)
    for text, names in alike.items():
        yield f"{some_of(names, 8)} {text}"
    unread: dict[Missing, list[Row]] = {}
    for row, why in outages.unread():
        unread.setdefault(why, []).append(row)
    for why, rows in unread.items():
        yield f"{owners.summed_up(rows)} could not be read, so a warning may be missing: {why}"
