"""`list`: events, metrics and PMUs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from pmuctl._api.events import Event, Metric
from pmuctl._api.pmu import Capability, Pmu
from pmuctl._api.text import printable
from pmuctl._formats.text import to_json, well_formed
from pmuctl._perf import EVENT_TYPES

Offer = tuple[Pmu, Event | Metric]

_ANSWERS = {True: "yes", False: "no", None: "unknown"}


def _is_of_file(pmu: Pmu) -> bool:
    """Whether it only stands for a metrics file."""
    return not pmu.plugin


def _event_type(pmu: Pmu, event: Event) -> str:
    return EVENT_TYPES.get(event.category) or EVENT_TYPES.get(pmu.scope.value, "Kernel PMU event")


def _topic(pmu: Pmu, event: Event) -> str:
    """As in perf, an event without a description is under no heading."""
    return (event.topic or pmu.plugin) if event.description else ""


def listed_name(pmu: Pmu, item: Event | Metric) -> str:
    """As in perf, a kernel PMU's undescribed alias is listed with its PMU."""
    from_sysfs = isinstance(item, Event) and item.category == "pmu" and not item.description
    return f"{pmu.name}/{item.name}/" if from_sysfs and pmu.scope.per_cpu else item.name


def encoding(pmu: Pmu, event: Event) -> str:
    """An event string that selects the event by its numbers."""
    if event.type not in (None, pmu.type):
        return f"{event.type}:{event.config:#x}"
    configs = {"config1": event.config1, "config2": event.config2, "config3": event.config3}
    more = "".join(f",{name}={value:#x}" for name, value in configs.items() if value)
    return f"{pmu.name}/config={event.config:#x}{more}/"


def _scale_unit(item: Event | Metric) -> str:
    return f"{item.scale!r}".removesuffix(".0") + item.unit if item.unit or item.scale != 1 else ""


def as_json(offers: Iterable[Offer]) -> str:
    records = []
    for pmu, item in offers:
        if isinstance(item, Event):
            record = {
                "Unit": pmu.name,
                "Topic": _topic(pmu, item),
                "EventName": listed_name(pmu, item),
                "EventAlias": " OR ".join(item.aliases),
                "ScaleUnit": _scale_unit(item),
                "EventType": _event_type(pmu, item),
                "Deprecated": "1" if item.deprecated else "",
                "BriefDescription": item.description,
                "Encoding": encoding(pmu, item),
            }
        else:
            record = {
                "MetricGroup": ";".join(item.groups),
                "MetricName": item.name,
                "MetricExpr": item.expression,
                "ScaleUnit": _scale_unit(item),
                "BriefDescription": item.description,
                "Unit": "" if _is_of_file(pmu) else pmu.name,
            }
        record |= {"Plugin": pmu.plugin, "Reason": str(item.missing or "")}
        record["DefinedBy"] = item.defined_by
        fields = {key: value for key, value in record.items() if value}
        records.append(json.dumps(well_formed(fields), indent="\t"))
    return "[\n" + ",\n".join(records) + ("\n]\n" if records else "]\n")


def as_names(offers: Iterable[Offer]) -> list[str]:
    return list(
        dict.fromkeys(
            printable(name)
            for pmu, item in offers
            for name in (listed_name(pmu, item), *getattr(item, "aliases", ()))
        )
    )


def as_text(offers: Iterable[Offer], *, descriptions: bool, details: bool) -> str:
    """An event that several PMUs offer alike is shown once, with all of them."""
    topics: dict[str, dict[tuple[str, ...], list[Offer]]] = {"": {}}
    for pmu, item in offers:
        topic = "Metrics"
        if isinstance(item, Event):
            topic = _topic(pmu, item)
        state = "" if item.missing is None else str(item.missing.unsupported)
        key = (listed_name(pmu, item), *getattr(item, "aliases", ()), item.description, state)
        topics.setdefault(topic, {}).setdefault(key, []).append((pmu, item))

    lines = []
    for topic in sorted(topics, key=lambda topic: topic == "Metrics"):
        lines += ["", f"{topic}:"] if topic else []
        for alike in topics[topic].values():
            lines += _entry(alike, descriptions, details)
    return "".join(printable(line) + "\n" for line in lines)


