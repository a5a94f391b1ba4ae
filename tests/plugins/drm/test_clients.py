"""Clients that start, are shared, step back and exit."""

import os
import subprocess
import sys

import pytest

from pmuctl import EventError
from pmuctl.testing import Tree, assert_conforms, check_plugin
from support.cli import PMUCTL, counts, pmuctl
from support.unprivileged import run_unprivileged

RENDER = "drm-engine-render"


def test_keeps_the_contract(machine, tmp_path):
    machine.gpu("i915")
    machine.gpu("xe", "0000:03:00.0", ["renderD129"])
    machine.gpu("amdgpu", "0000:04:00.0", ["renderD130"])
    machine.client(10, 3, client=1, engine_render="5 ns", resident_system0="4 KiB")
    assert_conforms("drm", host=machine.host)
    assert check_plugin("drm", host=Tree(tmp_path / "none").host) == []


def test_a_client_counts_once_however_many_descriptors_hold_it(machine):
    def show(shared, own):
        for pid, descriptor in (10, 3), (10, 4), (11, 3):
            machine.client(pid, descriptor, client=1, engine_render=shared, total_vram="1 KiB")
        machine.client(10, 5, client=2, engine_render=own, total_vram=24)

    machine.process(11, parent=10)
    show(1000, 50)
    interval = machine.watch(RENDER, "drm-total-vram")
    show(1300, 57)
    assert interval() == [307, 1048]


def test_clients_that_start_count_from_zero_and_those_that_exit_are_kept(machine):
    machine.gpu("i915")
    interval = machine.watch(RENDER, "drm-resident-system0", "drm-peak-resident-system0")
    assert interval() == [0, 0, 0]
    machine.process(11, parent=10)
    machine.client(11, 3, client=1, engine_render="400 ns", resident_system0="2 MiB")
    assert interval() == [400, 2 << 20, 2 << 20]
    del machine["proc/11"]
    machine.client(10, 3, client=2, engine_render="30 ns", resident_system0=5)
    assert interval() == [30, 5, 2 << 20]
    total = machine.session.total()[RENDER]
    assert (total.value, total.reason) == (430, "a lower bound")


def test_a_counter_that_steps_back_or_goes_unseen_adds_nothing_twice(machine):
    machine.client(10, 3, client=1, engine_render=100)
    interval = machine.watch(RENDER)
    got = []
    for value in (150, 120, 140, "many", 160):
        machine.client(10, 3, client=1, engine_render=value)
        got += interval()
    del machine["proc/10/fd/3"]
    got += interval()
    machine.client(10, 9, client=1, engine_render=161)
    assert got + interval() == [50, 0, 0, None, 10, 0, 1]


@pytest.mark.parametrize(
    ("target", "busy"),
    [({"processes": [10], "inherit": False}, 1), ({"processes": [10]}, 11), ({"cpus": [0]}, 111)],
)
def test_whose_clients_count(machine, target, busy):
    machine.gpu("i915")
    interval = machine.watch(RENDER, **target)
    for pid, parent in (11, 10), (12, 11), (20, 1):
        machine.process(pid, parent)
    for pid, value in (10, 1), (12, 10), (20, 100):
        machine.client(pid, 3, client=pid, engine_render=value)
    assert interval() == [busy]


def test_an_orphan_stays_but_a_stranger_with_its_number_does_not(machine):
    machine.process(11, parent=10)
    machine.client(11, 3, client=1, engine_render=0)
    interval = machine.watch(RENDER)
    machine.process(11, parent=1)
    machine.client(11, 3, client=1, engine_render=8)
    assert interval() == [8]
    machine.process(11, parent=1, started=900)
    machine.client(11, 3, client=2, engine_render=500)
    assert interval() == [0]


def test_devices_are_never_added_up(machine):
    machine.gpu("i915")
    machine.gpu("i915", "0000:03:00.0", ["renderD129"])
    interval = machine.watch(f"drm_i915/{RENDER}/")
    machine.client(10, 3, client=1, engine_render=1)
    machine.client(10, 4, client=1, pdev="0000:03:00.0", node=129, engine_render=20)
    assert interval() == [1, 20]
    assert [row.pmu for row in machine.rows] == ["drm_i915_0000_00_02.0", "drm_i915_0000_03_00.0"]


def test_utilisation_is_of_all_engines_of_a_kind(machine):
    machine.gpu("i915")
    metrics = ["gpu_render_utilization", "gpu_video_utilization", "overview"]
    interval = machine.watch(metrics=metrics)
    assert interval()[-3:] == [0, 0, 0]
    for client in (1, 2):
        busy = {"engine_render": 10**8, "engine_video": 5 * 10**8}
        machine.client(10, client, client, engine_capacity_video=2, **busy)
    assert interval()[-3:] == [20, 50, 50]


def test_the_gpus_clock_is_not_summed_and_bridges_the_time_without_a_client(machine):
    machine.gpu("xe")
    interval = machine.watch("drm-total-cycles-rcs", metrics=["gpu_rcs_utilization"])
    assert interval()[::3] == [None, 0]
    for second in (1, 2, 3):
        for client in (1, 2):
            cycles = {"cycles_rcs": 250 * second, "total_cycles_rcs": 10**9 + 1000 * second}
            machine.client(10, client, client, "xe", **cycles)
        got = interval()
    assert got[::3] == [1000, 50]
    del machine["proc/10/fd"]
    assert interval()[::3] == [1000, 0]
    total = machine.session.total()
    assert (total["drm-total-cycles-rcs"].value, total["gpu_rcs_utilization"].value) == (5000, 30)


