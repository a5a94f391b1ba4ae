"""The devices of a watch in Prometheus' text format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, cast

from prometheus_client import Metric, generate_latest

from pmuctl._api.pmu import Pmu
from pmuctl._api.text import printable
from pmuctl._formats.series_names import label_name, series_name
from pmuctl._formats.units import converted
from pmuctl._resolve.drive_names import DriveNames
from pmuctl._results.devices import Device, Line
from pmuctl._results.figure import State

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

#: The labels of a PMU that last as long as its identity.
_LASTING = ("model", "serial")
#: Prometheus sets the first two, and gives the next two a meaning.
_TAKEN = ("job", "instance", "le", "quantile", "plugin", "device", "pmu")
_UP, _INFO = "pmuctl_up", "pmuctl_pmu_info"
_DURATION, _TIMESTAMP = "pmuctl_read_duration_seconds", "pmuctl_read_timestamp_seconds"
_UNCERTAINTY, _DEVICE = "pmuctl_uncertainty", "pmuctl_device_info"
_AGE, _DRIVE, _PRIMARY = "pmuctl_max_age_seconds", "pmuctl_drive_info", "pmuctl_drive_primary"
_OWN = {
    _AGE: "How old the PMU's figures may be, where it may refresh them late",
    _DEVICE: "What people call the physical device that the PMU is of, and its subject",
    _DRIVE: "The drive that the PMU is of, and what node_exporter calls the PMU",
    _PRIMARY: "1 for each disk, and for one of the ports that repeat a drive's figures",
    _UNCERTAINTY: "How far a series may be off, in its own unit, where that is over 5%",
    _UP: "Whether the latest read of the PMU gave any number",
    _INFO: "The PMU's present name, and what else is known of it",
    _DURATION: "Time that the latest read of the PMU was waited for",
    _TIMESTAMP: "When the PMU last gave a number",
}


class _Families:
    def __init__(self) -> None:
        self._families: dict[str, Metric] = {}

    def add(self, name: str, about: str, labels: dict[str, str], value: float) -> None:
        if name not in self._families:
            kind = "counter" if name.endswith("_total") else "gauge"
            self._families[name] = Metric(name.removesuffix("_total"), about, kind)
        family = self._families[name]
        if family.documentation != about:
            # "Temperature: Core 0" does not describe another chip's sensor of that number.
            shared = about.partition(":")[0]
            alike = shared == family.documentation.partition(":")[0]
            family.documentation = shared if alike else "Its meaning depends on the device"
        family.add_sample(name, labels, value)

    def collect(self) -> Iterable[Metric]:
        return [self._families[name] for name in sorted(self._families)]


def exposition(devices: Sequence[Device], drives: Mapping[Pmu, DriveNames]) -> bytes:
    families = _Families()
    _add_drives(families, devices, drives)
    for device in devices:
        identity = _identity(device)
        if not device.stand_in:
            for name, labels, value in _own_series(device, identity):
                families.add(name, _OWN[name], labels, value)
        _add_values(families, device, identity)
    return generate_latest(cast(Any, families))


def _add_drives(
    families: _Families, devices: Sequence[Device], drives: Mapping[Pmu, DriveNames]
) -> None:
    chosen = set()
    for device in sorted(devices, key=lambda device: (not device.up, device.key)):
        if device.pmu and device.pmu in drives and not device.gone:
            names, identity = drives[device.pmu], _identity(device)
            labels = _texts({"drive": names.drive, "node_name": names.node_name})
            families.add(_DRIVE, _OWN[_DRIVE], identity | labels, 1)
            source = device.key[0], names.drive
            families.add(_PRIMARY, _OWN[_PRIMARY], identity, names.is_disk or source not in chosen)
            chosen.add(source)


def _identity(device: Device) -> dict[str, str]:
    labels = {"plugin": device.key[0], "device": device.key[1]}
    labels.update({name: device.labels.get(name, "") for name in _LASTING})
    return _texts(labels)


def _texts(labels: dict[str, str]) -> dict[str, str]:
    return {name: printable(text) for name, text in labels.items() if text}


def _own_series(
    device: Device, identity: dict[str, str]
) -> Iterator[tuple[str, dict[str, str], float]]:
    yield _UP, identity, device.up
    if physical := device.physical:
        known = {"known_as": physical.name, "subject": physical.subject}
        yield _DEVICE, identity | _texts(known | {"redundant": "true" * physical.redundant}), 1
    if not device.gone:
        facts = {label_name(name): text for name, text in device.labels.items()}
        facts = {f"pmu_{name}" if name in _TAKEN else name: text for name, text in facts.items()}
        yield _INFO, _texts(facts | {"pmu": device.name}) | identity, 1
    if ages := [line.level.age for line in device.lines if line.level and line.level.age]:
        yield _AGE, identity, round(max(ages), 3)
    if device.read_seconds is not None:
        yield _DURATION, identity, round(device.read_seconds, 6)
    if device.read_at is not None:
        yield _TIMESTAMP, identity, round(device.read_at, 3)


def _series(device: Device, line: Line) -> tuple[str, Fraction]:
    caption, row = line.caption, line.row
    owner = "metric" if caption.typed else device.key[0] or "metric"
    own = caption.name if row.value_unit is None else f"{caption.name}_observations"
    name, factor = series_name(owner, own, row.unit, row.kind == "counter")
    return f"{name}_value" if name in _OWN else name, factor


def _add_values(families: _Families, device: Device, identity: dict[str, str]) -> None:
    series = [(*_series(device, line), line) for line in device.distinct_lines]
    # Two names may make one series name.
    uses = Counter((name, line.caption.variant) for name, _, line in series)
    for name, factor, line in series:
        row, caption, figure = line.row, line.caption, line.level
        if figure is None or line.value is None:
            continue
        labels = {"alias": caption.alias, "event": caption.variant}
        if uses[name, caption.variant] > 1:
            labels["metric" if row.kind == "metric" else "name"] = caption.name
        if figure.state is not State.WHOLE:
            labels["state"] = figure.state.value
        labels = identity | _texts(labels)
        about = printable(caption.description.strip() or caption.name)
        families.add(name, about, labels, converted(line.value, factor))
        if figure.uncertainty:
            amount = converted(figure.uncertainty, factor)
            families.add(_UNCERTAINTY, _OWN[_UNCERTAINTY], labels | {"series": name}, amount)