def _entry(alike: Sequence[Offer], descriptions: bool, details: bool) -> list[str]:
    pmu, item = alike[0]
    name = " OR ".join((listed_name(pmu, item), *getattr(item, "aliases", ())))
    marks = []
    if item.missing is not None and _is_of_file(pmu):
        marks.append("refused")
    elif item.missing is not None:
        marks.append("not supported" if item.missing.unsupported else "support unknown")
    if isinstance(item, Event) and item.deprecated:
        marks.append("deprecated")
    name += f" ({', '.join(marks)})" if marks else ""

    lines = [f"  {name}"]
    if isinstance(item, Event) and not item.description:
        lines = [f"  {name:<50} [{_event_type(pmu, item)}]"]
    elif descriptions:
        units = ", ".join(dict.fromkeys(pmu.name for pmu, _ in alike))
        groups = f" Groups: {', '.join(item.groups)}." if getattr(item, "groups", ()) else ""  # type: ignore[union-attr]
        origins = [] if _is_of_file(pmu) else [f"Unit: {units}"]
        origins += [f"From {item.defined_by}"] if item.defined_by else []
        lines += _wrapped(f"[{item.description.rstrip('.')}.{groups} {'. '.join(origins)}]")
    if details:
        shown = (encoding(p, i) if isinstance(i, Event) else i.expression for p, i in alike)
        shown = (text or "the sum of its parts" for text in shown)
        lines += [f"        {text}" for text in dict.fromkeys(shown)]
    return lines


def _wrapped(text: str, width: int = 79) -> list[str]:
    lines = [" " * 6]
    for word in text.split():
        if len(lines[-1]) + 1 + len(word) > width and lines[-1].strip():
            lines.append(" " * 7)
        lines[-1] += f" {word}"
    return lines


def cpu_list(cpus: Sequence[int]) -> str:
    """`0-3,8` for 0, 1, 2, 3 and 8."""
    runs: list[list[int]] = []
    for cpu in cpus:
        if runs and runs[-1][1] == cpu - 1:
            runs[-1][1] = cpu
        else:
            runs.append([cpu, cpu])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in runs)


def pmu_as_json(pmu: Pmu, flags: dict[Capability, bool | None]) -> str:
    record = {
        "name": pmu.name,
        "aliases": pmu.aliases,
        "plugin": pmu.plugin,
        "type": pmu.type,
        "scope": pmu.scope.value,
        "cpus": None if pmu.cpus is None else cpu_list(pmu.cpus),
        "identity": pmu.identity,
        "labels": pmu.labels,
        "capabilities": {flag.name: _ANSWERS[answer] for flag, answer in flags.items()},
        "reason": pmu.absent and str(pmu.absent),
    }
    return to_json(record) + "\n"


def pmu_as_text(pmu: Pmu, flags: dict[Capability, bool | None]) -> str:
    everywhere = "all" if pmu.scope.per_cpu else f"none ({pmu.scope.value}-wide)"
    facts = {
        "aliases": " ".join(pmu.aliases),
        "plugin": pmu.plugin,
        "type": f"{pmu.type:#x}" if pmu.type > 0xFFFF else str(pmu.type),
        "absent": str(pmu.absent or ""),
        "cpus": everywhere if pmu.cpus is None else cpu_list(pmu.cpus),
        "labels": ", ".join(f"{key}={value}" for key, value in pmu.labels.items()),
    }
    for answer, heading in ((True, "flags"), (False, "not"), (None, "unknown")):
        facts[heading] = " ".join(flag.name for flag in flags if flags[flag] is answer)
    lines = [pmu.name, *(f"  {key + ':':<9}{value}" for key, value in facts.items() if value)]
    return "".join(printable(line) + "\n" for line in lines)
