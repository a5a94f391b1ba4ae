"""Groups, multiplexing, fallbacks, refusals and probes, with a stand-in for the kernel."""

import errno
import os

import pytest

from pmuctl_kernel_pe import _attr


@pytest.fixture(autouse=True)
def pmus(tree):
    tree.add("cpu", 4)
    tree.add("box", 20, {"events/ticks": "event=1"})


def shown(rows):
    return {row["event"]: row["counter-value"].removesuffix(".000000") for row in rows}


def configs(kernel):
    return [[event.attr.config for event in group] for group in kernel.groups()]


def two_counters(event):
    return errno.EINVAL if len(event.group) >= 2 else 0


def test_the_attr_has_the_kernels_layout():
    attr = _attr.Attr(5, 6, bp_type=2, config1=7, config2=8, config3=9, sample_regs_intr=10)
    packed = attr.pack()
    fields = {0: 5, 4: len(packed), 8: 6, 52: 2, 56: 7, 64: 8, 96: 10, 128: 9}
    for offset, value in fields.items():
        width = 4 if offset in (0, 4, 52) else 8
        assert (
            memoryview(packed)[offset : offset + width].cast("I" if width == 4 else "Q")[0] == value
        )


def test_a_group_takes_one_read_a_tick(run, kernel):
    events = "{cycles,cs,box/ticks/},instructions,faults,minor-faults"
    run("stat", "-C", "0", "-I", "1", "--interval-count", "5", "-e", events)
    assert configs(kernel) == [[0, 3, 1], [1], [2, 5]]
    assert kernel.reads == 3 * (1 + 5)


def test_a_leader_is_enabled_once_its_group_is_whole(run, kernel):
    run("stat", "-C", "0", "--timeout", "1", "-e", "{cycles,instructions,cs}:D")
    ((leader, *members),) = kernel.groups()
    assert leader.attr.flags == _attr.DISABLED | _attr.PINNED
    assert [member.attr.flags for member in members] == [0, 0]
    assert leader.members_when_enabled == 3


@pytest.mark.parametrize(
    ("arguments", "flags"),
    [
        (["-e", "cycles"], _attr.INHERIT),
        (["-i", "-e", "cycles:IGe"], _attr.EXCLUDE_IDLE | _attr.EXCLUDE_HOST | _attr.EXCLUSIVE),
        (["-i", "-e", "cycles:Hpp"], _attr.EXCLUDE_GUEST | 2 << _attr.PRECISE_SHIFT),
        (["-i", "--all-user", "-e", "cycles:k"], _attr.EXCLUDE_KERNEL | _attr.EXCLUDE_HV),
        (["-i", "--all-kernel", "-e", "cycles"], _attr.EXCLUDE_USER | _attr.EXCLUDE_HV),
    ],
)
def test_a_command_is_counted_from_its_exec(run, kernel, arguments, flags):
    run("stat", *arguments, "true")
    ((event,),) = kernel.groups()
    assert event.attr.flags == flags | _attr.DISABLED | _attr.ENABLE_ON_EXEC


def test_multiplexed_counts_are_scaled(run, kernel):
    kernel.share = lambda leader: {0: 0.25, 1: 0}.get(leader.attr.config, 1)
    kernel.step = lambda event: 0 if event.attr.config == 1 else 1000
    cycles, starved, whole = run("stat", "-e", "cycles,instructions,cs", "true")
    assert (cycles["counter-value"], cycles["pcnt-running"]) == ("4000.000000", 25)
    assert starved["counter-value"] == "<not counted>" and "never got a turn" in starved["reason"]
    assert (whole["counter-value"], whole["pcnt-running"]) == ("1000.000000", 100)
    assert shown(run("stat", "--no-scale", "-e", "cycles", "true")) == {"cycles": "1000"}


def test_a_member_that_does_not_fit_leaves_the_others_counting(run, kernel):
    kernel.refuse = two_counters
    rows = run("stat", "-e", "{r1,r2,r3}", "true")
    assert shown(rows) == {"r1": "1000", "r2": "1000", "r3": "<not supported>"}
    assert "add :W" in rows[2]["reason"]


