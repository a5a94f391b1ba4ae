"""`perf stat` for everything that has a counter.

`__all__` is the whole public API, for programs and for plugins. Names are imported on first use,
so that a command pays only for what it needs.
"""

from __future__ import annotations

TYPE_CHECKING = False  # as typing's, without the cost of importing typing
if TYPE_CHECKING:
    from pmuctl._api.checks import Check, Comparison, Trial
    from pmuctl._api.errors import (
        CommandError,
        DeviceLost,
        EventError,
        ExpressionError,
        NotCountedError,
        PluginError,
        PmuctlError,
        TargetError,
        UnknownRowError,
        UsageError,
    )
    from pmuctl._api.events import Event, Metric, Modifiers, ResolvedEvent, Term
    from pmuctl._api.histogram import Histogram
    from pmuctl._api.hooks import API_VERSION, hookimpl
    from pmuctl._api.host import Host, list_folder, parse_cpu_list, read_text
    from pmuctl._api.nvme_guard import NvmeGuard
    from pmuctl._api.pmu import Capability, Pmu, Scope
    from pmuctl._api.processes import ProcessStat, ProcessTree
    from pmuctl._api.readings import (
        DirectReader,
        Incomplete,
        Lagging,
        Missing,
        Narrowed,
        Opened,
        Range,
        Reading,
        Reset,
    )
    from pmuctl._api.root import run_as_root
    from pmuctl._api.run import Run
    from pmuctl._api.settings import Setting
    from pmuctl._api.sysfs import drive_serial, safe_name
    from pmuctl._api.target import MeasuredCommand, Target
    from pmuctl._api.text import printable
    from pmuctl._cli.output import Output, say
    from pmuctl._cli.targets import add_target_arguments, chosen_target
    from pmuctl._library.counter import Counter
    from pmuctl._library.listing import Listed, list_events, read
    from pmuctl._library.loading import load
    from pmuctl._library.recorded import Recorded
    from pmuctl._library.region import Region, measure
    from pmuctl._library.result import Count, Result
    from pmuctl._library.session import Session, intervals
    from pmuctl._measure.command import Command
    from pmuctl._measure.ending import Ending
    from pmuctl._measure.tasks import complete_target, threads_of
    from pmuctl._record.reader import RecordingError
    from pmuctl._resolve.catalog import Catalog
    from pmuctl._sources.interrupts import Interrupts
    from pmuctl._sources.launch import Launcher
    from pmuctl._work import count, mark

__version__ = "0.2.0"

__all__ = [
    "API_VERSION",
    "Capability",
    "Catalog",
    "Check",
    "Command",
    "CommandError",
    "Comparison",
    "Count",
    "Counter",
    "DeviceLost",
    "DirectReader",
    "Ending",
    "Event",
    "EventError",
    "ExpressionError",
    "Histogram",
    "Host",
    "Incomplete",
    "Interrupts",
    "Lagging",
    "Launcher",
    "Listed",
    "MeasuredCommand",
    "Metric",
    "Missing",
    "Modifiers",
    "Narrowed",
    "NotCountedError",
    "NvmeGuard",
    "Opened",
    "Output",
    "PluginError",
    "Pmu",
    "PmuctlError",
    "ProcessStat",
    "ProcessTree",
    "Range",
    "Reading",
    "Recorded",
    "RecordingError",
    "Region",
    "Reset",
    "ResolvedEvent",
    "Result",
    "Run",
    "Scope",
    "Session",
    "Setting",
    "Target",
    "TargetError",
    "Term",
    "Trial",
    "UnknownRowError",
    "UsageError",
    "add_target_arguments",
    "chosen_target",
    "complete_target",
    "count",
    "drive_serial",
    "hookimpl",
    "intervals",
    "list_events",
    "list_folder",
    "load",
    "mark",
    "measure",
    "parse_cpu_list",
    "printable",
    "read",
    "read_text",
    "run_as_root",
    "safe_name",
    "say",
    "threads_of",
]

_MODULES = {
    "_api.checks": "Check Comparison Trial",
    "_api.errors": "CommandError DeviceLost EventError ExpressionError NotCountedError "
    "PluginError PmuctlError TargetError UnknownRowError UsageError",
    "_api.events": "Event Metric Modifiers ResolvedEvent Term",
    "_api.histogram": "Histogram",
    "_api.hooks": "API_VERSION hookimpl",
    "_api.host": "Host list_folder parse_cpu_list read_text",
    "_api.nvme_guard": "NvmeGuard",
    "_api.pmu": "Capability Pmu Scope",
    "_api.processes": "ProcessStat ProcessTree",
    "_api.readings": "DirectReader Incomplete Lagging Missing Narrowed Opened Range Reading Reset",
    "_api.root": "run_as_root",
    "_api.run": "Run",
    "_api.settings": "Setting",
    "_api.sysfs": "drive_serial safe_name",
    "_api.target": "MeasuredCommand Target",
    "_api.text": "printable",
    "_cli.output": "Output say",
    "_cli.targets": "add_target_arguments chosen_target",
    "_library.counter": "Counter",
    "_library.listing": "Listed list_events read",
    "_library.loading": "load",
    "_library.recorded": "Recorded",
    "_library.region": "Region measure",
    "_library.result": "Count Result",
    "_library.session": "Session intervals",
    "_measure.command": "Command",
    "_measure.ending": "Ending",
    "_measure.tasks": "complete_target threads_of",
    "_record.reader": "RecordingError",
    "_resolve.catalog": "Catalog",
    "_sources.interrupts": "Interrupts",
    "_sources.launch": "Launcher",
    "_work": "count mark",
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
