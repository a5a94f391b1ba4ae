"""`--cputype` and `--hybrid-merge`, on a made-up hybrid CPU."""

import errno

import pytest

from pmuctl._cli.main import main
from support.cli import json_lines

CORE, ATOM = 4, 10
INSTRUCTIONS = 1
SYSTEM = ("--timeout", "1")


@pytest.fixture(autouse=True)
def hybrid(tree):
    both = {"events/mem-loads": "event=0xcd"}
    tree.add("cpu_core", CORE, both | {"events/only-big": "event=7"}, cpus="0-1")
    tree.add("cpu_atom", ATOM, both, cpus="2-3")


def runs(kernel, share):
    """`share` is given an event's kind and number. In all of a read's time, a P-core counts 1,000
    cycles and 3,000 instructions, and an E-core 400 of each."""

    def of(event):
        kind, number = divmod(event.attr.config, 1 << 32)
        return share(kind, number) if kind else 1

    def step(event):
        kind, number = divmod(event.attr.config, 1 << 32)
        return round(of(event.group[0]) * (400 if kind == ATOM else 1000 + 2000 * number))

    kernel.share, kernel.step = of, step


def values(rows):
    return {row["event"]: row["counter-value"].removesuffix(".000000") for row in rows}


@pytest.mark.parametrize("events", ["cycles,instructions", "{cycles,instructions}"])
@pytest.mark.parametrize(
    ("on_core", "cycles", "instructions"), [(0.75, 850, 2350), (1, 1000, 3000), (0, 400, 400)]
)
def test_a_tasks_total_is_what_happened(run, kernel, events, on_core, cycles, instructions):
    runs(kernel, lambda kind, _: on_core if kind == CORE else 1 - on_core)
    gate = "--assert", f"instructions == {instructions} & sum(cycles) == {cycles}"
    rows = run("stat", "--hybrid-merge", "-e", events, "-M", "insn_per_cycle", *gate, "true")
    assert values(rows) == {"cycles": str(cycles), "instructions": str(instructions)}
    assert {(row["pcnt-running"], row["reason"], row["pmu"]) for row in rows} == {
        (100, None, "cpu_atom+cpu_core")
    }
    assert float(rows[1]["metric-value"]) == pytest.approx(instructions / cycles)


@pytest.mark.parametrize(("flags", "cycles"), [((), "700"), (("--no-scale",), "350")])
def test_only_the_time_that_no_kind_counted_is_made_up_for(run, kernel, flags, cycles):
    runs(kernel, lambda kind, _: 0.25)
    (row,) = run("stat", "--hybrid-merge", *flags, "-e", "cycles", "true")
    assert (values([row]), row["pcnt-running"], row["reason"]) == ({"cycles": cycles}, 50, None)


def test_a_kind_that_the_task_ran_on_uncounted_makes_the_total_partial(run, kernel):
    runs(kernel, lambda *event: 0 if event == (ATOM, INSTRUCTIONS) else 0.5)
    events = "--hybrid-merge", "-e", "cycles,instructions"
    cycles, instructions = run("stat", *events, "true")
    assert "state" not in cycles and instructions["state"] == "partial"
    assert "no turn on the counters of cpu_atom" in instructions["reason"]
    assert "partial" in run("stat", *events, "--assert", "instructions > 0", "true", status=3)


def test_taking_turns_on_the_only_kind_that_ran_is_no_flaw(run, kernel):
    runs(kernel, lambda kind, number: 0 if kind == ATOM else 0.5 if number else 1)
    _, row = run("stat", "--hybrid-merge", "-e", "cycles,instructions", "true")
    assert (row["counter-value"], row["pcnt-running"], row["reason"]) == ("3000.000000", 50, None)


def test_a_task_may_change_its_kind_between_intervals(run, kernel):
    script = {CORE: [(0, 0), (1, 70), (1, 70), (2, 100)], ATOM: [(0, 0), (0, 0), (1, 5), (1, 5)]}

    def read(descriptor, size):
        event = kernel.events[descriptor]
        turn, event.reads = min(event.reads, 3), event.reads + 1
        running, count = script[event.attr.config >> 32][turn]
        return b"".join(n.to_bytes(8, "little") for n in (1, turn * 10**6, running * 10**6, count))

    kernel.read = read
    intervals = "-I", "1", "--interval-count", "3", "--summary"
    rows = run("stat", "--hybrid-merge", *intervals, "-e", "cycles", "sleep", "5")
    assert [(float(r["counter-value"]), r["reason"]) for r in rows] == [
        (count, None) for count in (70, 5, 30, 105)
    ]