def test_a_weak_group_falls_apart_only_if_it_must(run, kernel):
    kernel.refuse = two_counters
    assert set(shown(run("stat", "-e", "{r1,r2,r3}:W,{r4,r5}:W", "true")).values()) == {"1000"}
    assert configs(kernel) == [[1], [2], [3], [4, 5]]


def test_the_next_member_leads_if_the_first_fails(run, kernel):
    kernel.refuse = lambda event: errno.ENOENT if event.attr.config == 1 else 0
    kernel.step = lambda event: event.attr.config
    rows = run("stat", "-e", "r4,{r1,r2,r3}:D", "true")
    assert shown(rows) == {"r4": "4", "r1": "<not supported>", "r2": "2", "r3": "3"}
    assert kernel.groups()[1][0].attr.flags & _attr.PINNED


def test_the_highest_precision_is_found(run, kernel):
    def precision(event):
        return (event.attr.flags & _attr.PRECISE) >> _attr.PRECISE_SHIFT

    kernel.refuse = lambda event: errno.EOPNOTSUPP if precision(event) > 1 else 0
    highest, too_high = run("stat", "-e", "cycles:P,instructions:pp", "true")
    assert highest["counter-value"] == "1000.000000" and precision(kernel.groups()[0][0]) == 1
    assert "lacks this precision" in too_high["reason"]


def test_guests_are_left_out_where_the_pmu_insists(run, kernel):
    kernel.refuse = lambda event: 0 if event.attr.flags & _attr.EXCLUDE_GUEST else errno.EOPNOTSUPP
    rows = run("stat", "-e", "cycles,cycles:u,cycles:G", "true")
    assert shown(rows) == {"cycles:H": "1000", "cycles:uH": "1000", "cycles:G": "<not supported>"}


@pytest.mark.parametrize(
    ("event", "code", "words"),
    [
        ("cycles", errno.ENOENT, "this CPU has no counter for it"),
        ("box/ticks/", errno.ENOENT, "the box PMU has no such event"),
        ("box/ticks/", errno.EINVAL, "the box PMU rejects this encoding"),
        ("box/ticks/", errno.EBUSY, "other events hold this PMU"),
        ("box/config3=1/", errno.E2BIG, "too old for config3"),
        ("box/ticks/", errno.EPERM, "forbids this event|for privileged users"),
        ("99:1", errno.ENOENT, "no PMU of type 99"),
        ("mem:0x1000", errno.ENOSPC, "breakpoint registers are in use"),
        ("mem:0x1001/3", errno.EINVAL, "aligned to that length"),
        ("cycles", errno.ENFILE, "fs.file-max"),
        ("cycles", errno.ENOMEM, "no memory"),
        ("cycles", errno.ENOSYS, "CONFIG_PERF_EVENTS"),
    ],
)
def test_errnos_become_sentences(run, kernel, event, code, words):
    kernel.refuse = lambda event: 0 if event.attr.type == 1 else code
    failed, other = run("stat", "-e", f"{event},cs", "true")
    assert any(each in failed["reason"] for each in words.split("|")), failed["reason"]
    assert other["counter-value"] == "1000.000000"


def test_a_pmu_whose_driver_found_no_events_says_so(tree, run, kernel):
    tree.add("power", 9, cpumask=0)
    (tree.host.sys / "bus/event_source/devices/power/events").mkdir()
    kernel.refuse = lambda event: errno.EINVAL
    assert "no events on this machine" in run("stat", "-e", "power/event=2/", "true", status=1)


def test_a_pmu_that_counts_only_cpus_asks_for_them(run, kernel):
    kernel.refuse = lambda event: errno.EINVAL if event.cpu < 0 else 0
    assert "add -a" in run("stat", "-e", "box/ticks/", "true", status=1)


