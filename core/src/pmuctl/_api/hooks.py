"""The seven hooks. Their docstrings are the contract between the core and a plugin.

A plugin is a module or a class whose hooks carry `@hookimpl`. A hook takes only the arguments it
wants, by these names. `discover`, `list_events` and `read` are required. A hook that raises
or hangs costs the plugin its own rows and nothing more. What it prints becomes a note.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from contextlib import ExitStack

    from pmuctl._api.events import Event, Metric, ResolvedEvent, Term
    from pmuctl._api.histogram import Histogram
    from pmuctl._api.host import Host
    from pmuctl._api.pmu import Pmu
    from pmuctl._api.readings import Incomplete, Lagging, Missing, Range, Reading, Reset
    from pmuctl._api.target import Target

#: Rises when hooks or types gain something. A plugin that needs the addition says so with a
#: module-level `API_VERSION`, and an older core then refuses it by name.
API_VERSION = 2

hookspec = pluggy.HookspecMarker("pmuctl")
hookimpl = pluggy.HookimplMarker("pmuctl")


class Hooks:
    @hookspec
    def discover(self, host: Host, settings: Mapping[str, Any]) -> Iterable[Pmu]:
        """Yield the plugin's PMUs. Required.

        Read only sysfs and procfs, under `host`'s roots, and send no command to a device; ask a
        driver's library only where nothing else knows the devices. If the hardware is not there,
        yield one PMU with `absent` set, so that its events are explained instead of unknown. It is
        called again when a lost device is looked for.

        `settings` has a value for each `Setting` in the plugin's `SETTINGS`.
        """
        raise NotImplementedError

    @hookspec
    def list_events(
        self, pmu: Pmu, probe: bool, metrics_only: bool, named: str | None
    ) -> Iterable[Event | Metric]:
        """Yield the PMU's events and metrics, in the same order each time. Required.

        Only when `probe` is true may the device be asked what it supports; set `missing` on what
        it lacks. `probe` is false while names are resolved, so yield then every name that could
        exist. With `metrics_only`, events are ignored, so a long list of them may be left out.

        If some metrics come from a table that is slow to load, leave them out unless `probe` is
        true or `named` is set. `named` is a name, in lower case, that matched no listed metric,
        group or event. Yield the table's metric of that name, or the members of its group of that
        name; for `*`, yield them all.
        """
        raise NotImplementedError

    @hookspec
    def check_alias(self, pmu: Pmu, name: str, last_resort: bool) -> Iterable[Event] | None:
        """Return the events that `name` means on this PMU, without listing them all.

        `name` is a name, a glob, or a spelling of the plugin's own (`mem:0x1000:w`), without its
        modifiers. Return nothing (`[]`) if it is not this PMU's, or None for the default, which
        matches the names and aliases of `list_events`, ignoring case. Raise `EventError` if it is
        this PMU's but wrong. Send no command to a device.

        If no PMU knows a name, those that take `last_resort` are asked once more with it true:
        the time to load a costly table.
        """
        raise NotImplementedError

    @hookspec
    def config_terms(self, pmu: Pmu, event: Event | None, terms: Sequence[Term]) -> Event | None:
        """Return `event` with `terms` applied or, if `event` is None, one built from them.

        Called for every resolved event, also when `terms` is empty. The core has taken `name=`,
        `every=` and the term that names the event (`pmu/NAME/` or `pmu/event=NAME/`). Raise
        `EventError` with the term's position for one that is unknown or out of range. Return None
        for the default, which knows `config=` and `event=` with a listed event's config.
        """
        raise NotImplementedError

    @hookspec
    def open(
        self, pmu: Pmu, events: Sequence[ResolvedEvent], target: Target, cleanup: ExitStack
    ) -> Any:
        """Prepare one batch for reading; return a handle for `read`, or an `Opened`.

        A batch is all requested events of one PMU at one rate. PMUs of scope `EACH` or
        `LISTED_CPUS` instead get one batch for each `target.cpu` or `target.thread`, with all of
        the plugin's events there, and `pmu` is the first event's.

        Put whatever must be released on `cleanup`; the core closes it, also if `open` raises, and
        never while a call is running. Report single failures in `Opened.outcomes`. To fail the
        whole batch, return `Missing`, or raise `OSError` or `PmuctlError`. `ProcessLookupError`
        means that `target.thread` has ended, and drops the batch quietly.

        In a module, spare the builtin: `@hookimpl(specname="open")`.
        """
        raise NotImplementedError

    @hookspec
    def read(
        self, pmu: Pmu, events: Sequence[ResolvedEvent], handle: Any
    ) -> Sequence[Reading | Histogram | Range | Reset | Lagging | Incomplete] | Missing:
        """Take one snapshot of the batch. Required.

        Return, in the order of `events`, each one's raw reading as the source has it, or `Missing`:
        never a zero for what could not be read. The core subtracts, unwraps and scales. Integers
        stay exact; a float must be finite. Events that take turns on the hardware are given as
        `(values, enabled, running)`, which stands for the next `len(values)` events; make `values`
        anew each time. A reading that needs a warning is wrapped in `Reset`, `Lagging` or
        `Incomplete`.

        To fail the whole snapshot, return one `Missing`, or raise `OSError` or `PmuctlError`; the
        next tick tries again. Raise `DeviceLost` to be opened anew. Calls for one PMU never
        overlap, but unless `may_block` is false they come from other threads.
        """
        raise NotImplementedError

    @hookspec
    def exit(self, pmu: Pmu) -> None:
        """Release what `pmu.state` holds.

        Called exactly once for each PMU that `discover` yielded, after its batches are closed,
        also after errors. In a module, spare the builtin: `@hookimpl(specname="exit")`.
        """
