"""One plugin: importing it, and calling its hooks so that its faults stay its own."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import attrs
import pluggy

from pmuctl._api.errors import EventError, PluginError, PmuctlError
from pmuctl._api.events import Event, Metric, Term
from pmuctl._api.hooks import API_VERSION, Hooks
from pmuctl._api.host import Host
from pmuctl._api.pmu import Pmu
from pmuctl._api.readings import Missing
from pmuctl._plugins import ranges
from pmuctl._plugins.entries import Entry

_Item = TypeVar("_Item")

REQUIRED_HOOKS = ("discover", "list_events", "read")
#: What a plugin can raise that must not end the program. Ctrl-C still does.
FAULTS = (Exception, SystemExit)


class Plugin:
    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.name = entry.name
        self.implementation: object = None
        self.types: range | None = None
        self.load_seconds: float | None = None
        #: Why it could not be loaded, or could not discover.
        self.error: PluginError | None = None
        self._hooks: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {}

    def __str__(self) -> str:
        origin = f"{self.entry.distribution} {self.entry.version}".strip()
        return f"plugin {self.name} ({origin})"

    def fault(self, doing: str, cause: BaseException | str) -> PluginError:
        """The error to report for something that went wrong inside the plugin."""
        if isinstance(cause, str):
            return PluginError(f"{self} failed {doing}: {cause}")
        said = " ".join(str(cause).split())
        if not isinstance(cause, PmuctlError):
            said = f"{type(cause).__name__}: {said}".rstrip(": ")
        error = PluginError(f"{self} failed {doing}: {said}")
        error.__cause__ = cause
        return error

    def load(self) -> None:
        """Imports the plugin and binds its hooks, or sets `error`."""
        started = time.perf_counter()
        try:
            loaded = self.entry.load()
            self.implementation = loaded() if isinstance(loaded, type) else loaded
            self._bind_hooks(self.implementation)
            claim = getattr(self.implementation, "TYPE_RANGE", None)
            self.types = ranges.type_range(self.name, claim)
        except FAULTS as cause:
            self.error = self.fault("to load", cause)
        self.load_seconds = time.perf_counter() - started

    def _bind_hooks(self, implementation: object) -> None:
        needed = getattr(implementation, "API_VERSION", API_VERSION)
        if needed > API_VERSION:
            raise PluginError(
                f"it was written for plugin API {needed}, and this pmuctl has {API_VERSION}",
                "upgrade pmuctl-core",
            )
        # A manager of its own: pluggy broadcasts, but each PMU has one owner.
        manager = pluggy.PluginManager("pmuctl")
        manager.add_hookspecs(Hooks)
        manager.register(implementation, self.name)
        manager.check_pending()
        for name, caller in vars(manager.hook).items():
            for hook in caller.get_hookimpls():
                offered = caller.spec.argnames if caller.spec else ()
                wanted = (*hook.argnames, *hook.kwargnames)
                self._hooks[name] = hook.function, tuple(a for a in wanted if a in offered)
        if lacking := [name for name in REQUIRED_HOOKS if name not in self._hooks]:
            raise PluginError(
                f"it lacks the hook {' and '.join(lacking)}", "define it and mark it @hookimpl"
            )

    def has_hook(self, hook: str, argument: str | None = None) -> bool:
        return hook in self._hooks and (argument is None or argument in self._hooks[hook][1])

    def bind(self, hook: str, **arguments: object) -> Callable[[], Any]:
        """The hook with the arguments it wants; one that is not defined returns None."""
        function, wanted = self._hooks.get(hook, (lambda: None, ()))
        return functools.partial(function, **{name: arguments[name] for name in wanted})

    def _collect(self, hook: str, found: Iterable[object], *kinds: type[_Item]) -> list[_Item]:
        items: list[_Item] = []
        for item in found:
            if not isinstance(item, kinds):
                raise TypeError(f"{hook} gave {item!r:.60}, not {kinds[0].__name__}")
            _check_fields(item)
            items.append(item)
        return items

    def discover(self, host: Host) -> list[Pmu]:
        """Its PMUs with their types. If it fails part-way, those found so far are released."""
        assert self.types is not None
        pmus: list[Pmu] = []
        try:
            for place, found in enumerate(self.bind("discover", host=host)() or ()):
                (pmu,) = self._collect("discover", [found], Pmu)
                index = place if pmu.index is None else pmu.index
                absent = pmu.absent and attrs.evolve(pmu.absent, unsupported=True)
                number = self.types.start + index
                pmus.append(
                    attrs.evolve(pmu, index=index, plugin=self.name, type=number, absent=absent)
                )
                if pmus[-1].type not in self.types:
                    raise PluginError(
                        f"the index {index} of {pmu.name} is outside its type range "
                        f"{ranges.describe(self.types)}",
                        "use smaller indexes or claim a larger TYPE_RANGE",
                    )
            if len({pmu.name for pmu in pmus}) < len(pmus):
                raise PluginError("two of its PMUs have one name", "give each a stable suffix")
        except FAULTS as cause:
            for pmu in pmus:
                self.exit(pmu)
            raise self.fault("in discover", cause) from cause
        return pmus

    def list_events(
        self, pmu: Pmu, *, probe: bool, metrics_only: bool = False
    ) -> list[Event | Metric]:
        try:
            found = (
                self.bind("list_events", pmu=pmu, probe=probe, metrics_only=metrics_only)() or ()
            )
            listed: list[Any] = self._collect("list_events", found, Event, Metric)
        except FAULTS as cause:
            raise self.fault("in list_events", cause) from cause
        place = 0
        for index, item in enumerate(listed):
            if isinstance(item, Event):
                if item.config is None:
                    listed[index] = attrs.evolve(item, config=place)
                place += 1
        return listed

    def check_alias(self, pmu: Pmu, name: str, *, last_resort: bool) -> list[Event] | None:
        if "check_alias" not in self._hooks:
            return None
        try:
            found = self.bind("check_alias", pmu=pmu, name=name, last_resort=last_resort)()
            if isinstance(found, Event):
                found = [found]
            return None if found is None else self._collect("check_alias", found, Event)
        except EventError:
            raise
        except FAULTS as cause:
            raise self.fault("in check_alias", cause) from cause

    def config_terms(self, pmu: Pmu, event: Event | None, terms: tuple[Term, ...]) -> Event | None:
        if "config_terms" not in self._hooks:
            return None
        try:
            built = self.bind("config_terms", pmu=pmu, event=event, terms=terms)()
            return None if built is None else self._collect("config_terms", [built], Event)[0]
        except EventError:
            raise
        except FAULTS as cause:
            raise self.fault("in config_terms", cause) from cause

    def exit(self, pmu: Pmu) -> PluginError | None:
        try:
            self.bind("exit", pmu=pmu)()
        except FAULTS as cause:
            return self.fault("in exit", cause)
        return None


def _check_fields(item: Any) -> None:
    """Refuses the values that would otherwise fail later, inside the core."""
    if isinstance(item, Pmu):
        texts = [item.identity, *item.aliases, *item.labels, *item.labels.values()]
        numbers: list[Any] = []
    elif isinstance(item, Event):
        texts = [item.unit, item.description, item.topic, *item.aliases, *item.bit_names]
        numbers = [item.scale, item.offset, item.max_gap or 0, item.expression_scale or 0]
        if not all(isinstance(n or 0, int) for n in (item.type, item.config, item.wraps_at)):
            raise TypeError(f"the type, config and wraps_at of {item.name!r} must be integers")
    else:
        texts, numbers = [item.expression, item.unit, item.description, *item.groups], [item.scale]
    texts += [getattr(item, field, None) or "" for field in ("caveat", "source")]
    why = item.absent if isinstance(item, Pmu) else item.missing
    if not isinstance(why, Missing | None):
        raise TypeError(f"why {item.name!r} is missing or absent must be given as a Missing")
    if not item.name or not all(isinstance(text, str) for text in (item.name, *texts)):
        raise TypeError(f"the names, labels and units of {item.name!r} must be strings")
    if not all(isinstance(number, (int, float)) and number - number == 0 for number in numbers):
        raise TypeError(f"the scale and other figures of {item.name!r} must be finite numbers")
