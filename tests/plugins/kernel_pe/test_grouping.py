"""Which events share a kernel group, under a kernel that refuses what Linux refuses."""

import pytest

import pmuctl_kernel_pe
from pmuctl import Catalog, Counter
from support.cli import counts, json_lines
from support.cpus import SLOTS


def by_config(attr):
    return attr.config * 1000 + (attr.flags >> 4 & 3)


def configs(cpu):
    return sorted([attr.config for attr in group] for group in cpu.kernel.groups if group)


@pytest.mark.parametrize(
    ("typed", "groups"),
    [
        ("slots,topdown-retiring", [[SLOTS, 0x8000]]),
        ("topdown-retiring,r11,topdown-be-bound,slots", [[0x11], [SLOTS, 0x8000, 0x8300]]),
        ("topdown-fe-bound", [[SLOTS, 0x8200]]),
        ("r8100", [[SLOTS, 0x8100]]),
        ("{topdown-retiring,slots}", [[SLOTS, 0x8000]]),
        ("{r11,topdown-retiring}", [[SLOTS, 0x8000, 0x11]]),
        ("{slots,topdown-retiring}:W", [[SLOTS, 0x8000]]),
        ("slots,topdown-retiring,cpu/topdown-retiring/,r400", [[SLOTS, 0x8000]]),
        ("topdown-retiring:u,topdown-retiring:k", [[SLOTS, 0x8000], [SLOTS, 0x8000]]),
        ("{topdown-retiring,r11,r12,r13}:W", [[0x11], [0x12], [0x13], [SLOTS, 0x8000]]),
    ],
)
def test_slots_leads_however_the_events_are_typed(on_cpu, typed, groups):
    cpu = on_cpu("sapphirerapids", counters=2, count=by_config, crowded=False)
    found = counts(cpu.run("stat", "-j", "-e", typed, "true"))
    assert configs(cpu) == groups
    for row in json_lines(cpu.run("explain", "-j", typed)):
        levels = row["exclude_user"] + 2 * row["exclude_kernel"]
        assert found.pop(row["name"]) == row["config"] * 1000 + levels
    assert not found


def test_the_added_slots_has_the_fractions_exclusions(on_cpu):
    cpu = on_cpu("sapphirerapids")
    cpu.run("stat", "-e", "topdown-retiring:u", "true")
    (group,) = filter(None, cpu.kernel.groups)
    assert [attr.flags >> 4 & 3 for attr in group] == [2, 2]


def test_a_small_core_needs_no_slots(on_cpu):
    cpu = on_cpu("alderlake")
    cpu.run("stat", "-e", "topdown-retiring", "true")
    assert configs(cpu) == [[0xC2], [SLOTS, 0x8000]]


def test_a_counter_of_a_fraction_does_not_read_slots(on_cpu, monkeypatch):
    cpu = on_cpu("sapphirerapids", count=by_config)
    monkeypatch.setattr(pmuctl_kernel_pe, "Kernel", lambda: cpu.kernel)
    with (
        Catalog(cpu.host, plugins={"kernel_pe": pmuctl_kernel_pe}) as catalog,
        Counter("topdown-retiring", catalog=catalog) as counter,
    ):
        assert -counter.read() + counter.read() == 0x8000 * 1000


RATIOS = "a=r2/r1,b=r3/r1,c=r4/r1,d=(r4+r5+r6)/r2,e=r6/r5"
EXPECTED = {"a": 2, "b": 3, "c": 4, "d": 7.5, "e": 1.2}


@pytest.mark.parametrize("target", [(), ("-a",)])
def test_multiplexing_skews_no_ratio(on_cpu, target):
    cpu = on_cpu("skylake", counters=4, count=by_config)
    cpu.kernel.skew = lambda group: 1 + group
    assert cpu.metrics("-M", RATIOS, *target) == pytest.approx(EXPECTED)
    assert cpu.metrics("-M", RATIOS, "--metric-no-group", *target) != pytest.approx(EXPECTED)


