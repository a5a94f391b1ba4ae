"""`--topdown`, on made-up CPUs whose counts are known."""

import re

import pytest

from support.cli import json_lines

# Of 1,000 slots.
LARGE = {0x400: 1000, 0x8000: 250, 0x8100: 100, 0x8200: 150, 0x8300: 500}
LARGE |= {0x8400: 50, 0x8500: 80, 0x8600: 100, 0x8700: 400, 0x10AD: 10}
SMALL = {0x3C: 200, 0xC2: 300, 0x71: 400, 0x74: 200, 0x7271: 250, 0x8D71: 150}
SMALL |= {0x473: 60, 0x373: 40, 0x174: 50}
ZEN4 = {0x76: 200, 0xC1: 300, 0x7AA: 420, 0x1_0000_01A0: 240, 0x1_0000_1EA0: 480}
ZEN4 |= {0x1_0000_60A0: 60, 0x1_0600_01A0: 30, 0x1_0000_00C2: 30, 0xC3: 30, 0x96: 10}
ZEN4 |= {0x2D6: 100, 0xA2D6: 75}
# 200 cycles of five slots.
ARM = {0x11: 200, 0x3F: 600, 0x3E: 200, 0x3D: 400, 0x3A: 300, 0x3B: 400, 0x10: 2, 0x8162: 4}
ARM |= {0x23: 40, 0x8158: 10, 0x24: 80, 0x8164: 60, 0x225: 0}
FIRST_LEVEL = ("retiring", "bad_speculation", "frontend_bound", "backend_bound")


def counting(counts):
    return lambda attr: counts.get(attr.config, 0) * 1000


def shares(cpu, *arguments):
    found = cpu.metrics(*(arguments or ["--td-level", 2]))
    return {name.removeprefix("topdown_"): pytest.approx(value) for name, value in found.items()}


def first_level(*values):
    return dict(zip(FIRST_LEVEL, values, strict=True))


def test_a_large_intel_core_gives_dropped_operations_to_bad_speculation(on_cpu):
    cpu = on_cpu("sapphirerapids", count=counting(LARGE))
    assert shares(cpu) == first_level(25, 11, 14, 50) | {
        "light_operations": 20,
        "heavy_operations": 5,
        "branch_mispredicts": 8,
        "machine_clears": 3,
        "fetch_latency": 9,
        "fetch_bandwidth": 5,
        "memory_bound": 40,
        "core_bound": 10,
    }
    assert [len(group) for group in cpu.kernel.groups] == [10]


def test_a_later_intel_model_needs_only_sysfs(on_cpu):
    cpu = on_cpu("sapphirerapids", count=counting(LARGE))
    cpu.cpuid = "GenuineIntel-19-1-0"
    assert shares(cpu, "--topdown") == first_level(25, 10, 15, 50)


def test_each_kind_of_core_has_its_own_formulas(on_cpu):
    cpu = on_cpu("alderlake", count=counting(LARGE | SMALL))
    rows = json_lines(cpu.run("stat", "-j", "--topdown", "true"))
    assert {row["event"]: float(row["metric-value"]) for row in rows} == pytest.approx(
        {
            f"{pmu}/topdown_{name}/": value
            for pmu, values in (("cpu_core", (25, 11, 14, 50)), ("cpu_atom", (30, 10, 40, 20)))
            for name, value in first_level(*values).items()
        }
    )
    assert shares(cpu, "--td-level", 2, "--cputype", "atom") == first_level(30, 10, 40, 20) | {
        "branch_mispredicts": 6,
        "machine_clears": 4,
        "fetch_latency": 25,
        "fetch_bandwidth": 15,
        "core_bound": 5,
        "resource_bound": 15,
    }


def test_a_rule_must_hold_on_each_kind_of_core(on_cpu):
    cpu = on_cpu("alderlake", count=counting(LARGE | SMALL))
    cpu.run("stat", "--assert", "topdown_retiring > 20", "true")
    said = cpu.run("stat", "--assert", "topdown_retiring > 27", "true", status=3)
    assert "cpu_core" in said and "= 25" in said


@pytest.mark.parametrize("watchdog", [False, True])
def test_zen4_is_right_though_each_group_sees_other_work(on_cpu, watchdog):
    cpu = on_cpu("zen4", counters=6, count=counting(ZEN4), watchdog=watchdog)
    cpu.write({"proc/sys/kernel/nmi_watchdog": int(watchdog)})
    cpu.kernel.skew = lambda group: 1 + group
    assert shares(cpu) == first_level(25, 10, 20, 40) | {
        "smt_contention": 5,
        "light_operations": 22.5,
        "heavy_operations": 2.5,
        "branch_mispredicts": 7.5,
        "machine_clears": 2.5,
        "fetch_latency": 15,
        "fetch_bandwidth": 5,
        "memory_bound": 30,
        "core_bound": 10,
    }
    assert len(cpu.kernel.groups) > 1


@pytest.mark.parametrize(
    ("midr", "more", "expected"),
    [
        (0xC00FAC30, {}, (30, 10, 20, 40)),  # no corrections are known
        (0x411FD401, {}, (30, 14, 16, 40)),  # V1
        (0x410FD4F0, {}, (30, 14, 19, 37)),  # V2
        (0x410FD493, {}, (30, 14, 19, 37)),  # N2 r0p3
        (0x410FD490, {0x3F: 800, 0x3E: 400}, (30, 14, 19, 37)),  # with its erratum
        (0x410FD8E0, {}, (30, 12, 18, 40)),  # N3
        (0x410FD8B0, {0x225: 100, 0x11: 300, 0x3F: 1100, 0x3D: 900}, (30, 12, 18, 40)),
    ],
)
def test_arm_cores_that_state_their_slots(on_cpu, midr, more, expected):
    cpu = on_cpu(counters=7, count=counting(ARM | more))
    cpu.add_arm("armv8_pmuv3_0", midr, slots=5)
    assert shares(cpu, "--topdown") == first_level(*expected)