@pytest.mark.parametrize(
    ("level", "words"), [(4, "perf_event_paranoid is 4"), (2, "a seccomp filter")]
)
def test_a_ban_on_all_counting_is_named(tree, run, kernel, tmp_path, level, words):
    tree.write({"proc/sys/kernel/perf_event_paranoid": level})
    kernel.refuse = lambda event: errno.EACCES
    assert words in run("stat", "-e", "cs", "touch", str(tmp_path / "ran"), status=1)
    assert not (tmp_path / "ran").exists()


def test_a_read_is_repeated_while_tasks_fork(run, kernel):
    read, failures = kernel.read, iter(range(5))

    def unsettled(descriptor, size):
        if next(failures, None) is not None:
            raise ChildProcessError(errno.ECHILD, os.strerror(errno.ECHILD))
        return read(descriptor, size)

    kernel.read = unsettled
    assert shown(run("stat", "-e", "{cs,faults}", "true")) == {"cs": "1000", "faults": "1000"}


def test_a_pinned_event_that_lost_its_counter_says_so(run, kernel):
    kernel.read = lambda descriptor, size: b""
    (row,) = run("stat", "-e", "cycles:D", "true")
    assert row["counter-value"] == "<not counted>" and "pinned" in row["reason"]


def test_probes_tell_yes_no_and_unknown_apart(run, kernel):
    def like_an_uncore_driver(event):
        attr = event.attr
        if attr.type != 20:
            return errno.ENOENT
        if attr.sample_period or attr.flags & _attr.AUX_OUTPUT:
            return errno.EOPNOTSUPP
        if attr.flags & _attr.EXCLUDES or attr.aux_action:
            return errno.EINVAL
        return errno.EBUSY if kernel.events else 0

    kernel.refuse = like_an_uncore_driver
    pmus = {pmu["name"]: pmu["capabilities"] for pmu in run("list", "--pmus")}
    expected = dict.fromkeys(["NO_INTERRUPT", "NO_EXCLUDE", "EXCLUSIVE"], "yes")
    expected |= dict.fromkeys(["AUX_OUTPUT", "EXTENDED_HW_TYPE"], "no")
    expected |= dict.fromkeys(["AUX_PAUSE", "NO_NMI", "ITRACE"], "unknown")
    assert {flag: pmus["box"][flag] for flag in expected} == expected
    assert set(pmus["cpu"].values()) == {"unknown"}  # nothing of it opens
    assert all(event.attr.flags & _attr.DISABLED for event in kernel.history)


def test_the_default_figures(run, kernel):
    steps = {(1, 1): 2_000_000, (0, 0): 6_000_000, (0, 1): 9_000_000, (0, 4): 4000, (0, 5): 100}
    steps |= {(3, 0): 800, (3, 0x10000): 200}
    kernel.step = lambda event: steps.get((event.attr.type, event.attr.config), 10)
    figures = {
        row["metric-unit"]: float(row["metric-value"])
        for row in run("stat", "-d", "true")
        if "metric-unit" in row
    }
    expected = {
        "GHz  cycles_frequency": 3,
        "instructions  insn_per_cycle": 1.5,
        "%  branch_miss_rate": 2.5,
        "M/sec  branch_frequency": 2,
        "cs/sec  cs_per_second": 5000,
        "%  l1d_miss_rate": 25,
    }
    assert {name: figures[name] for name in expected} == expected


def test_the_overview_leaves_out_what_cannot_be_counted(run, kernel):
    kernel.step = lambda event: {0: 4000, 1: 6000}.get(event.attr.config, 7)
    figures = shown(run("stat", "-M", "overview", "true"))
    expected = {"cpu_time": "0.000006", "instruction_count": "6000", "insn_per_cycle": "1.500000"}
    assert figures.items() >= (expected | {"page_faults": "7", "context_switches": "7"}).items()

    # Counted in user space alone, there would seem to be no context switches.
    kernel.refuse = lambda event: 0 if event.attr.flags & _attr.EXCLUDE_KERNEL else errno.EACCES
    figures = shown(run("stat", "-M", "overview", "true"))
    assert "page_faults" in figures and "context_switches" not in figures
