"""One plugin: importing it, and calling its hooks so that a failure affects no other plugin."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import attrs
import pluggy

from pmuctl._api.errors import EventError, PluginError, PmuctlError, UsageError
from pmuctl._api.events import Event, Metric, Term
from pmuctl._api.hooks import API_VERSION, Hooks
from pmuctl._api.host import Host
from pmuctl._api.pmu import Pmu
from pmuctl._api.readings import Missing
from pmuctl._api.secrets import concealed, has_secrets
from pmuctl._plugins import ranges, watchdog
from pmuctl._plugins.entries import Entry
from pmuctl._plugins.watchdog import Overdue
from pmuctl._plugins.workers import CallQueue, Workers

_Item = TypeVar("_Item")

REQUIRED_HOOKS = ("discover", "list_events", "read")
_LEAST_HOOK_TIMEOUT = 5.0
#: The multiple of the hook timeout for an import: a large library takes seconds from a cold disk.
_IMPORT_PATIENCE = 4


def hook_timeout(read_timeout: float) -> float:
    """The seconds for a hook that should not block at all. It allows for a very busy machine."""
    return max(read_timeout, _LEAST_HOOK_TIMEOUT)


def describe(cause: BaseException) -> str:
    """An exception on one line. Raises it again if it may be the user's Ctrl-C."""
    if watchdog.could_be_ctrl_c(cause):
        raise cause
    try:
        said = " ".join(str(cause).split())
    except Exception:
        said = ""
    if isinstance(cause, (PmuctlError, Overdue)):
        return said
    return f"{type(cause).__name__}: {said}".rstrip(": ")


class Plugin:
    """Its methods raise only `PluginError` and, where a hook may, `EventError` or `UsageError`."""

    def __init__(
        self, entry: Entry, workers: Workers | None = None, timeout: float = _LEAST_HOOK_TIMEOUT
    ) -> None:
        self.entry = entry
        self.name = entry.name
        self.implementation: object = None
        self.types: range | None = None
        self.load_seconds: float | None = None
        self._settings: dict[str, Any] = {}
        #: Why it could not be loaded, or could not discover.
        self.error: PluginError | None = None
        #: For its calls that belong to no device.
        self.queue = CallQueue(self.name, self.name)
        self._workers = workers
        self._timeout = timeout
        #: Set once a hook that deals with names has hung, so that it costs that wait only once.
        self._overdue: Overdue | None = None
        self._hooks: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {}

    def __str__(self) -> str:
        origin = f"{self.entry.distribution} {self.entry.version}".strip()
        return f"plugin {self.name} ({origin})"

    def fault(self, doing: str, cause: BaseException | str) -> PluginError:
        """The error to report for something that went wrong inside the plugin."""
        said = cause if isinstance(cause, str) else describe(cause)
        error = PluginError(f"{self} failed {doing}: {said}")
        error.__cause__ = None if isinstance(cause, str) else cause
        return error

    def load(self) -> None:
        """Imports the plugin and binds its hooks, or sets `error`."""
        if self.load_seconds is not None:
            return
        started = time.perf_counter()
        try:
            loaded = watchdog.call(self.entry.load, patience=_IMPORT_PATIENCE)
            self.implementation = loaded() if isinstance(loaded, type) else loaded
            self._bind_hooks(self.implementation)
            claim = getattr(self.implementation, "TYPE_RANGE", None)
            self.types = ranges.type_range(self.name, claim)
            self._configure()
        except BaseException as cause:
            self.error = self.fault("to load", cause)
        self.load_seconds = time.perf_counter() - started

    def _configure(self) -> None:
        if self.entry.settings or hasattr(self.implementation, "SETTINGS"):
            from pmuctl._plugins.settings import declared, values

            settings = declared(self.implementation)
            self._settings = watchdog.call(values, self.name, settings, self.entry.settings)

    def check_settings(self) -> None:
        """Raises `UsageError` for one that it refuses."""
        self.load()
        if self.error is not None and isinstance(self.error.__cause__, UsageError):
            raise self.error.__cause__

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
            _refuse_odd_hooks(name, caller.get_hookimpls())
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

    def discover(self, host: Host, timeout: float | None = None) -> list[Pmu]:
        """Its PMUs with their types. If it fails part-way, those found so far are released."""
        pmus: list[Pmu] = []
        # Even sysfs can block, and a thread must not outlast a plugin that needs none.
        workers = Workers()
        was_stuck = self.queue.busy
        try:
            workers.call(self.queue, lambda: self._discover(host, pmus), timeout or self._timeout)
        except BaseException as cause:
            if pmus or not was_stuck:
                workers.finish([(self.queue, lambda: list(map(self.exit, pmus)))], self._timeout)
            raise self.fault("in discover", cause) from cause
        finally:
            workers.close()
        return pmus

    def _discover(self, host: Host, pmus: list[Pmu]) -> None:
        assert self.types is not None
        hook = self.bind("discover", host=host, settings=dict(self._settings))
        for position, found in enumerate(hook() or ()):
            (pmu,) = _checked("discover", [found], Pmu)
            index = position if pmu.index is None else pmu.index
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

    def _ask(self, hook: str, pmu: Pmu, question: Callable[[], _Item]) -> _Item:
        """Calls a hook that deals with names, under a deadline where one can be had."""
        try:
            if self._overdue is not None:
                raise self._overdue.with_traceback(None)
            timeout = max(self._timeout, pmu.timeout or 0)
            if not pmu.may_block or watchdog.is_watching() or watchdog.is_in_hook():
                return watchdog.call(question, patience=timeout / self._timeout)
            return (self._workers or Workers()).call(self.queue, question, timeout)
        except BaseException as cause:
            if isinstance(cause, EventError) and hook != "list_events":
                raise
            if isinstance(cause, UsageError) and self._settings and not pmu.may_block:
                raise
            if isinstance(cause, Overdue) and self._overdue is None:
                self._overdue = cause
            raise self.fault(f"in {hook}", cause) from cause

    def list_events(
        self, pmu: Pmu, *, probe: bool, metrics_only: bool = False, named: str | None = None
    ) -> list[Event | Metric]:
        hook = self.bind(
            "list_events", pmu=pmu, probe=probe, metrics_only=metrics_only, named=named
        )
        listed: list[Any] = self._ask(
            "list_events", pmu, lambda: _checked("list_events", hook() or (), Event, Metric)
        )
        events = (at for at, item in enumerate(listed) if isinstance(item, Event))
        for config, at in enumerate(events):
            if listed[at].config is None:
                listed[at] = attrs.evolve(listed[at], config=config)
        return listed

    def check_alias(self, pmu: Pmu, name: str, *, last_resort: bool) -> list[Event] | None:
        def question() -> list[Event] | None:
            found = self.bind("check_alias", pmu=pmu, name=name, last_resort=last_resort)()
            found = [found] if isinstance(found, Event) else found
            return None if found is None else _checked("check_alias", found, Event)

        return self._ask("check_alias", pmu, question) if "check_alias" in self._hooks else None

    def config_terms(self, pmu: Pmu, event: Event | None, terms: tuple[Term, ...]) -> Event | None:
        def question() -> Event | None:
            built = self.bind("config_terms", pmu=pmu, event=event, terms=terms)()
            return None if built is None else _checked("config_terms", [built], Event)[0]

        return self._ask("config_terms", pmu, question) if "config_terms" in self._hooks else None

    def exit(self, pmu: Pmu) -> PluginError | None:
        try:
            watchdog.call(self.bind("exit", pmu=pmu))
        except BaseException as cause:
            return self.fault("in exit", cause)
        return None


