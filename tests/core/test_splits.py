"""Rows for each cache, cluster and cgroup, and `stat record` and `stat report`."""

import json
import os

import pytest

from pmuctl._cli.main import main
from pmuctl.testing import Tree
from support.cli import json_lines, pmuctl

CPU = "sys/devices/system/cpu"
CGROUPS = {"": 1, "a": 10, "a/x": 100, "ab": 1000, "b.slice": 10_000}
#: At each read, `ticks` gains its CPU's number plus one, times its cgroup's weight.
PLUGIN = """
import itertools
from pmuctl import Event, Missing, Opened, Pmu, Scope, hookimpl
@hookimpl
def discover():
    return [Pmu("toy", scope=Scope.EACH, may_block=False), Pmu("toy_fan", may_block=False)]
@hookimpl
def list_events(pmu):
    names = ["turns"] if pmu.name == "toy_fan" else ["ticks", "ones", "broken", "flaky"]
    return [Event(name) for name in names]
@hookimpl(specname="open")
def opened(events, target):
    weight = int((target.cgroup / "weight").read_text()) if target.cgroup else 1
    failed = [Missing("no") if (e.name, target.cpu) == ("broken", 1) else None for e in events]
    return Opened((itertools.count(), target.cpu, weight), outcomes=failed)
@hookimpl
def read(handle, events):
    turn, cpu, weight = next(handle[0]), *handle[1:]
    gains = [weight * (cpu + 1) if event.name == "ticks" else 1 for event in events]
    return [
        Missing("busy") if (event.name, cpu) == ("flaky", 2) and turn else turn * gain
        for event, gain in zip(events, gains)
    ]
"""


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """One socket of four cores. Pairs of them share a cluster and an L2 cache."""
    tree = Tree(tmp_path, {f"{CPU}/online": "0-3", "toy.py": PLUGIN})
    for cpu in range(4):
        place = {"physical_package_id": 0, "core_id": cpu, "cluster_id": cpu // 2 * 8}
        tree.update({f"{CPU}/cpu{cpu}/topology/{name}": text for name, text in place.items()})
        caches = [(1, "Data", cpu), (1, "Instruction", "0-3")]
        caches += [(2, "Unified", "2-3" if cpu > 1 else "0-1"), (3, "Unified", "0-3")]
        for index, cache in enumerate(caches):
            files = zip(("level", "type", "shared_cpu_list"), cache, strict=True)
            tree.update({f"{CPU}/cpu{cpu}/cache/index{index}/{f}": text for f, text in files})
    tree.update({f"v2/{name}/weight": weight for name, weight in CGROUPS.items()})
    tree["proc/mounts"] = f"none {tmp_path}/v2 cgroup2 rw 0 0\n"
    monkeypatch.setenv("PMUCTL_PLUGINS", "none")
    monkeypatch.chdir(tmp_path)
    return tree


@pytest.fixture
def stat(tree, capfd):
    """Gives standard error."""

    def run(line, *more, status=0):
        own = "--root", str(tree.root), "--plugin-file", "toy.py"
        ended, said = main(["stat", *own, *line.split(), *more]), capfd.readouterr()
        assert (ended, said.out) == (status, ""), said.err
        return said.err

    return run


def counts(text, key):
    return [(row[key], float(row["counter-value"])) for row in json_lines(text)]


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("cache", {"L3-ID0": 10}),
        ("cache=L2", {"L2-ID0": 3, "L2-ID2": 7}),
        ("cache=l1", {"L1-ID0": 1, "L1-ID1": 2, "L1-ID2": 3, "L1-ID3": 4}),
        ("cluster", {"CLS0": 3, "CLS8": 7}),
    ],
)
def test_caches_and_clusters(stat, tree, flag, expected):
    text = stat(f"-j -a -e ticks --record run --per-{flag} true")
    found = counts(text, flag.partition("=")[0])
    assert found == [(f"S0-D0-{name}", count) for name, count in expected.items()]
    assert stat("-j report -i run") == text
    # An older reader refuses an aggregation that it does not know.
    assert json.loads((tree.root / "run").read_text().splitlines()[0])["aggregation"] == "core"


def test_each_cpu_has_its_own_last_level(stat, tree):
    for cpu in range(4):
        tree[f"{CPU}/cpu{cpu}/cache/index3/shared_cpu_list"] = "0-1"
        tree[f"{CPU}/cpu{cpu}/cache/index3/type"] = "Instruction" if cpu > 1 else "Unified"
    found = counts(stat("-j -a -e ticks --per-cache true"), "cache")
    assert found == [("S0-D0-L2-ID2", 7), ("S0-D0-L3-ID0", 3)]


