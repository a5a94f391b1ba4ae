"""The names that perf has fixed, and that the core therefore knows though plugins supply them."""

#: The metric groups that are counted without -e, and with each further -d.
DEFAULT_GROUPS = ("Default", "Default2", "Default3", "Default4")
#: The metric groups of `--td-level` 1 and 2. Each has the levels before it too.
TOPDOWN_GROUPS = ("Topdown", "Topdown2")
#: In an expression: the seconds for which its inputs were counted. It needs no plugin.
DURATION = "duration_time"
#: The constant that is 1 if CPUs are measured, and 0 if tasks are.
TARGET_CPU = "target_cpu"
#: Without a PMU these mean the CPU's events, though uncore PMUs have some of the names too.
GENERIC_EVENTS = frozenset(
    [
        "cycles",
        "cpu-cycles",
        "instructions",
        "cache-references",
        "cache-misses",
        "branches",
        "branch-instructions",
        "branch-misses",
        "bus-cycles",
        "ref-cycles",
        "stalled-cycles-frontend",
        "stalled-cycles-backend",
    ]
)
#: These tick alike on every CPU, so one CPU's may stand for a core's or a package's.
CLOCKS = ("tsc", "cpu-clock")
#: The setting that `explain` always shows, as perf's attributes always have it.
BREAKPOINT_TYPE = "bp_type"
#: `list`'s words for an event's category or, failing that, for its PMU's scope.
EVENT_TYPES = {
    "hw": "Hardware event",
    "sw": "Software event",
    "cache": "Hardware cache event",
    "tracepoint": "Tracepoint event",
    "device": "Device event",
    "target": "Tool event",
}