def test_without_groups_each_event_stands_alone(on_cpu):
    cpu = on_cpu("skylake")
    cpu.metrics("-M", RATIOS, "--metric-no-group")
    assert configs(cpu) == [[number] for number in range(1, 7)]


def test_events_that_all_fit_are_counted_once_and_shown_once(on_cpu):
    cpu = on_cpu("skylake", counters=6, count=by_config)
    rows = json_lines(cpu.run("stat", "-j", "-e", "r1,r2", "-M", RATIOS, "true"))
    events = [row for row in rows if row["event"].startswith("r")]
    assert sorted(row["event"] for row in events) == [f"r{number}" for number in range(1, 7)]
    assert all(row["pcnt-running"] == 100 for row in events)
    assert [sorted(group) for group in configs(cpu)] == [[1, 2, 3, 4, 5, 6]]


def test_a_metric_that_does_not_fit_takes_turns(on_cpu):
    cpu = on_cpu("skylake", counters=2, count=by_config)
    assert cpu.metrics("-M", "wide=(r1+r2+r3)/r4,pair=r2/r1") == {"wide": 1.5, "pair": 2}


@pytest.mark.parametrize("pinned", [False, True])
def test_no_group_needs_a_counter_that_is_held(on_cpu, pinned):
    cpu = on_cpu("zen4", counters=4, count=by_config, watchdog=not pinned)
    cpu.write({"proc/sys/kernel/nmi_watchdog": int(not pinned)})
    assert cpu.metrics("-M", "wide=(r1+r2+r3)/r4", *["-e", "r9:D"] * pinned) == {"wide": 1.5}
    assert max(map(len, cpu.kernel.groups)) < 4


def test_the_users_own_groups_stay(on_cpu):
    cpu = on_cpu("skylake")
    cpu.metrics("-e", "{r1,r3},r2", "-M", "a=r2/r1")
    assert configs(cpu) == [[1, 3], [2]]


def test_an_uncore_metric_is_grouped_on_each_instance(on_cpu):
    cpu = on_cpu("sapphirerapids", count=by_config)
    cpu.kernel.skew = lambda group: 1 + group
    ratio = r"{}=imc@event\={}@/imc@event\=1@"
    assert cpu.metrics("-a", "-M", f"{ratio.format('a', 2)},{ratio.format('b', 3)}") == {
        "a": 2,
        "b": 3,
    }


def test_a_recording_reads_the_same_counters_as_its_run(on_cpu, tmp_path):
    cpu = on_cpu("skylake", counters=4, count=by_config)
    cpu.kernel.skew = lambda group: 1 + group
    live = cpu.run("stat", "-x,", "-M", RATIOS, "--record", tmp_path / "run", "true")
    assert cpu.run("report", "-x,", tmp_path / "run") == live
    rule = "d > 7.49 & d < 7.51"
    cpu.run("report", "--assert", rule, tmp_path / "run")
    cpu.run("report", "--assert", "r6 / r5 > 1.21", tmp_path / "run", status=3)


def test_one_kinds_event_is_not_set_against_anothers(on_cpu):
    cpu = on_cpu("alderlake", count=lambda attr: 1000 * (attr.config >> 32 or 8))
    rows = json_lines(cpu.run("stat", "-j", "-M", "width=slots/cycles", "true"))
    assert [float(row["metric-value"]) for row in rows if "metric-value" in row] == [2]


def test_a_packages_count_is_not_set_against_one_cpus(on_cpu):
    cpu = on_cpu("sapphirerapids", count=lambda attr: 1000)
    metric = r"x=pcu@event\=1@/instructions"
    assert cpu.metrics("-a", "--per-socket", "-M", metric) == {"x": 0.25}
    for split in "-A", "--per-core":
        assert cpu.metrics("-a", split, "-M", metric) == {}
    assert cpu.metrics("-a", "-A", "-M", r"x=cstate_core@c6\-residency@/msr@tsc@") == {"x": 1}


def test_all_user_gives_no_number_for_the_kernels_share(on_cpu):
    cpu = on_cpu("skylake", count=by_config)
    assert cpu.metrics("--all-user", "-M", "kernel=r1:k/r1,user=r1:u/r1") == {"user": 1}
