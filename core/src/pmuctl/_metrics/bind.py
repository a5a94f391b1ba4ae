"""Binds programs to rows: one metric for each device, place and cgroup that its events span."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from pmuctl._api.readings import Missing
from pmuctl._measure.rows import Row, RowFinder
from pmuctl._metrics.bundles import Bundles
from pmuctl._metrics.compute import BoundMetric
from pmuctl._metrics.formula import same_device
from pmuctl._metrics.program import Input, Program
from pmuctl._perf import CLOCKS


def bind(programs: Sequence[Program], rows: Sequence[Row]) -> list[BoundMetric]:
    finder, bundles = RowFinder(rows), Bundles(rows)
    uses = Counter(program.formula.name for program in programs)
    return [
        metric
        for program in programs
        for metric in _instances(program, finder, bundles, shared=uses[program.formula.name] > 1)
    ]


def _instances(
    program: Program, finder: RowFinder, bundles: Bundles, shared: bool
) -> list[BoundMetric]:
    rows, formula = finder.rows, program.formula
    found = bundles.together((w.name, finder.find(w.name, w.pmu)) for w in program.inputs)
    sites = dict.fromkeys(filter(None, (rows[n].site for ns in found for n in ns)))
    anywhere = [rows[n] for ns in found for n in ns][:1] or rows[:1]
    by_site = [_by_site(rows, numbers) for numbers in found]

    apart = [
        each for wanted, each in zip(program.inputs, found, strict=True) if wanted.addend is None
    ]
    owners = _owners(program, rows, apart, shared)
    left_out = _left_out_of_sums(program, rows, found) | _too_wide(program, rows, found)
    metrics = []
    for owner, several in owners:
        places = _sites_of(owner, rows, found) or sites or [(row.place, "") for row in anywhere]
        for place, cgroup in places or [("", "")]:
            inputs = [
                left_out.get(wanted.name)
                or _input(
                    wanted,
                    rows,
                    at.get((place, cgroup)) or at.get(None, []),
                    numbers,
                    owner if wanted.addend is None else program.addends[wanted.addend],
                )
                for wanted, numbers, at in zip(program.inputs, found, by_site, strict=True)
            ]
            used = [rows[number] for number in inputs if isinstance(number, int)]
            narrowed = (
                rows[number].narrowed
                for wanted, number in zip(program.inputs, inputs, strict=True)
                if isinstance(number, int) and rows[number].is_narrowed_for(wanted.name)
            )
            about = Row(
                name=f"{owner.pmu}/{formula.name}/" if several else formula.name,
                event=formula.name,
                pmu=owner.pmu,
                labels=owner.labels,
                unit=formula.unit or _unit_of_values(program, rows, inputs),
                kind="metric",
                scope=owner.scope,
                place=place,
                counters=max((row.counters for row in used), default=1),
                cgroup=cgroup,
                caveat=next((row.caveat for row in used if row.caveat), None),
                aliases=(formula.name,),
                plugin=owner.plugin,
                identity=owner.identity,
                device=owner.device,
                redundant=formula.redundant if formula.pmu else owner.redundant,
                known_as=owner.known_as,
                subject=formula.subject or _subject(used) or owner.subject,
                source=formula.source,
                narrowed=next(narrowed, program.narrowed),
            )
            metrics.append(BoundMetric(program, rows, inputs, about))
    return metrics


def _sites_of(owner: Row, rows: Sequence[Row], found: list[list[int]]) -> list[tuple[str, str]]:
    """For a kind of core, the places that have some of it."""
    own = (
        rows[n] for ns in found for n in ns if owner.scope == "each" and rows[n].pmu == owner.pmu
    )
    return list(dict.fromkeys(filter(None, (row.site for row in own))))


def _subject(inputs: Sequence[Row]) -> str:
    """A rate is about what it counts. A ratio across subjects is a cost of the work."""
    subjects = {row.subject for row in inputs}
    subjects = subjects - {"time"} or subjects
    return "work" if len(subjects) > 1 else next(iter(subjects), "")


def _left_out_of_sums(
    program: Program, rows: Sequence[Row], found: list[list[int]]
) -> dict[str, Missing]:
    """By name: why its sum would be wrong, as a further device has joined the run."""
    summed = {(row.name, row.pmu) for row in program.addends}
    names = {name for name, _ in summed}
    return {
        wanted.name: Missing(f"{rows[number].pmu} came to have {wanted.name} only during the run")
        for wanted, numbers in zip(program.inputs, found, strict=True)
        if wanted.addend is not None and wanted.name in names
        for number in numbers
        if not rows[number].redundant and (wanted.name, rows[number].pmu) not in summed
    }


def _too_wide(program: Program, rows: Sequence[Row], found: list[list[int]]) -> dict[str, Missing]:
    """By name: the counts of a whole package or the like, if others are split more finely."""
    places = [{rows[number].place for number in numbers} for numbers in found]
    firsts = [rows[numbers[0]] if numbers else None for numbers in found]
    finest = max(
        (
            len(own)
            for row, own in zip(firsts, places, strict=True)
            if row and row.scope == "each" and row.event not in CLOCKS
        ),
        default=0,
    )
    return {
        wanted.name: Missing(
            f"{wanted.name} counts for more CPUs than this place has", "split by socket at most"
        )
        for wanted, row, own in zip(program.inputs, firsts, places, strict=True)
        if row and row.scope == "listed_cpus" and len(own) < finest
    }


def _by_site(rows: Sequence[Row], numbers: list[int]) -> dict[tuple[str, str] | None, list[int]]:
    sorted_out: dict[tuple[str, str] | None, list[int]] = {}
    for number in numbers:
        sorted_out.setdefault(rows[number].site, []).append(number)
    return sorted_out


def _owners(
    program: Program, rows: Sequence[Row], found: list[list[int]], shared: bool
) -> list[tuple[Row, bool]]:
    """A row of each PMU to compute for, and whether the metric must be named for that PMU."""
    formula = program.formula
    per_input = [list({rows[n].pmu: rows[n] for n in numbers}.values()) for numbers in found]
    if formula.pmu:
        own = (row for each in per_input for row in each if row.pmu == formula.pmu)
        if formula.missing:  # it reads no event, but any row says more of the PMU than it does
            own = (row for row in rows if row.pmu == formula.pmu)
        return [(next(own, formula.owner()), shared or formula.scope == "device")]

    owners: list[Row] = []
    for each in sorted(per_input, key=len, reverse=True):
        if len(each) > 1:
            known = list(owners)
            owners += [row for row in each if not any(_belongs(row, owner) for owner in known)]
    # An event that one kind of core has says nothing of the other kinds.
    sole = {each[0].pmu for each in per_input if len(each) == 1 and each[0].scope == "each"}
    if len(kinds := [owner for owner in owners if owner.pmu in sole]) == 1:
        owners = kinds
    if owners:
        return [(owner, True) for owner in owners]
    devices = {each[0].pmu: each[0] for each in per_input if each and each[0].scope == "device"}
    if len(devices) == 1:
        return [(device, True) for device in devices.values()]
    return [(Row("", "", "", scope="target"), False)]


def _belongs(row: Row, owner: Row) -> bool:
    return row.pmu == owner.pmu or (row.plugin != owner.plugin and bool(same_device(row, owner)))


def _unit_of_values(program: Program, rows: Sequence[Row], inputs: list[int | Missing]) -> str:
    """That of a histogram's values, for a metric that is just its mean or a quantile."""
    for (wanted, slot), row in zip(program.inputs.items(), inputs, strict=True):
        if slot == program.result and wanted.measure in ("quantile", "mean"):
            return (rows[row].value_unit or "") if isinstance(row, int) else ""
    return ""