@pytest.mark.parametrize(
    ("flag", "file", "text", "words"),
    [
        ("cache", "cache/index3/shared_cpu_list", "", "which cache CPU 2"),
        ("cache", "cache/index3/level", "", "which cache CPU 2"),
        ("cache=L4", "online", "1", "which L4 cache CPU 0"),
        ("cache=3", "online", "1", "takes L1, L2, L3 or L4, not '3'"),
        ("cluster", "topology/cluster_id", "-1", "which cluster CPU 2"),
        ("cluster", "topology/cluster_id", "65535", "which cluster CPU 2"),
    ],
)
def test_an_unknown_cache_or_cluster_is_refused(stat, tree, flag, file, text, words):
    tree[f"{CPU}/cpu2/{file}"] = text
    assert words in stat(f"-a -e ticks --per-{flag} echo ran", status=2)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("b.slice,/a,a,/", ["b.slice", "a", "/"]),
        ("b", ["b"]),
        (".*", ["/", "a", "a/x", "ab", "b.slice"]),
        ("^b,^a$,b", ["a", "ab", "b.slice"]),
        (r"^\(ab\|a/[[:alpha:]]\)$", ["a/x", "ab"]),
    ],
)
def test_cgroups_by_name_and_by_pattern(stat, names, expected):
    weights = CGROUPS | {"/": 1, "b": CGROUPS["b.slice"]}
    text = stat("-j -a -e ticks --for-each-cgroup", names, "true")
    assert counts(text, "cgroup") == [(name, 10 * weights[name]) for name in expected]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-a --for-each-cgroup a,nosuch", "no cgroup 'nosuch'"),
        ("-a --for-each-cgroup ^a,^nosuch", "matches '^nosuch'"),
        ("-a --for-each-cgroup a|b", "basic regular expression"),
        (r"-a --for-each-cgroup a\(", "no regular expression"),
        ("-a --for-each-cgroup a,", "empty name"),
        ("-a -G a --for-each-cgroup ab", "conflict"),
        ("--for-each-cgroup a", "--for-each-cgroup needs CPUs"),
    ],
)
def test_mistakes_with_cgroups(stat, line, words):
    assert words in stat(f"-e ticks {line} echo ran", status=2)


def test_metrics_and_gates_are_of_each_cgroup(stat):
    line = "--for-each-cgroup a,ab -M mean=ticks/ones --assert ticks<500"
    text = stat(f"-x, --metric-only --record run {line} true", status=3)
    assert text.splitlines()[:3] == ["mean,cgroup,", "25.00,a,", "2500.00,ab,"]
    assert text.count("failed") == text.count("failed on ab:") == 1
    assert stat("-x, --metric-only report -i run") == text


@pytest.mark.parametrize("choice", ["-G ab", "--for-each-cgroup a,ab", "-A -G ab -I 5"])
@pytest.mark.parametrize("script", ["mv v2/ab old", "mv v2/ab old; mkdir v2/ab"])
def test_a_removed_cgroup_fails_its_gate(stat, choice, script):
    text = stat(f"-x, -a -e ticks {choice} --assert ticks>0 sh -c", script, status=3)
    failures = [line for line in text.splitlines() if "assertion" in line]
    assert failures and all(" ab: " in each and "cgroup was removed" in each for each in failures)


def test_intervals_are_partial_once_their_cgroup_is_removed(stat):
    script = "sleep 0.15; mv v2/ab old; mkdir v2/ab; sleep 0.3"
    rows = json_lines(stat("-j -a -e ticks --for-each-cgroup a,ab -I 60 sh -c", script))
    states = {name: [r.get("state") for r in rows if r["cgroup"] == name] for name in ("a", "ab")}
    assert set(states["a"]) == {None}
    assert (states["ab"][0], states["ab"][-2:]) == (None, ["partial"] * 2)


@pytest.fixture
def ordered(stat):
    """Runs a script in which `o` gives an order, and waits for its answer."""
    for fifo in "ctl", "ack":
        os.mkfifo(fifo)

    def run(line, script, status=0):
        script = f"o() {{ echo $* >ctl; read a <ack; }}; {script}"
        return stat(f"-a {line} --control fifo:ctl,ack sh -c", script, status=status)

    return run


@pytest.mark.parametrize("interval", ["", "-I 10"])
@pytest.mark.parametrize(
    ("script", "status"),
    [("mv v2/ab old; o disable; sleep 0.05", 3), ("o disable; mv v2/ab old", 0)],
)
def test_a_cgroup_need_last_only_while_it_is_counted(ordered, interval, script, status):
    text = ordered(f"{interval} -e ticks -G ab --assert ticks>0", script, status)
    assert ("cgroup was removed" in text) == bool(status)