def _refuse_odd_hooks(name: str, hooks: list[Any]) -> None:
    """Each hook is called directly, so pluggy's ways of chaining them would be ignored."""
    if len({hook.function for hook in hooks}) > 1:
        raise PluginError(f"it has {len(hooks)} implementations of the hook {name}", "keep one")
    if any(hook.opts.get("wrapper") or hook.opts.get("hookwrapper") for hook in hooks):
        raise PluginError(f"its hook {name} is a wrapper", "mark it with a plain @hookimpl")


def _checked(hook: str, found: Iterable[object], *kinds: type[_Item]) -> list[_Item]:
    items: list[_Item] = []
    for item in found:
        if not isinstance(item, kinds):
            raise TypeError(f"{hook} gave {item!r:.60}, not {kinds[0].__name__}")
        _check_fields(item)
        items.append(_without_secrets(item) if has_secrets() else item)
    return items


def _without_secrets(item: Any) -> Any:
    if isinstance(item, Pmu):
        item = attrs.evolve(item, labels={k: concealed(text) for k, text in item.labels.items()})
        fields = ["identity", "device", "known_as"]
    else:
        fields = ["description", "caveat" if isinstance(item, Event) else "source"]
    texts = {field: concealed(text) for field in fields if (text := getattr(item, field))}
    return attrs.evolve(item, **texts)


def _check_fields(item: Any) -> None:
    """Refuses the values that would otherwise fail later, inside the core."""
    if isinstance(item, Pmu):
        texts = [item.identity, item.device, *item.aliases, *item.labels, *item.labels.values()]
        numbers: list[Any] = [item.timeout or 0, item.every or 0]
    elif isinstance(item, Event):
        texts = [item.unit, item.description, item.topic, *item.aliases, *item.bit_names]
        optional = item.max_gap, item.expression_scale, item.step, item.refresh, item.max_rate
        numbers = [item.scale, item.offset, *filter(None, (*optional, item.unasked_every))]
        numbers += [item.min_window or 0]
        if not all(isinstance(n or 0, int) for n in (item.type, item.config, item.wraps_at)):
            raise TypeError(f"the type, config and wraps_at of {item.name!r} must be integers")
    else:
        texts, numbers = [item.expression, item.unit, item.description, *item.groups], [item.scale]
        numbers += [item.at_most or 0]
    texts += [getattr(item, f, None) or "" for f in ("caveat", "source", "adds_to", "known_as")]
    texts.append(getattr(item, "defined_by", ""))
    why = item.absent if isinstance(item, Pmu) else item.missing
    if not isinstance(why, Missing | None):
        raise TypeError(f"why {item.name!r} is missing or absent must be given as a Missing")
    if not item.name or not all(isinstance(text, str) for text in (item.name, *texts)):
        raise TypeError(f"the names, labels and units of {item.name!r} must be strings")
    if not all(isinstance(number, (int, float)) and number - number == 0 for number in numbers):
        raise TypeError(f"the scale and other figures of {item.name!r} must be finite numbers")
