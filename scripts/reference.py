"""Writes docs/events.md and docs/hooks.md from the installed code: python scripts/reference.py"""

import inspect
import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs

import pmuctl
from pmuctl._api.hooks import Hooks
from pmuctl.testing import Tree
from pmuctl_nvml import _events as nvml_events

DOCS = Path(__file__).resolve().parents[1] / "docs"
NOTICE = "<!-- Written by scripts/reference.py. -->"
# A chip's events are known only from its files.
SENSORS = "temp1 in0 curr1 power1 energy1 fan1 humidity1 freq1"
MACHINE = {f"sys/class/hwmon/hwmon0/{sensor}_input": "1" for sensor in SENSORS.split()}
MACHINE["sys/class/hwmon/hwmon0/name"] = "chip"
# Some metrics join their groups only where the hardware is there.
PORT = "sys/class/infiniband/card/ports/1"
MACHINE |= {f"{PORT}/counters/port_{way}_data": "1" for way in ("rcv", "xmit")}
GROUPS = {metric.name: metric.groups for metric in nvml_events.metrics({}, is_card=True)}
GROUPS |= dict.fromkeys(
    ("platform_energy", "platform_power"), ("energy and overview, if there is no package zone",)
)
TYPES = (
    "Pmu Scope Event Metric ResolvedEvent Term Target MeasuredCommand Host Missing Opened "
    "Narrowed Reset Lagging "
    "Incomplete Range Histogram Setting Check Comparison"
)
HELPERS = (
    "read_text list_folder parse_cpu_list safe_name drive_serial run_as_root "
    "NvmeGuard ProcessTree ProcessStat Trial Run"
)
SUBCOMMAND_HELPERS = (
    "add_target_arguments chosen_target complete_target threads_of Launcher Command Interrupts "
    "Ending Session Output say printable"
)
#: The fields of `Event` that few plugins need. The rest are for every plugin.
EVENT_FIELDS = {
    "For presentation": "topic defined_by category bit_names expression_scale on_request "
    "headline warn_above deprecated",
    "For devices": "since_open min_window passive unique unasked_every",
    "For kernel events": "type config1 config2 config3 settings per_package cpus",
}