@pytest.mark.parametrize("interval", ["", "-I 10 --summary"])
@pytest.mark.parametrize("script", ["o disable ticks", "o disable; sleep 0.05; o enable ticks"])
def test_an_order_for_one_event_leaves_no_total_whole(ordered, stat, interval, script):
    live = ordered(f"-j {interval} -e ticks --assert ticks>0 --record perf.data", script, 3)
    for text in live, stat("-j report" + " --summary" * bool(interval)):
        total = json.loads([line for line in text.splitlines() if line.startswith("{")][-1])
        assert total["state"] == "partial" and "switch one event" in total["reason"]


def test_an_ignored_order_is_a_note(ordered):
    assert "# pmuctl: --control: ignored 'evlist'" in ordered("-x, -e ticks", "o evlist")
    assert "ignored" not in ordered("-j -e ticks", "o evlist")


def test_stop_ends_the_command_and_takes_the_blame(ordered, stat):
    line = "-e ticks --assert ticks>0 --record perf.data"
    for text in ordered(line, "o stop; exec sleep 9", 143), stat("report"):
        assert "failed: --control's stop ended the command" in text


def test_orders_and_acks_cannot_share_a_fifo(stat):
    os.mkfifo("ctl")
    with open("ctl", "rb+", buffering=0) as fifo:
        for spec in "fifo:ctl,./ctl", f"fd:{fifo.fileno()},{fifo.fileno()}":
            assert "its own acks" in stat(f"-a -e ticks --control {spec} true", status=2)


def test_a_report_says_when_it_leaves_assertions_out(stat):
    stat("record -a -A -e ticks --assert ticks>0 true")
    assert "are not judged with --per-socket" in stat("report --per-socket")
    assert "not judged" not in stat("report --per-core")


def test_a_device_is_counted_once_for_all_cgroups(stat):
    rows = json_lines(stat("-j --for-each-cgroup a,ab -e turns,ticks -M x=ticks/turns true"))
    events = [(row["event"], row["cgroup"]) for row in rows if "metric-value" not in row]
    assert events == [("toy_fan/turns/", ""), ("ticks", "a"), ("ticks", "ab")]
    assert "not limited to the cgroup" in rows[0]["reason"]
    figures = [(row["cgroup"], float(row["metric-value"])) for row in rows if "metric-value" in row]
    assert figures == [("a", 100), ("ab", 10_000)]


def timeless(text):
    return [row | {"event-runtime": 0, "interval": 0} for row in json_lines(text)]


@pytest.mark.parametrize("cgroups", ["", "--for-each-cgroup ab,a"])
@pytest.mark.parametrize(
    ("recorded", "asked"),
    [
        ("-A", "--per-socket"),
        ("-A", "--per-cache=L2"),
        ("--per-core", "--per-cluster"),
        ("--per-core", "-A"),
        ("--per-cache=L2", "--per-cache"),
    ],
)
def test_a_report_adds_places_up_as_stat_does(stat, recorded, asked, cgroups):
    line = f"-a {cgroups} -e ticks,turns,ticks,broken,flaky -M mean=ticks/ones"
    line += " -I 1 --interval-count 2 --summary"
    stat(f"-q record {line} {recorded}")
    assert timeless(stat(f"-j report {asked}")) == timeless(stat(f"-j {line} {asked}")) != []


@pytest.mark.parametrize(
    ("recorded", "asked", "words"),
    [
        ("", "--per-core", "it has only sums; record with -a -A"),
        ("--per-cache", "--per-cache=L2", "only the sum for S0-D0-L3-ID0"),
        ("-A", "--per-thread", "it has a row for each cpu"),
        ("-A", "--per-cache=L4", "does not say which L4"),
        ("", "--table", "record with -r"),
        ("", "-o perf.data", "same file"),
    ],
)
def test_what_a_recording_cannot_give(stat, recorded, asked, words):
    stat(f"record -a -e ticks {recorded} true")
    assert words in stat(f"report {asked}", status=2)


def test_record_replaces_only_a_recording(stat, tree):
    stat("record -a -e ones true")
    text = stat("-x, record -a -e ticks true")
    assert stat("-x, report") == stat("report -x, -i perf.data") == text
    assert "failed" in stat("report --assert ticks<1", status=3)
    assert "-a cannot change" in stat("-a report", status=2)
    tree.update({"notes": "mine", "theirs": "PERFILE2 and more"})
    assert "no recording" in stat("record -o notes -a -e ticks true", status=2)
    assert "perf's own" in stat("record -o theirs --force -a -e ticks true", status=2)
    assert "perf's own" in stat("report -i theirs", status=2)
    assert "would replace" in stat("report -o theirs", status=2)
    assert [(tree.root / name).read_text()[:4] for name in ("notes", "theirs")] == ["mine", "PERF"]


