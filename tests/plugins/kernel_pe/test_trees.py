"""PMUs that sysfs describes: formats, aliases, uncore instances and hybrid CPUs."""

import json

import pytest

from support.data import PUBLIC, needs_public_cases

SYSTEM = ("-a", "--timeout", "1")
IMC = {
    "cpumask": "0,2",
    "events/cas": "event=4,umask=3",
    "events/cas.scale": "6.103515625e-5",
    "events/cas.unit": "MiB",
    "events/clockticks": "event=0xff",
}


def values(rows, *keys):
    return [(*(row[key] for key in keys), float(row["counter-value"])) for row in rows]


@pytest.fixture
def cpu(tree):
    events = {
        "events/cpu-cycles": "event=0x3c",
        "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3",
        "events/bank": "event=1,umask=?",
        "events/read": "event=2",
        "events/broken": "event=1,nosuch=2",
    }
    tree.add("cpu", 4, events)
    return tree


@pytest.fixture
def uncore(tree):
    for name, type in {"uncore_imc_0": 20, "uncore_imc_1": 21, "uncore_imc_10": 22}.items():
        tree.add(name, type, IMC)
    tree.add("uncore_imc_free_running_0", 23, cpumask="0,2")
    for number in 0, 1:
        files = {"alias": f"uncore_cha_{number}", "events/clockticks": "event=1"}
        tree.add(f"uncore_type_0_{number}", 30 + number, files, cpumask="0,2")
    tree.add("nvidia_scf_abc1", 40, cpumask=0)
    return tree


@pytest.fixture
def hybrid(tree):
    tree.add("cpu_core", 4, {"events/slots": "event=0,umask=4"}, cpus="0-1")
    tree.add("cpu_atom", 10, cpus="2-3")
    return tree


@pytest.mark.parametrize(
    ("text", "config", "config1"),
    [
        ("cpu/event=0x1c0,umask=2/", 0x1_0000_02C0, 0),  # a split field
        ("cpu/event=010/", 10, 0),
        ("cpu/event=1,event=2/", 3, 0),
        ("cpu/event=1,config=0x100/", 0x101, 0),
        ("cpu/config1=3,config1=4/", 0, 4),
        ("cpu/r0x1a,inv/", 0x80001A, 0),
        ("cpu//", 0, 0),
        ("mem-loads", 0x1CD, 3),
        ("MEM-LOADS", 0x1CD, 3),
        ("cpu/event=mem-loads/", 0x1CD, 3),
        ("cpu/mem-loads,ldlat=4/", 0x1CD, 7),
        ("mem-loads/cmask=2/", 0x20001CD, 3),
        ("cpu/bank,umask=5/", 0x501, 0),
        ("cpu-cycles", 0x3C, 0),  # sysfs wins over the generic event
        ("cycles/inv/", 0x80003C, 0),
        ("read", 2, 0),  # not the raw code 0xead
    ],
)
def test_terms_fill_their_bits(cpu, text, config, config1):
    (event,) = cpu.resolve(text)
    assert (event.label, event.type, event.config, event.config1) == (text, 4, config, config1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cpu/event=0x1000/", "the most is 0xfff"),
        ("cpu/bank/", "needs a value for 'umask'"),
        ("cpu/EVENT=1/", "no term 'EVENT'"),
        ("CPU/event=1/", "did you mean 'cpu'"),
        ("cpu/mem-load/", "did you mean 'mem-loads'"),
        ("branches/cmask=2/", "has no field 'cmask'"),
    ],
)
def test_bad_terms(cpu, text, words):
    assert words in str(cpu.error(text))


def test_a_broken_alias_costs_only_its_row(cpu, run):
    broken, good = run("stat", *SYSTEM, "-e", "broken,mem-loads")
    assert broken["counter-value"] == "<not supported>" and "nosuch" in broken["reason"]
    assert good["counter-value"] == "4000.000000"


@needs_public_cases
def test_real_formats(tree):
    for name in "intel-core-minimal", "intel-hybrid-formats":
        files = json.loads((PUBLIC / f"event_source/{name}.json").read_text())
        tree.write({f"sys/bus/event_source/devices/{f}": text for f, text in files.items()})
    tree.add("cpu_core", 8, formats=False, cpus="0-1")
    tree.add("cpu_atom", 10, formats=False, cpus="2-3")
    text = (
        "cpu/mem-stores,edge,cmask=0xff/,cpu_core/event=0x2a,umask=0x1ff,eq,offcore_rsp=0x10001/,"
        "cpu_atom/acr_mask=0xffffffffffffffff/"
    )
    assert [(e.type, e.config, e.config1, e.config2) for e in tree.resolve(text)] == [
        (4, 0xFF0482D0, 0, 0),
        (8, 0x110_0000_FF2A, 0x10001, 0),
        (10, 0, 0, 2**64 - 1),
    ]


@pytest.mark.parametrize(
    ("text", "types"),
    [
        ("cas", [20, 21, 22]),
        ("imc/cas/", [20, 21, 22]),
        ("uncore_imc/event=1/", [20, 21, 22]),
        ("imc_1/cas/", [21]),  # perf takes imc_10 too
        ("uncore_imc_[01]/cas/", [20, 21]),
        ("uncore_imc_*/cas/", [20, 21, 22]),
        ("cha/clockticks/", [30, 31]),
        ("uncore_cha_1/clockticks/", [31]),
        ("nvidia_scf/event=1/", [40]),
    ],
)
def test_instances_are_found_under_one_name(uncore, text, types):
    events = uncore.resolve(text)
    assert [(event.label, event.type) for event in events] == [(text, type) for type in types]
    assert len({event.merge for event in events}) == 1


