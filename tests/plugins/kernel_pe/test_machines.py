"""Machines that the lab lacks: Arm servers and boards, sandboxes, containers and idle PMUs."""

import errno
import os
import shutil
import struct

import pytest

from pmuctl import Capability, Counter, EventError, NotCountedError, measure
from pmuctl_kernel_pe import _attr, _direct

DEVICES = "sys/bus/event_source/devices"
SYSTEM = ("-a", "--timeout", "1")
ARM = {"format/event": "config:0-15", "format/long": "config1:0"}
ARM |= {"events/cpu_cycles": "event=0x11", "events/inst_retired": "event=8"}
ARM |= {"events/l1d_cache": "event=4"}
LITTLE, BIG = 8, 9
JOULE = 1 << 32


def shown(rows):
    return {row["event"]: row["counter-value"].removesuffix(".000000") for row in rows}


def figures(rows):
    return {row["metric-unit"]: float(row["metric-value"]) for row in rows if "metric-unit" in row}


def opened(kernel):
    return {(e.attr.type, e.attr.config, e.cpu) for group in kernel.groups() for e in group}


@pytest.fixture
def server(tree):
    tree.add("armv8_pmuv3_0", 8, ARM, formats=False, cpus="0-3")
    tree.add("arm_dsu_0", 20, {"events/cycles": "event=0x11"}, cpumask=0)
    tree.add("smmuv3_pmcg_ff88840", 21, {"events/cycles": "event=0"}, cpumask=0)
    return tree


def test_a_generic_name_means_the_cpus_event(server, run, kernel):
    kernel.step = lambda event: {(0, 0): 1000, (0, 1): 1500}.get(event.attr[:2], 7)
    assert shown(run("stat", "-e", "cycles", "true")) == {"cycles": "1000"}
    assert figures(run("stat", "-M", "ipc=instructions / cycles", "true")) == {"ipc": 1.5}
    for arguments in [], ["-M", "overview"], ["-a"]:
        assert "dsu" not in str(run("stat", *arguments, "true"))
    with server.catalog() as catalog, Counter("cycles", catalog=catalog) as counter:
        assert counter.name == "cycles"


def test_an_uncore_event_with_a_generic_name_needs_its_pmu(server, run, kernel):
    kernel.step = lambda event: {(0, 0): 1000, (20, 0x11): 250}.get(event.attr[:2], 7)
    rows = run("stat", "-e", "arm_dsu_0/cycles/", "-M", "x=cycles / arm_dsu_0@cycles@", "true")
    assert shown(rows)["arm_dsu_0/cycles/"] == "250" and figures(rows) == {"x": 4}
    assert [event.type for event in server.resolve("arm*/cycles/")] == [0, 20]
    assert {event.type for event in server.resolve("cycle?")} == {0, 20, 21}
    assert "has no field 'event'" in str(server.error("cycles/event=1/"))


@pytest.mark.parametrize("name", ["instructions", "faults", "LLC-loads", "L1-dcache-loads"])
def test_no_generic_name_is_an_uncore_pmus(tree, name):
    tree.add("cpu", 4, {"events/L1-dcache-loads": "event=1"})  # as on POWER
    tree.add("box", 20, {f"events/{name}": "event=1"}, cpumask=0)
    assert [event.pmu.name for event in tree.resolve(name)] in (["cpu"], ["software"])
    assert tree.encodings(f"box/{name}/") == [(f"box/{name}/", 20, 1)]


def test_an_uncore_pmu_does_not_stand_in_for_a_cpus_that_is_absent(server, run):
    shutil.rmtree(server.root / DEVICES / "armv8_pmuv3_0")
    assert shown(run("stat", "-e", "cycles,cs", "true"))["cycles"] == "<not supported>"


@pytest.fixture(params=["5.10", "6.1"])
def board(request, tree, kernel):
    def refuse(event):
        if event.attr.type not in (0, 3) or not event.attr.config >> 32:
            return 0
        if request.param == "6.1":
            return errno.ENOENT
        return 0 if event.attr.type == 3 else errno.EINVAL

    tree.add("armv8_cortex_a55", LITTLE, ARM, formats=False, cpus="0-1")
    tree.add("armv8_cortex_a76", BIG, ARM, formats=False, cpus="2-3")
    kernel.refuse = refuse
    return tree


