"""Events and metrics, as plugins list them and as the core hands them back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import attrs

from pmuctl._api.fields import names, one_of, positional
from pmuctl._api.pmu import Pmu, Subject, is_subject
from pmuctl._api.readings import Missing

Kind = Literal["counter", "gauge", "histogram"]
Summary = Literal["last", "greatest", "least"]
Category = Literal["hw", "sw", "cache", "tracepoint", "pmu"]


@attrs.frozen(kw_only=True, field_transformer=positional("name"))
class Event:
    """Something a PMU can count. Its value is `raw * scale`, plus `offset` for a gauge."""

    #: What users type: letters, digits and `_.-`.
    name: str = attrs.field(kw_only=False)
    #: Other names, such as a sensor's label.
    aliases: tuple[str, ...] = attrs.field(default=(), converter=names)
    #: By default the PMU's type.
    type: int | None = None
    #: By default the event's place in `list_events`' order.
    config: int | None = None
    #: perf's further words of encoding.
    config1: int = 0
    #: As `config1`.
    config2: int = 0
    #: As `config1`.
    config3: int = 0
    #: The rest of the encoding, such as `bp_type` or `nsid`; `explain` shows it.
    settings: Mapping[str, int | str] = attrs.field(factory=dict, hash=False)
    #: perf's spelling where it has one (`'C`); bytes are `B`.
    unit: str = ""
    #: A whole number keeps values exact at any size.
    scale: float = 1
    #: Added to a gauge's scaled reading, as for kelvins shown in `'C`.
    offset: float = 0
    #: A counter only grows and is reported as a change. A gauge is a level. A histogram is
    #: read as a `Histogram`, whose values `unit` and `scale` are for.
    kind: Kind = attrs.field(default="counter", validator=one_of("counter", "gauge", "histogram"))
    #: Which of a gauge's readings stands for an interval, a phase or a run.
    summary: Summary = attrs.field(default="last", validator=one_of("last", "greatest", "least"))
    #: One line, for `pmuctl list`.
    description: str = ""
    #: The heading it is listed under; by default the plugin's name.
    topic: str = ""
    #: The table that defines it, if that is not the plugin's own, for `list` and `explain`.
    defined_by: str = ""
    #: As for a `Pmu`, where it is not its PMU's.
    subject: Subject = attrs.field(default="", validator=is_subject)
    #: The word that selects it in `pmuctl list`.
    category: Category = "pmu"
    #: The raw value at which the counter returns to 0, such as `2**32`.
    wraps_at: int | None = None
    #: The longest safe time between reads, in seconds. The core polls by itself while it waits.
    max_gap: float | None = None
    #: The raw amount that a counter must gain before it moves; 0 if it is exact. By default 0 for
    #: a kernel event, a plain count, a float and bytes with a scale of 1, and otherwise 1.
    step: int | None = None
    #: The seconds by which a reading may lag, where the source updates it only so often.
    refresh: float | None = None
    #: The fewest seconds over which a counter's change means something, where its `refresh` is
    #: slow. A figure of a shorter time is withheld, and a longer one says how uncertain it is.
    min_window: float | None = None
    #: The most that a counter can gain in a second, in `unit`. A faster rise is withheld, and a
    #: fall that would need one is no wrap. With `wraps_at`, it implies a `max_gap`.
    max_rate: float | None = None
    #: What each bit of a gauge means, from bit 0 up. The bits that are set are shown in words.
    bit_names: tuple[str, ...] = attrs.field(default=(), converter=names)
    #: A limit of the number, said beside it, such as "a lower bound".
    caveat: str | None = None
    #: The multiplier of the raw value inside expressions, where that is not `scale`.
    expression_scale: float | None = None
    #: Counts once for each die of a package, however many of its CPUs it could be opened on.
    per_package: bool = False
    #: Opens on these CPUs only.
    cpus: tuple[int, ...] | None = None
    #: Reading it has a cost or side effect, so commands that read everything leave it out.
    on_request: bool = False
    #: A device's counter that starts when it is opened, and so has no lifetime total to `read`.
    #: If it joins a run, it counts from 0; without this, from its first reading, and is partial.
    since_open: bool = False
    #: It is known without asking the device, so its number does not show that the device is up.
    passive: bool = False
    #: Whether no other PMU counts it, though its own is `redundant`.
    unique: bool = False
    #: Reading it can keep its device awake, so `top` and `export`, unless they are asked for it,
    #: leave so many seconds between reads.
    unasked_every: float | None = None
    #: One of the few events that sum a device up, which `pmuctl top` shows unasked. A text is the
    #: heading of its column, such as `temp`; plugins share a column by its heading and unit.
    headline: bool | str = False
    #: A present value or lifetime total above this is a warning, as any bit of `bit_names` is.
    warn_above: float | None = None
    #: It still resolves, but `pmuctl list` shows it only with `--all`.
    deprecated: bool = False
    #: Why it cannot be counted here. `pmuctl list` hides an unsupported event, and shows any other
    #: reason beside it. An event that resolves with this set is not opened.
    missing: Missing | None = None
    #: The plugin's own.
    state: Any = attrs.field(default=None, eq=False, repr=False)


class Modifiers(str):
    """The modifier letters that apply to an event, its group's included."""

    __slots__ = ()

    def _excludes(self, level: str) -> bool:
        return level not in self and ("u" in self or "k" in self or "h" in self)

    @property
    def exclude_user(self) -> bool:
        return self._excludes("u")

    @property
    def exclude_kernel(self) -> bool:
        return self._excludes("k")

    @property
    def exclude_hv(self) -> bool:
        return self._excludes("h")

    @property
    def exclude_idle(self) -> bool:
        return "I" in self

    @property
    def exclude_host(self) -> bool:
        return "G" in self and "H" not in self

    @property
    def exclude_guest(self) -> bool:
        return "H" in self and "G" not in self

    @property
    def pinned(self) -> bool:
        return "D" in self

    @property
    def exclusive(self) -> bool:
        return "e" in self

    @property
    def precise_ip(self) -> int:
        return self.count("p")

    @property
    def precise_max(self) -> bool:
        """Use the highest precision that the PMU offers."""
        return "P" in self

    @property
    def sample_read(self) -> bool:
        return "S" in self

    @property
    def weak(self) -> bool:
        """If the group cannot be scheduled together, count its members apart."""
        return "W" in self


