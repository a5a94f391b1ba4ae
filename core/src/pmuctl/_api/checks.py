"""Checks with known answers, which a plugin supplies to `pmuctl doctor --verify`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

import attrs

if TYPE_CHECKING:
    from pmuctl._api.pmu import Pmu
    from pmuctl._api.readings import Missing
    from pmuctl._resolve.catalog import Catalog


@attrs.frozen
class Comparison:
    """What a check found. It agrees if `measured` is within `allowed`."""

    #: What pmuctl counted.
    measured: float
    #: The known answer, or what another source says.
    expected: float
    #: That of both numbers.
    unit: str = ""
    #: The least and the greatest that `measured` may be; by default, just `expected`.
    allowed: tuple[float, float] | None = attrs.field(default=None, kw_only=True)
    #: Something more that the check learnt, as a clause.
    note: str | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class Check:
    """One small workload with a known answer. It should take under two seconds."""

    #: What is compared with what, such as `page faults against pages touched`.
    name: str
    #: Does the work. If it cannot tell, it returns `Missing` or raises `NotCountedError`.
    run: Callable[[], Comparison | Missing]
    #: The PMU that it tests, if it is one PMU's.
    pmu: Pmu | None = attrs.field(default=None, kw_only=True)


class Trial(Protocol):
    """What a plugin's `list_checks(trial)` is given."""

    @property
    def catalog(self) -> Catalog:
        """For `Session`, `measure` and `Counter`. Other plugins may not be installed."""

    @property
    def pmus(self) -> Sequence[Pmu]:
        """The plugin's own that are present; with `--device`, less those of other drives."""

    @property
    def can_write(self) -> bool:
        """Whether `--device` named a folder."""

    def write(self) -> int:
        """Writes random bytes to the one file in that folder, syncs it, and says how many."""