def test_without_the_extended_type_a_task_is_counted_on_each_kind_of_core(board, run, kernel):
    rows = run("stat", "-e", "{cycles,instructions},L1-dcache-loads,node-loads", "true")
    assert opened(kernel) == {(pmu, code, -1) for pmu in (LITTLE, BIG) for code in (0x11, 8, 4)}
    assert shown(rows)["armv8_cortex_a76/cycles/"] == "1000"
    assert shown(rows)["armv8_cortex_a55/node-loads/"] == "<not supported>"
    assert "try -a" in rows[-1]["reason"]


def test_without_the_extended_type_a_cpu_picks_its_own_pmu(board, run, kernel):
    rows = run("stat", *SYSTEM, "-e", "node-loads")
    assert opened(kernel) == {(3, 6, cpu) for cpu in range(4)}
    assert set(shown(rows).values()) == {"2000"}
    run("stat", *SYSTEM, "-e", "armv8_cortex_a55/cycles,cpu=3/")  # a real kernel refuses it
    assert (LITTLE, 0x11, 3) in opened(kernel)


def test_without_the_extended_type_a_counter_adds_the_kinds_up(board, kernel):
    with board.catalog() as catalog, Counter("instructions", catalog=catalog) as counter:
        assert [counter.read(), counter.read()] == [0, 2000]
        little = catalog.pmus()[0]
        assert little.capability(Capability.EXTENDED_HW_TYPE, probe=True) is False
        listed = {event.name: event.missing for event in catalog.offers([little])[little]}
    assert listed["instructions"] is None and listed["node-loads"].unsupported


def test_the_extended_type_is_used_where_it_works(board, run, kernel):
    kernel.refuse = lambda event: 0
    run("stat", "-e", "instructions", "true")
    assert opened(kernel) == {(0, pmu << 32 | 1, -1) for pmu in (LITTLE, BIG)}


def test_a_kind_of_core_without_a_pmu_is_not_passed_over(board, run):
    shutil.rmtree(board.root / DEVICES / "armv8_cortex_a76")
    assert shown(run("stat", "-e", "cycles", "true")) == {"armv8_cortex_a55/cycles/": "1000"}
    assert "instruction_count" not in str(run("stat", "-M", "overview", "true"))


def test_a_trial_that_failed_for_a_passing_reason_is_made_again(board, kernel):
    usual, kernel.refuse = kernel.refuse, lambda event: errno.EMFILE
    with board.catalog() as catalog:
        little = catalog.pmus()[0]
        assert little.capability(Capability.NO_INTERRUPT, probe=True) is None
        with pytest.raises(NotCountedError, match="open files"):
            Counter("cycles", catalog=catalog)
        kernel.refuse = usual
        assert little.capability(Capability.NO_INTERRUPT, probe=True) is False
        Counter("cycles", catalog=catalog).close()


def test_tracefs_is_found_once_it_is_mounted(tree):
    with tree.catalog() as catalog:
        with pytest.raises(EventError, match="not mounted"):
            catalog.resolve("net:sent")
        tree.write({"sys/kernel/tracing/events/net/sent/id": 7})
        assert catalog.resolve("net:sent")[0].config == 7


def runs_for(kernel, share):
    kernel.share = share
    kernel.step = lambda event: int(1000 * share(event.group[0]))


@pytest.mark.parametrize(
    ("event", "watchdog", "words"),
    [
        ("{r1,r2}", 1, "kernel.nmi_watchdog=0, or split the group"),
        ("r1:e", 1, "kernel.nmi_watchdog=0, or leave out :e"),
        ("{r1,r2}", 0, "count fewer events"),
        ("{r1,cs}", 1, "count fewer events"),
    ],
)
def test_the_watchdog_is_named_where_it_can_be_the_cause(tree, run, kernel, event, watchdog, words):
    tree.add("cpu", 4)
    tree.write({"proc/sys/kernel/nmi_watchdog": watchdog})
    runs_for(kernel, lambda leader: 0)
    for target in ["true"], SYSTEM:
        for row in run("stat", "-e", event, *target):
            assert row["counter-value"] == "<not counted>" and words in row["reason"]
            assert row["pcnt-running"] == 0


def test_the_watchdog_is_named_for_a_pinned_group(tree, run, kernel):
    tree.add("cpu", 4)
    tree.write({"proc/sys/kernel/nmi_watchdog": 1})
    kernel.read = lambda descriptor, size: b""
    assert "nmi_watchdog=0" in run("stat", "-e", "{r1,r2}:D", "true")[0]["reason"]


