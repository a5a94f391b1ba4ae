"""What a watch has seen at one time, device by device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs

from pmuctl._api.readings import Missing
from pmuctl._live.inventory import Key


@attrs.frozen(kw_only=True)
class Reading:
    """An event or a metric on one device. Its numbers are in `unit`."""

    #: The event's or metric's own name, or the one given by `name=`.
    name: str
    #: The event with its terms and modifiers, where it has any.
    variant: str = ""
    #: A device's other name for the event, such as a sensor's label.
    alias: str = ""
    description: str = ""
    unit: str = ""
    #: `counter`, `gauge` or `metric`.
    kind: str
    #: Whether it is a metric that the user wrote.
    typed: bool = False
    #: A gauge's level, a metric, or a counter's total: a device's own, or else since the start.
    value: float | None = None
    #: A counter's change per second.
    rate: float | None = None
    #: Why there is no value or no rate. None if all that is lacking is a second reading.
    missing: Missing | None = None
    #: What to know about the number.
    remark: str | None = None
    warnings: tuple[str, ...] = ()


@attrs.define(kw_only=True)
class Device:
    """A PMU. Metrics that belong to none have a device whose key is empty."""

    key: Key
    name: str
    labels: Mapping[str, str] = attrs.field(factory=dict)
    readings: list[Reading] = attrs.field(factory=list)
    #: Whether its latest read gave any number.
    up: bool = False
    gone: bool = False
    #: Whether it only stands in for hardware that is not there, or for no PMU at all.
    stand_in: bool = False
    #: For how long its latest read was waited for.
    read_seconds: float | None = None
    #: When it last gave a number, in seconds since 1970.
    read_at: float | None = None


@attrs.frozen
class Snapshot:
    devices: Sequence[Device]
    #: Why there is no device, if there is none.
    lacking: Sequence[Missing] = ()

    @property
    def has_values(self) -> bool:
        return any(r.value is not None for device in self.devices for r in device.readings)