def test_cycles_without_a_clock_are_set_against_the_highest_frequency(machine):
    def show(cycles):
        for client in (1, 2):
            machine.client(10, client, client, "npu", cycles_a=cycles, maxfreq_a="2 KHz")

    show(0)
    interval = machine.watch("drm-maxfreq-a", metrics=["gpu"])
    show(100)
    assert interval()[::3] == [2000, 10]


def test_what_no_client_reports_is_missing_unless_the_driver_hides_idle_engines(machine):
    machine.client(10, 3, client=1, driver="amdgpu", memory_vram="1 KiB")
    machine.client(10, 4, client=2, driver="panfrost", pdev="", total_memory=1)
    interval = machine.watch("drm-engine-gfx", "drm_amdgpu/drm-engine-gxf/", "drm-engine-fragment")
    assert interval() == [0, None, None]
    assert "profiling" in machine.rows[2].reason


def test_a_name_is_accepted_before_an_unknown_driver_has_a_client(machine):
    machine.gpu("newgpu")
    machine.gpu("ast", "0000:05:00.0", ["card1"])
    assert list(machine.pmus()) == ["drm_newgpu"]
    interval = machine.watch("drm-engine-3d")
    machine.client(10, 3, client=1, driver="newgpu_drm", engine_3d="9 ns")
    assert interval() == [9]


@pytest.mark.parametrize(("driver", "remedy"), [("xe", "it has drm-cycles-"), ("new", "in full")])
def test_a_glob_that_matches_nothing_says_what_would(machine, driver, remedy):
    machine.gpu(driver)
    with machine.catalog() as catalog, pytest.raises(EventError, match=remedy):
        catalog.resolve("drm-engine-*")


def test_listing_leaves_a_suspended_gpu_asleep(machine):
    machine[f"{machine.gpu('xe')}/power/runtime_status"] = "suspended\n"
    machine.client(10, 3, client=1, driver="xe", cycles_rcs=1)
    assert not machine.pmus()["drm_xe"].state.seen


@pytest.mark.parametrize("name", ["drm-engine-gfx", "drm-engine-*", "drm_xe/drm-cycles-rcs/"])
def test_without_a_gpu_an_event_is_absent_not_unknown(machine, name):
    with machine.catalog() as catalog:
        assert "no GPU" in catalog.resolve(name)[0].missing.reason


def test_other_users_processes_need_root(machine, tmp_path):
    if os.stat("/proc/1").st_uid != 0:
        pytest.skip("process 1 is not root's")
    machine.gpu("i915")
    tmp_path.chmod(0o755)

    def stat(*target):
        command = [*PMUCTL, "stat", "-e", RENDER, *target, "true"]
        return run_unprivileged(command, reach=[tmp_path], env={"SYSFS_PATH": machine.host.sys})

    done = stat("-p", 1)
    assert done.returncode == 1
    assert "run as root" in done.stderr
    done = stat("-a")
    assert done.returncode == 0
    assert "other users' GPU clients are left out" in done.stderr


# Each child shows itself in the made-up procfs, and exits once its last figure has been read.
WORK = """
import os, shutil, signal, sys

def appear():
    folder = f"{sys.argv[1]}/{os.getpid()}"
    os.makedirs(f"{folder}/fd"), os.mkdir(f"{folder}/fdinfo")
    os.symlink(f"/proc/{os.getpid()}/stat", f"{folder}/stat")
    return folder

def show(folder, client, busy):
    # Through a pipe, the write ends only when pmuctl has come to read.
    os.mkfifo(f"{folder}/next"), os.rename(f"{folder}/next", f"{folder}/fdinfo/3")
    with open(f"{folder}/fdinfo/3", "w") as file:
        file.write(f"drm-driver: i915\\ndrm-client-id: {client}\\ndrm-engine-render: {busy} ns\\n")
        os.unlink(f"{folder}/fdinfo/3")

appear()
for client in (1, 2):
    if os.fork() == 0:
        signal.alarm(20)
        folder = appear()
        os.symlink("/dev/dri/renderD128", f"{folder}/fd/3")
        show(folder, client, 100), show(folder, client, 1000 * client)
        shutil.rmtree(folder), os._exit(0)
    os.wait()
"""


def test_a_running_process_tree_is_polled_without_intervals(machine):
    machine.gpu("i915")
    work = [sys.executable, "-c", WORK, machine.host.proc]
    done = pmuctl("--root", machine.root, "stat", "-j", "-e", "drm-engine-*", *work)
    assert counts(done.stderr)[RENDER] == 3000


def test_an_unreadable_client_is_not_taken_for_none(machine):
    def spoil():
        del machine["proc/10/fdinfo/3"]
        (machine.root / "proc/10/fdinfo/3").mkdir()

    def show(busy):
        del machine["proc/10/fdinfo/3"]
        machine.client(10, 3, client=1, engine_render=busy, resident_system0=9)

    machine.gpu("i915")
    machine.client(10, 3, client=1)
    spoil()
    interval = machine.watch(RENDER, "drm-resident-system0")
    show(5000)
    assert interval() == [None, 9]
    spoil()
    assert interval() == [None, None]
    show(5007)
    assert interval() == [7, 9]


def test_a_hung_gpu_holds_up_neither_discovery_nor_a_reading(machine):
    machine.gpu("i915")
    machine.client(10, 3, client=1)
    del machine["proc/10/fdinfo/3"]
    os.mkfifo(machine.root / "proc/10/fdinfo/3")
    assert RENDER in pmuctl("list", "--root", machine.root, "--plugin", "drm").stdout
    command = [*PMUCTL, "stat", "--root", machine.root, "--read-timeout", "0.2", "-a", "-e", RENDER]
    with subprocess.Popen([*command, "true"], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("<not counted>" in line for line in process.stderr)
        finally:
            process.kill()