@pytest.fixture
def hybrid(tree):
    tree.add("cpu_core", 4, cpus="0-1")
    tree.add("cpu_atom", 10, cpus="2-3")
    tree.write({"proc/sys/kernel/nmi_watchdog": 1})
    return tree


def test_a_task_that_stays_on_one_kind_of_core_is_told_so(hybrid, run, kernel):
    runs_for(kernel, lambda leader: leader.attr.config >> 32 == 4)
    atom = run("stat", "-e", "{cycles,instructions}", "true")[0]
    assert (atom["event"], atom["counter-value"]) == ("cpu_atom/cycles/", "<not counted>")
    assert "did not run on the cores of cpu_atom in this time;" in atom["reason"]
    assert "taskset -c 2-3" in atom["reason"] and "watchdog" not in atom["reason"]
    (alone,) = run("stat", "-e", "cpu_atom/cycles/", "true")
    assert "or no counter was free there" in alone["reason"]
    with hybrid.catalog() as catalog, Counter("cpu_atom/cycles/", catalog=catalog) as counter:
        counter.read()
        with pytest.raises(NotCountedError, match="cores of cpu_atom"):
            counter.read()


def test_a_group_that_does_not_fit_is_not_blamed_on_the_kind_of_core(hybrid, run, kernel):
    runs_for(kernel, lambda leader: leader.attr.config == 4 << 32 | 5)
    rows = run("stat", "-e", "cpu_core/branch-misses/,{cpu_core/r1/,cpu_core/r2/}", "true")
    assert "watchdog" in rows[1]["reason"] and "did not run" not in rows[1]["reason"]


def scripted(kernel, *readings):
    """Each is a count and the times enabled and running, in milliseconds."""
    script = iter(readings)

    def read(descriptor, size):
        count, enabled, running = next(script)
        return struct.pack("4Q", 1, enabled * 10**6, running * 10**6, count)

    kernel.read = read


def test_a_task_may_come_to_a_kind_of_core_and_leave_it(hybrid, run, kernel):
    scripted(kernel, (0, 0, 0), (0, 1, 0), (70, 2, 1), *[(70, n, 1) for n in range(3, 99)])
    arguments = "-I", "1", "--interval-count", "3", "-e", "cpu_atom/cycles/", "sleep", "5"
    before, there, after = run("stat", *arguments)[:3]
    assert there["counter-value"] == "70.000000" and not there["reason"]
    assert "cores of cpu_atom" in before["reason"] and "cores of cpu_atom" in after["reason"]


def test_an_inner_region_on_other_cores_costs_the_outer_nothing(hybrid, kernel):
    scripted(kernel, (0, 1, 0), (70, 2, 1), (70, 3, 1), (70, 4, 1))
    with hybrid.catalog() as catalog:
        region = measure("cpu_atom/cycles/", catalog=catalog, scope="thread")
        with region as outer, region as inner:
            pass
        region.close()
    assert inner["cycles"].value is None and outer["cycles"].value == 210


def test_a_pmu_that_counts_nothing_gives_no_zero(tree, run, kernel):
    tree.add("cpu", 4)
    kernel.step = lambda event: 1000 * (event.attr.type == 1)
    for events in "cycles,{instructions,cs},branch-misses", "r1,cs":
        for row in run("stat", "-e", events, "true"):
            if row["event"] == "cs":
                assert row["counter-value"] == "1000.000000"
            else:
                assert row["counter-value"] == "<not supported>"
                assert "counts nothing" in row["reason"]
    with tree.catalog() as catalog, Counter("cycles", catalog=catalog) as counter:
        counter.read()  # no time has passed yet
        with pytest.raises(NotCountedError, match="counts nothing"):
            counter.read()


def test_one_counter_that_counts_nothing_costs_only_its_row(tree, run, kernel):
    tree.add("cpu", 4)
    kernel.step = lambda event: 1000 * (event.attr.config == 0)
    rows = run("stat", "-e", "cycles,instructions,branch-misses", "true")
    assert list(shown(rows).values()) == ["1000", "<not supported>", "0"]