def test_instances_add_up_on_their_own_cpus(uncore, run, kernel):
    kernel.step = lambda event: 16384 * (event.attr.type - 19)
    rows = run("stat", "-e", "imc/cas/", "true")  # -a is implied
    assert values(rows, "event", "unit") == [("imc/cas/", "MiB", 2 * (1 + 2 + 3))]
    assert {(event.pid, event.cpu) for event in kernel.history} == {(-1, 0), (-1, 2)}


def test_no_merge_gives_each_instance_a_row(uncore, run):
    rows = run("stat", *SYSTEM, "--no-merge", "-e", "cha/clockticks/")
    assert values(rows, "event", "cpu") == [
        (f"uncore_type_0_{number}/clockticks/", cpu, 1000) for number in "01" for cpu in "02"
    ]


def test_unlike_pmus_are_never_added_up(uncore, run):
    for name, type in {"cstate_core": 50, "cstate_pkg": 51}.items():
        uncore.add(name, type, {"events/c6-residency": "event=2"}, cpumask=0)
    assert values(run("stat", *SYSTEM, "-e", "clockticks,c6-residency"), "event") == [
        ("uncore_imc/clockticks/", 6000),
        ("uncore_type_0/clockticks/", 4000),
        ("cstate_core/c6-residency/", 1000),
        ("cstate_pkg/c6-residency/", 1000),
    ]


def test_a_group_is_made_on_each_instance(uncore, run, kernel):
    run("stat", "-C", "0", "--timeout", "1", "-e", "{imc/cas/,cs,imc/clockticks/}")
    types = sorted([event.attr.type for event in group] for group in kernel.groups())
    assert types == [[1], [20, 20], [21, 21], [22, 22]]


def test_uncore_and_task_events_together(uncore, run, kernel):
    rows = run("stat", "-e", "imc_0/clockticks/,cs", "true")
    assert values(rows, "event") == [("imc_0/clockticks/", 2000), ("cs", 1000)]
    assert [event.cpu for event in kernel.history if event.attr.type == 1] == [-1]


def test_snapshot_and_per_package(tree, run):
    files = {"events/level": "event=1", "events/level.snapshot": 1}
    files |= {"events/once": "event=2", "events/once.per-pkg": 1}
    tree.add("box", 20, files, cpumask="0-3")
    rows = run("stat", "-C", "0", "-I", "1", "--interval-count", "3", "-e", "box/level/,box/once/")
    assert values(rows[0::2]) == [(1000,), (2000,), (3000,)]
    assert values(rows[1::2]) == [(1000,)] * 3
    assert values(run("stat", *SYSTEM, "-e", "box/once/")) == [(2000,)]
    tree.write({"sys/devices/system/cpu/cpu3/topology/die_id": 1})
    assert values(run("stat", *SYSTEM, "-e", "box/once/")) == [(3000,)]


@pytest.mark.parametrize(
    ("flag", "key", "expected"),
    [
        ("--per-socket", "socket", [("S0", 2, 3), ("S1", 2, 12)]),
        ("--per-die", "die", [("S0-D0", 2, 3), ("S1-D0", 2, 12)]),
        ("--per-node", "node", [("N0", 2, 3), ("N1", 2, 12)]),
        ("--per-core", "core", [(f"S{n // 2}-D0-C{n % 2}", 1, 1 << n) for n in range(4)]),
    ],
)
def test_aggregation_follows_the_topology(run, kernel, flag, key, expected):
    kernel.step = lambda event: 1 << event.cpu
    assert values(run("stat", *SYSTEM, flag, "-e", "cs"), key, "counters") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cycles:u", [("cpu_atom/cycles/u", 0, 10 << 32), ("cpu_core/cycles/u", 0, 4 << 32)]),
        ("cpu_atom/LLC-loads/", [("cpu_atom/LLC-loads/", 3, 10 << 32 | 2)]),
        ("r1a", [("cpu_atom/r1a/", 10, 0x1A), ("cpu_core/r1a/", 4, 0x1A)]),
        ("slots", [("cpu_core/slots/", 4, 0x400)]),
        ("cpu_*/event=1/", [("cpu_atom/event=1/", 10, 1), ("cpu_core/event=1/", 4, 1)]),
    ],
)
def test_hybrid_names(hybrid, text, expected):
    assert hybrid.encodings(text) == expected


def test_hybrid_events_open_on_their_own_cores(hybrid, run):
    rows = run("stat", *SYSTEM, "-A", "-e", "instructions")
    assert [(row["event"], row["cpu"]) for row in rows] == [
        ("cpu_atom/instructions/", "2"),
        ("cpu_atom/instructions/", "3"),
        ("cpu_core/instructions/", "0"),
        ("cpu_core/instructions/", "1"),
    ]


def test_a_thread_has_a_group_on_each_kind_of_core(hybrid, run, kernel):
    run("stat", "-e", "{cycles,faults,instructions}", "true")
    assert [[event.attr.config for event in group] for group in kernel.groups()] == [
        [10 << 32, 10 << 32 | 1],
        [4 << 32, 4 << 32 | 1],
        [2],
    ]


def test_a_hybrid_cpu_has_figures_for_each_kind_of_core(hybrid, run, kernel):
    steps = {10 << 32: 1000, 10 << 32 | 1: 500, 4 << 32: 1000, 4 << 32 | 1: 3000}
    kernel.step = lambda event: steps.get(event.attr.config, 1)
    figures = dict(values(run("stat", "-M", "overview", "true"), "event"))
    assert figures["cpu_atom/insn_per_cycle/"] == 0.5
    assert figures["cpu_core/insn_per_cycle/"] == 3
    assert not any("instruction_count" in name for name in figures)
