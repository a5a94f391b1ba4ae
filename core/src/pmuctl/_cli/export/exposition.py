"""A snapshot in Prometheus' text format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, cast

from prometheus_client import Metric, generate_latest

from pmuctl._cli.export.names import label_name, series_name
from pmuctl._formats.text import printable
from pmuctl._formats.units import converted
from pmuctl._live.readings import Device, Reading, Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

#: The labels of a PMU that last as long as its identity.
_LASTING = ("model", "serial")
#: Prometheus sets the first two, and gives the next two a meaning.
_TAKEN = ("job", "instance", "le", "quantile", "plugin", "device", "pmu")
_UP, _INFO = "pmuctl_up", "pmuctl_pmu_info"
_DURATION, _TIMESTAMP = "pmuctl_read_duration_seconds", "pmuctl_read_timestamp_seconds"
_OWN = {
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


def exposition(snapshot: Snapshot) -> bytes:
    families = _Families()
    for device in snapshot.devices:
        identity = _identity(device)
        if not device.stand_in:
            for name, labels, value in _own_series(device, identity):
                families.add(name, _OWN[name], labels, value)
        _add_values(families, device, identity)
    return generate_latest(cast(Any, families))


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
    if not device.gone:
        facts = {label_name(name): text for name, text in device.labels.items()}
        facts = {f"pmu_{name}" if name in _TAKEN else name: text for name, text in facts.items()}
        yield _INFO, _texts(facts | {"pmu": device.name}) | identity, 1
    if device.read_seconds is not None:
        yield _DURATION, identity, round(device.read_seconds, 6)
    if device.read_at is not None:
        yield _TIMESTAMP, identity, round(device.read_at, 3)


def _series(device: Device, reading: Reading) -> tuple[str, Fraction]:
    owner = "metric" if reading.typed else device.key[0] or "metric"
    name, factor = series_name(owner, reading.name, reading.unit, reading.kind == "counter")
    return f"{name}_value" if name in _OWN else name, factor


def _add_values(families: _Families, device: Device, identity: dict[str, str]) -> None:
    # An event may have been asked for twice, and two names may make one series name.
    readings = {(r.name, r.variant, r.kind): r for r in device.readings}.values()
    series = [(*_series(device, reading), reading) for reading in readings]
    uses = Counter((name, reading.variant) for name, _, reading in series)
    for name, factor, reading in series:
        if reading.value is None:
            continue
        labels = {"alias": reading.alias, "event": reading.variant}
        if uses[name, reading.variant] > 1:
            labels["metric" if reading.kind == "metric" else "name"] = reading.name
        about = printable(reading.description.strip() or reading.name)
        families.add(name, about, identity | _texts(labels), converted(reading.value, factor))