def test_a_true_zero_stays(tree, run, kernel):
    tree.add("cpu", 4)
    kernel.step = lambda event: 1000 * (event.pid == 0)  # only the trial's own thread is at work
    assert set(shown(run("stat", *SYSTEM, "-e", "instructions:u,r1")).values()) == {"0"}
    assert sum(bool(event.attr.flags & _attr.PINNED) for event in kernel.history) == 2


@pytest.mark.parametrize("target", [["true"], SYSTEM])
def test_a_sandbox_without_perf_events_is_named(run, kernel, target):
    kernel.refuse = lambda event: errno.ENODEV
    assert "gVisor" in run("stat", "-e", "task-clock", *target, status=1)


@pytest.fixture
def power(tree):
    files = {"events/energy-pkg": "event=2", "events/energy-pkg.unit": "Joules"}
    tree.add("power", 9, files | {"events/energy-pkg.scale": 1 / JOULE}, cpumask=0)
    return tree


@pytest.mark.parametrize("joules", [1, 260_000])
def test_a_reset_that_the_kernel_took_for_a_wrap_is_withheld(power, run, kernel, joules):
    kernel.step = lambda event: joules * JOULE
    (row,) = run("stat", "-e", "power/energy-pkg/", "true")
    if joules == 1:
        assert row["counter-value"] == "1.000000"
    else:
        assert row["counter-value"] == "<not counted>" and "2000 Joules a second" in row["reason"]


def test_a_package_that_draws_nothing_gives_no_zero(power, run, kernel):
    scripted(kernel, (0, 0, 0), (0, 500, 500))
    (row,) = run("stat", "-e", "power/energy-pkg/", "true")
    assert row["counter-value"] == "<not counted>" and "does not move" in row["reason"]


@pytest.mark.parametrize("file", ["events/energy-pkg.scale", "events/energy-pkg.unit", "cpumask"])
def test_a_file_that_cannot_be_read_is_not_guessed(power, run, file):
    path = power.root / DEVICES / "power" / file
    path.unlink()
    path.mkdir()
    energy, _ = run("stat", *SYSTEM, "-e", "power/energy-pkg/,cs")
    assert energy["counter-value"].startswith("<not") and "/power/" in energy["reason"]


def mask(tree, *names):
    for name in names:
        shutil.rmtree(tree.root / DEVICES / name, ignore_errors=True)
        (tree.root / DEVICES / name).symlink_to(f"../../../devices/{name}")


def test_masked_folders_leave_the_fixed_events_and_a_remedy_for_the_rest(tree, run):
    mask(tree, "cpu", "software", "power")
    assert set(shown(run("stat", "-e", "cycles,cs", "true")).values()) == {"1000"}
    assert "mount all of the host's /sys" in str(tree.error("power/energy-pkg/"))


def test_a_masked_kind_of_core_is_not_passed_over(hybrid, run):
    mask(hybrid, "cpu_atom")
    assert list(shown(run("stat", "-e", "cycles", "true"))) == ["cpu_core/cycles/"]
    mask(hybrid, "cpu_core")
    cycles, _ = run("stat", "-e", "cycles,cs", "true")
    assert cycles["counter-value"].startswith("<not") and "kinds of core" in cycles["reason"]


def test_a_gate_on_cycles_does_not_rest_on_an_uncore_pmus(server, run, kernel):
    kernel.step = lambda event: 1000 if event.attr.type == 0 else 5
    run("stat", "-e", "arm_dsu_0/cycles/", "--assert", "cycles > 100", "true")


@pytest.mark.parametrize(("count", "is_refused"), [(0, True), (5, False)])
def test_the_native_reader_refuses_a_pmu_that_counts_nothing(tree, kernel, count, is_refused):
    tree.add("cpu", 4)
    kernel.step = lambda event: 0
    (event,), (reading, writing) = tree.resolve("cycles"), os.pipe()
    with open(reading, "rb"), open(writing, "wb"):
        os.write(writing, struct.pack("3Q", count, 900, 900))
        assert bool(_direct._counts_nothing(event, reading)) == is_refused


def test_a_report_does_not_take_an_uncore_pmus_cycles_for_the_cpus(server, run, tmp_path):
    recording = str(tmp_path / "run")
    run("stat", "-e", "arm_dsu_0/cycles/,instructions", "--record", recording, "true")
    rows = run("report", recording, "-M", "own=arm_dsu_0@cycles@ / arm_dsu_0@cycles@")
    assert figures(rows)["own"] == 1
    run("report", recording, "--assert", "cycles > 0", status=3)