def test_arm_has_a_second_level_only_where_it_counts_causes(on_cpu):
    old, new = (on_cpu(count=counting(ARM)) for _ in range(2))
    old.add_arm("armv8_pmuv3_0", 0x410FD4F0, slots=5)
    new.add_arm("armv8_pmuv3_0", 0x410FD8E0, slots=5)
    said = old.run("stat", "--td-level", 2, "true")
    assert "does not count why it stalls" in said and "37.0 %  backend bound" in said
    assert shares(new)["memory_bound"] == 30 and shares(new)["fetch_latency"] == 4.5


def test_arms_kinds_of_core_differ_in_slots(on_cpu):
    cpu = on_cpu(count=counting(ARM))
    cpu.add_arm("armv8_cortex_a55", 0x410FD050, slots=0, cpus=[0, 1])
    cpu.add_arm("armv9_cortex_x3", 0x410FD4E0, slots=5, cpus=[2, 3])
    said = cpu.run("stat", "--topdown", "true")
    assert "armv8_cortex_a55 does not state its slots" in said
    assert "40.0 %  backend bound" in said.partition("slots on armv9_cortex_x3")[2]


@pytest.mark.parametrize(
    ("model", "words"),
    [("skylake", "from Ice Lake on"), ("zen3", "Zen 4 to Zen 6"), (None, "no hardware counters")],
)
def test_elsewhere_it_says_why_not(on_cpu, tmp_path, model, words):
    assert words in on_cpu(model).run("stat", "--topdown", "touch", tmp_path / "ran", status=1)
    assert not (tmp_path / "ran").exists()


def test_people_get_meanings_and_the_largest_share(on_cpu, tmp_path):
    cpu = on_cpu("sapphirerapids", count=counting(LARGE))
    said = cpu.run("stat", "--td-level", 2, "--record", tmp_path / "run", "true")
    lines = [line for line in said.splitlines() if " % " in line]
    assert len(lines) == 12 and all(re.search(r"# \w+", line) for line in lines)
    largest = [re.search(r"%\s+(.*?)\s+#", line)[1] for line in lines if "largest" in line]
    assert largest == ["backend bound", "memory bound"]
    assert cpu.run("report", tmp_path / "run") == said
    assert "\n".join(lines) in cpu.run("stat", "--topdown", "-M", "Topdown2", "true")
    assert "largest" not in cpu.run("stat", "-M", "topdown_retiring,topdown_frontend_bound", "true")


def test_nothing_counted_is_no_share(on_cpu):
    assert on_cpu("zen4", count=lambda attr: 0).metrics("--topdown") == {}


def test_perfs_group_means_our_shares_without_a_table(on_cpu):
    cpu = on_cpu("sapphirerapids", count=counting(LARGE))
    assert shares(cpu, "-M", "TopdownL1") == first_level(25, 11, 14, 50)


def test_a_deeper_level_is_refused(on_cpu):
    assert "-M TopdownL3" in on_cpu("zen4").run("stat", "--td-level", 3, "true", status=2)


@pytest.mark.parametrize("split", ["-A", "--per-core"])
def test_a_place_is_judged_only_for_its_own_kind_of_core(on_cpu, split):
    cpu = on_cpu("alderlake", count=counting(LARGE | SMALL))
    said = cpu.run("stat", "-a", split, "--topdown", "--assert", "topdown_retiring > 20", "true")
    assert "not counted" not in said and said.count("%  retiring") == (4 if split == "-A" else 2)
    cpu.run("stat", "-a", split, "--assert", "cycles >= 0", "true")
    cpu.run("stat", "-a", split, "--assert", "topdown_retiring > 27", "true", status=3)


def test_a_rule_fails_for_a_kind_of_core_that_lacks_the_share(on_cpu):
    cpu, rule = on_cpu("alderlake", count=counting(LARGE | SMALL)), "topdown_memory_bound < 50"
    for shown in (), ("--td-level", 2):
        said = cpu.run("stat", *shown, "--assert", rule, "true", status=3)
        assert "failed on cpu_atom" in said and "--cputype cpu_core" in said
    cpu.run("stat", "--cputype", "cpu_core", "--assert", rule, "true")
    large = cpu.run("stat", "--td-level", 2, "true").partition("on cpu_core")
    assert "memory bound" not in large[0] and re.search("memory bound.*\n.*core bound", large[2])


def test_a_rule_changes_no_row(on_cpu):
    cpu = on_cpu("sapphirerapids", count=counting(LARGE))
    said = cpu.run("stat", "--topdown", "-x,", "--assert", "topdown_retiring > 20", "true")
    assert [line.split(",")[2] for line in said.splitlines()] == [
        f"topdown_{name}" for name in FIRST_LEVEL
    ]


def test_without_a_table_the_old_cores_group_says_what_is_needed(on_cpu):
    for name in "TopdownL1", "tma_dram_bound":
        said = on_cpu("skylake").run("stat", "-M", name, "true", status=1)
        assert "leaves perf out" in said and "give --events-file" in said