def test_before_record_the_output_is_for_the_counts(stat, tree):
    assert stat("-j -o counts record -o run -a -e ticks true") == ""
    assert stat("-j report -i run") == (tree.root / "counts").read_text() != ""


@pytest.mark.parametrize("line", ["-- record", "-- report", "record record", "record -- report"])
def test_a_command_may_have_a_subcommands_name(tree, line):
    tree[name := line.split()[-1]] = "#!/bin/sh\nexit 7\n"
    (tree.root / name).chmod(0o755)
    assert pmuctl("stat", "-n", *line.split(), env={"PATH": tree.root}).returncode == 7


def test_the_table_of_runs(stat):
    text = stat("-a -e ticks -r 3 --table record true")
    runs, final = text.split("# Table of individual measurements:\n")[1].split("# Final result:")
    table = [line.split() for line in runs.strip().splitlines()]
    mean = float(final.split()[0])
    assert len(table) == 3 and sum(float(row[0]) for row in table) == pytest.approx(3 * mean, 1e-4)
    for time, deviation, bar in table:
        assert float(time) - mean == pytest.approx(float(deviation.strip("()")), abs=2e-9)
        assert set(bar) == {"#"}
    assert stat("report") == text
    assert "--table needs -r" in stat("-a -e ticks --table true", status=2)


def test_intervals_clear_a_terminal_and_repeat_their_heading(stat):
    line = "-a -e ticks,broken -I 1 --interval-count 2 --interval-clear"
    assert "needs a terminal" in stat(line, status=2)
    ours, theirs = os.openpty()
    notes = stat(f"{line} --log-fd {theirs}")
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        shown = b""
        while shown.count(b"broken") < 2:
            shown += screen.read(4096)
    before, *screens = shown.decode().split("\x1b[H\x1b[2J")
    assert not before and [each.count("counts unit events") for each in screens] == [1, 1]
    assert notes.count("broken: not counted") == 3


@pytest.mark.parametrize(
    ("form", "prefix"),
    [("-o out", ""), ("-j -o out", ""), ("-x,", "# "), ("-j", None), ("-q", None)],
)
def test_switching_is_announced_but_never_as_a_row(stat, tree, form, prefix):
    for fifo in "ctl", "ack":
        os.mkfifo(fifo)
    script = "for order in enable ping disable; do echo $order >ctl; read a <ack; done"
    text = stat(f"{form} -a -e ticks -D -1 --control fifo:ctl,ack sh -c", script)
    said = [f"{prefix}Events {state}abled" for state in ("dis", "en", "dis")]
    assert [line for line in text.splitlines() if "Events" in line] == said * (prefix is not None)


def test_a_delay_is_announced(stat):
    assert stat("-o out -a -e ticks -D 1 --timeout 20") == "Events disabled\nEvents enabled\n"


def test_list_shows_the_metrics_of_files(tree, capfd):
    def metric(name, expression):
        return {"MetricName": name, "MetricExpr": expression, "MetricGroup": f"of_{name}"}

    tree["old.json"] = json.dumps([metric("one", "1"), metric("two", "1")])
    tree["new.json"] = json.dumps([metric("two", "2")])
    files = "--metrics-file", "old.json", "--metrics-file", "new.json"
    assert main(["list", *files, "-j", "of_two"]) == 0
    (listed,) = json.loads(capfd.readouterr().out)
    assert (listed["MetricExpr"], listed["DefinedBy"]) == ("2", "new.json")
    assert not {"Unit", "Reason"} & set(listed)
    assert main(["list", *files, "--raw-dump", "metricgroup"]) == 0
    assert capfd.readouterr().out == "of_one of_two\n"
    assert main(["list", "--metrics-file", "nosuch"]) == 2


def test_list_marks_the_metrics_that_stat_would_refuse(tree, capfd):
    expressions = {"good": "1", "bad": "nosuch / 2", "loop": "loop + 1"}
    tree["m.json"] = json.dumps(
        [{"MetricName": n, "MetricExpr": e} for n, e in expressions.items()]
    )
    assert main(["list", "--metrics-file", "m.json"]) == 0
    shown, said = capfd.readouterr()
    assert "  good\n       [1. From m.json]\n  bad (refused)\n" in shown
    assert "loop (refused)" in shown and "stat refuses bad: unknown event 'nosuch'" in said
