"""`perf stat` for everything that has a counter.

`__all__` is the whole public API, for programs and for plugins. Names are imported on first use,
so that a command pays only for what it needs.
"""

from __future__ import annotations

TYPE_CHECKING = False  # as typing's, without the cost of importing typing
if TYPE_CHECKING:
    from pmuctl._api.errors import (
        CommandError,
        DeviceLost,
        EventError,
        ExpressionError,
        NotCountedError,
        PluginError,
        PmuctlError,
        TargetError,
    )
    from pmuctl._api.events import Event, Metric, Modifiers, ResolvedEvent, Term
    from pmuctl._api.hooks import API_VERSION, hookimpl
    from pmuctl._api.host import Host, parse_cpu_list, read_text
    from pmuctl._api.pmu import Capability, Pmu, Scope
    from pmuctl._api.readings import DirectReader, Missing, Narrowed, Opened, Reading
    from pmuctl._api.target import Target

__version__ = "0.1.0"

__all__ = [
    "API_VERSION",
    "Capability",
    "CommandError",
    "DeviceLost",
    "DirectReader",
    "Event",
    "EventError",
    "ExpressionError",
    "Host",
    "Metric",
    "Missing",
    "Modifiers",
    "Narrowed",
    "NotCountedError",
    "Opened",
    "PluginError",
    "Pmu",
    "PmuctlError",
    "Reading",
    "ResolvedEvent",
    "Scope",
    "Target",
    "TargetError",
    "Term",
    "hookimpl",
    "parse_cpu_list",
    "read_text",
]

_MODULES = {
    "_api.errors": "CommandError DeviceLost EventError ExpressionError NotCountedError "
    "PluginError PmuctlError TargetError",
    "_api.events": "Event Metric Modifiers ResolvedEvent Term",
    "_api.hooks": "API_VERSION hookimpl",
    "_api.host": "Host parse_cpu_list read_text",
    "_api.pmu": "Capability Pmu Scope",
    "_api.readings": "DirectReader Missing Narrowed Opened Reading",
    "_api.target": "Target",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, offered in _MODULES.items():
            if name in offered.split():
                value = getattr(__import__(f"pmuctl.{module}", fromlist=[name]), name)
                globals()[name] = value
                return value
        raise AttributeError(f"module 'pmuctl' has no attribute '{name}'")