def _input(
    wanted: Input, rows: Sequence[Row], here: list[int], every: list[int], owner: Row
) -> int | Missing:
    if wanted.addend is not None and wanted.name == owner.name:
        here = [number for number in here if rows[number].event == owner.event]
    number = _pick(wanted, rows, here, every, owner)
    if isinstance(number, Missing) or rows[number].failure:
        return number
    name, is_histogram = wanted.name, rows[number].value_unit is not None
    if is_histogram and wanted.measure == "value":
        return Missing(
            f"{name} is a histogram", f"write p99({name}), mean({name}) or count({name})"
        )
    return Missing(f"{name} is no histogram") if wanted.is_of_histogram > is_histogram else number


def _pick(
    wanted: Input, rows: Sequence[Row], here: list[int], every: list[int], owner: Row
) -> int | Missing:
    """Which of the rows `here` is the input for `owner`'s metric."""
    if not every:
        return Missing(f"{wanted.name} was not counted", pending=True)  # it may yet join
    fitting = [n for n in here if rows[n].pmu == owner.pmu] or [
        n for n in here if _belongs(rows[n], owner)
    ]
    if not fitting and len({rows[number].pmu for number in every}) == 1:
        # The only one there is serves every device, unless it is plainly another drive's.
        spelt_out = "/" in wanted.name
        fitting = [n for n in here if spelt_out or same_device(rows[n], owner) is None]
    if not fitting:
        return Missing(f"{owner.pmu or 'this place'} has no {wanted.name}")
    if len({(rows[n].pmu, rows[n].event, rows[n].filter) for n in fitting}) > 1:
        remedy = "write pmu@event@, or give one a name="
        return Missing(f"{wanted.name} means several events", remedy)
    return fitting[0]