@pytest.mark.parametrize("target", [("true",), ("-a", *SYSTEM)])
def test_a_kind_that_does_not_open_leaves_no_total(run, kernel, target):
    kernel.refuse = lambda event: errno.ENOENT * (event.attr.config == ATOM << 32)
    rows = run("stat", "--hybrid-merge", "-e", "cycles,cs", *target)
    assert values(rows)["cycles"] == "<not supported>"


@pytest.mark.parametrize(
    ("target", "counts"),
    [
        (["-a"], [2800]),
        (["-C", "2-3"], [800]),
        (["-a", "-A"], [1000, 1000, 400, 400]),
        (["-a", "--per-socket"], [2000, 800]),
    ],
)
def test_cpus_add_up(run, kernel, target, counts):
    runs(kernel, lambda *_: 1)
    rows = run("stat", "--hybrid-merge", *target, "-e", "cycles", *SYSTEM)
    assert [(row["event"], float(row["counter-value"])) for row in rows] == [
        ("cycles", count) for count in counts
    ]


def test_what_may_differ_between_kinds_is_not_added_up(tree, kernel, capfd):
    events = "r1c,mem-loads,cpu_core/cycles/,cycles:u"
    root = "--root", str(tree.root)
    assert main(["stat", *root, "-x;", "--hybrid-merge", "-e", events, "true"]) == 0
    note, *lines = capfd.readouterr().err.splitlines()
    assert "does not add up r1c, mem-loads:" in note
    apart = [f"cpu_{kind}/{name}/" for name in ("r1c", "mem-loads") for kind in ("atom", "core")]
    assert [line.split(";")[2] for line in lines] == [*apart, "cpu_core/cycles/", "cycles:u"]


def test_a_recording_gives_the_same_and_no_kinds_share(run, kernel, tmp_path, capfd):
    runs(kernel, lambda kind, _: 0.5)
    path, asked = str(tmp_path / "run"), ("-e", "cycles,mem-loads", "-M", "all=sum(cycles)")
    live = run("stat", "--hybrid-merge", *asked, "--record", path, "true")
    assert run("report", path) == live and live[0]["metric-value"] == "700.000000"
    assert "was not counted" in run("report", path, "--assert", "cpu_atom@cycles@ > 0", status=3)
    assert main(["report", path, "-j", "-M", r"mixed=mem\-loads / cycles"]) == 0
    mixed = [r for r in json_lines(capfd.readouterr().out) if "mixed" in r.get("metric-unit", "")]
    assert mixed and all("mixes a total" in row["reason"] for row in mixed)


@pytest.mark.parametrize("name", ["atom", "cpu_atom"])
def test_cputype_holds_for_names_without_a_pmu(run, name):
    rows = run("stat", "-e", "cs,cycles,r1c,mem-loads,cpu_core/cycles/", "--cputype", name, "true")
    own = [f"cpu_atom/{event}/" for event in ("cycles", "r1c", "mem-loads")]
    assert list(values(rows)) == ["cs", *own, "cpu_core/cycles/"]


@pytest.mark.parametrize("kind", ["atom", "core"])
@pytest.mark.parametrize("asked", [(), ("-d",), ("-M", "insn_per_cycle")])
def test_cputype_holds_for_default_events_and_metrics(run, kind, asked):
    rows = run("stat", "--cputype", kind, *asked, "true")
    assert {row["pmu"] for row in rows} - {"software"} == {f"cpu_{kind}"}
    assert sum("insn_per_cycle" in row.get("metric-unit", "") for row in rows) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--cputype", "big"], "use atom or core"),
        (["--cputype", "atom", "-e", "only-big"], "write cpu_core/only-big/"),
        (["--hybrid-merge", "--no-merge"], "conflict"),
    ],
)
def test_mistakes(run, arguments, words):
    assert words in run("stat", *arguments, "true", status=2)


def test_a_cpu_of_one_kind(tree_type, tmp_path, kernel, capfd):
    (tree := tree_type(tmp_path / "plain")).add("cpu", CORE)
    stat = ["stat", "--root", str(tree.root), "-j", "-e", "cycles"]
    assert main([*stat, "--hybrid-merge", "true"]) == 0
    assert values(json_lines(capfd.readouterr().err)) == {"cycles": "1000"}
    assert main([*stat, "--cputype", "core", "true"]) == 2
    assert "several kinds of core" in capfd.readouterr().err