@attrs.frozen(kw_only=True)
class ResolvedEvent(Event):
    """An event that the user asked for: all of the listed event, and how it was asked for."""

    #: As for an `Event`, with the default filled in.
    type: int
    #: As `type`.
    config: int
    #: The PMU that counts it.
    pmu: Pmu
    #: The name of its row in the results.
    label: str
    #: The text that it was resolved from.
    text: str = ""
    #: The letters after its colon, and what they mean.
    modifiers: Modifiers = Modifiers()  # noqa: RUF009 - a str, so immutable
    #: A tracepoint or address filter.
    filter: str | None = None
    #: Events with the same number were written in one `{group}`, whose first member leads it.
    group: int | None = None
    #: Events with the same number are read by one expression. If they would take turns on the
    #: hardware, count them together where they fit. Several bundles may have the same event.
    bundle: int | None = None
    #: The least time between reads, in seconds, from `every=`.
    every: float | None = None
    #: Whether a command chose it by itself. Then reading it must not wake a sleeping device.
    unasked: bool = False
    #: The cgroup that it counts in, as `-G` named it.
    cgroup: str | None = None
    #: Neighbouring events with the same number, on PMUs that merge, add up to one row.
    merge: int | None = None
    #: The name and the terms that it was made from, to make it again on a device that returns.
    origin: tuple[str | None, tuple[Term, ...]] = attrs.field(default=(None, ()), repr=False)


class Term(NamedTuple):
    """One `name=value` between an event's slashes. Without `=`, the value is 1 and `bare` true."""

    #: The text before `=`.
    name: str
    #: A number where the text is one.
    value: int | str = 1
    #: Where it starts in the user's string, for an `EventError`.
    position: int = 0
    #: Whether it was written without `=`.
    bare: bool = False

    @property
    def text(self) -> str:
        """The value as it was typed, less any quotes: `007` or `0x1f`, and not their numbers."""
        return getattr(self, "_typed", None) or str(self.value)


class TypedTerm(Term):
    """A term whose number was not typed as Python prints it."""

    _typed: str


@attrs.frozen(kw_only=True, field_transformer=positional("name", "expression"))
class Metric:
    """A figure derived from events, in perf's expression language.

    Names in `expression` are looked up on the metric's own PMU first. A metric that several
    devices or kinds of core list is computed for each of them.
    """

    #: What users give to `-M`.
    name: str = attrs.field(kw_only=False)
    #: As after `-M name=`. If empty, it is a total: the sum of the metrics that name it in
    #: `adds_to`, over all plugins and devices. It has no number if one of those has none.
    expression: str = attrs.field(kw_only=False)
    #: That of the result, after `scale`.
    unit: str = ""
    #: Multiplies the result for display, as 100 does for `%`.
    scale: float = 1
    #: The groups that select it. Join `overview` to appear in `pmuctl stat -M overview`.
    groups: tuple[str, ...] = attrs.field(default=(), converter=names)
    #: One line, for `pmuctl list`.
    description: str = ""
    #: As for an `Event`. If this machine lacks one of its events, that is no fault of the plugin.
    defined_by: str = ""
    #: As for a `Pmu`. By default its events', or `work` if theirs differ.
    subject: Subject = attrs.field(default="", validator=is_subject)
    #: What the figure rests on, where that varies; said beside it.
    source: str | None = None
    #: Withhold the figure unless the counters' steps are fine enough for this relative error.
    tolerance: float | None = None
    #: The most that is possible, in `unit`. Up to 5% more shows as that, and more is withheld.
    at_most: float | None = None
    #: The total that it is a part of, such as `energy_total`; declare that name too. Parts must
    #: not overlap, and those of `redundant` PMUs are left out. So are those of absent PMUs, which
    #: narrows the total if they share a group. A part with `missing` and no expression holds its
    #: device's place, unless another PMU of that device fills it.
    adds_to: str = ""
    #: As for an `Event`.
    unique: bool = False
    #: Whether it is shown in place of its events, as all of `overview` is, and not beside them.
    hides_events: bool = False
    #: Shown by `pmuctl top` unasked, as for an event.
    headline: bool | str = False
    #: Why it cannot be computed here, as for an event.
    missing: Missing | None = None