def table(heading: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [[cell.replace("|", r"\|") for cell in row] for row in [heading, *rows]]
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if lines[2:] else ""


def events_page() -> Iterator[str]:
    yield "# Events and metrics"
    yield (
        "These are the events and metrics that the bundled plugins know. `pmuctl list` shows those "
        "of your machine, which include its own sensors, GPU engines, tracepoints, and PMU and "
        "vendor events. Plain counts, ratios and flags have no unit. Ask for a metric that is in "
        "no group by its name, as in `-M nvme_waf`."
    )
    with tempfile.TemporaryDirectory() as root, Tree(root, MACHINE).catalog() as catalog:
        offers = catalog.offers(catalog.pmus(), probe=False)
    pmus = sorted(offers, key=lambda pmu: pmu.plugin)
    for plugin, own in itertools.groupby(pmus, key=lambda pmu: pmu.plugin):
        items = {item.name: item for pmu in own for item in offers[pmu]}.values()
        events = [e for e in items if isinstance(e, pmuctl.Event) and e.category != "cache"]
        metrics = [item for item in items if isinstance(item, pmuctl.Metric)]
        yield f"## [{plugin}](plugins/{plugin}.md)" if events or metrics else ""
        yield table(
            ("Event", "Kind", "Unit", "Description"),
            ((code(e.name, *e.aliases), e.kind, e.unit or "none", e.description) for e in events),
        )
        yield table(
            ("Metric", "Groups", "Unit", "Description"),
            ((code(m.name), groups_of(m), m.unit or "none", m.description) for m in metrics),
        )


def groups_of(metric: pmuctl.Metric) -> str:
    return ", ".join(metric.groups or GROUPS.get(metric.name, ())) or "none"


def code(*names: str) -> str:
    return ", ".join(f"`{name}`" for name in names)


def hooks_page() -> Iterator[str]:
    yield "# Hooks"
    yield (inspect.getdoc(inspect.getmodule(Hooks)) or "").partition("\n\n")[2]
    yield (
        "[Writing a plugin](writing-a-plugin.md) shows the hooks in use. A package announces its "
        "plugin with these entry points:"
    )
    same = "The same as in `pmuctl.plugins`"
    yield table(
        ("Entry-point group", "Name", "Value"),
        [
            ("`pmuctl.plugins`", "The plugin's name", "The plugin's module or class"),
            (
                "`pmuctl.names`",
                "A glob of the names that the plugin knows without a PMU before them. "
                "A plugin that declares none may be asked about any name.",
                same,
            ),
            ("`pmuctl.pmus`", "A glob of PMU names that don't start with the plugin's name", same),
            ("`pmuctl.commands`", "A subcommand's name", "A module with `add_arguments` and `run`"),
        ],
    )
    for name, hook in vars(Hooks).items():
        if not name.startswith("_"):
            yield f"## `{name}({', '.join(list(inspect.signature(hook).parameters)[1:])})`"
            yield inspect.getdoc(hook) or ""
    for name in TYPES.split():
        kind = getattr(pmuctl, name)
        yield f"## `{name}`"
        yield inspect.getdoc(kind) or ""
        groups = EVENT_FIELDS if name == "Event" else {}
        heading_of = {code(field): head for head, own in groups.items() for field in own.split()}
        for heading in "Field", *groups:
            rows = (row for row in fields(kind) if heading_of.get(row[0], "Field") == heading)
            yield table((heading, "Meaning"), rows)
        if name in ("Term", "Histogram", "MeasuredCommand"):
            yield table(("Member", "Meaning"), methods(kind))
    yield "## Helpers"
    for name in HELPERS.split():
        yield from helper(name, getattr(pmuctl, name))
    yield "## Helpers for subcommands"
    yield "`pmuctl sample` is built from these. Where one takes a `Host`, pass `catalog.host`."
    for name in SUBCOMMAND_HELPERS.split():
        yield from helper(name, getattr(pmuctl, name))


def helper(name: str, offered: object) -> Iterator[str]:
    """A function, or a class with its fields and public methods."""
    is_plain = attrs.has(offered) or offered in (pmuctl.Trial, pmuctl.Run)
    yield f"### `{name}{'' if is_plain else parameters(offered)}`"
    yield inspect.getdoc(offered) or ""
    if inspect.isclass(offered):
        yield table(
            ("Member", "Meaning"), [*fields(offered), *attributes(offered), *methods(offered)]
        )


def methods(kind: type) -> Iterator[tuple[str, str]]:
    for name in vars(kind):
        member = getattr(kind, name) if name[0] != "_" else None
        is_field = inspect.ismemberdescriptor(member) or name in getattr(kind, "_fields", ())
        if member is not None and not is_field:
            yield code(name + parameters(member)), " ".join((inspect.getdoc(member) or "").split())


def parameters(offered: object) -> str:
    if not callable(offered):
        return ""
    given = [each for each in inspect.signature(offered).parameters.values() if each.name != "self"]
    plain = [each.replace(annotation=each.empty) for each in given if each.name[0] != "_"]
    return re.sub(r"=<[^>]*>", "=…", str(inspect.Signature(plain)))


def fields(kind: type) -> Iterator[tuple[str, str]]:
    """Each field of a class, with the `#:` comment above it."""
    pattern = r"((?:    #: .*\n)*)^    (\w+)(?:: \w| = \").*"
    for comment, name in re.findall(pattern, inspect.getsource(kind), re.MULTILINE):
        yield code(name), " ".join(comment.replace("#:", "").split())


def attributes(kind: type) -> Iterator[tuple[str, str]]:
    """Those that are set with a `#:` comment."""
    pattern = r"((?:        #: .*\n)+)        self\.([a-z]\w*)"
    for comment, name in re.findall(pattern, inspect.getsource(kind)):
        yield code(name), " ".join(comment.replace("#:", "").split())


def pages() -> dict[str, str]:
    parts = {"events.md": events_page(), "hooks.md": hooks_page()}
    return {name: "\n\n".join(filter(None, [*each, NOTICE])) + "\n" for name, each in parts.items()}


if __name__ == "__main__":
    for file, text in pages().items():
        (DOCS / file).write_text(text)
