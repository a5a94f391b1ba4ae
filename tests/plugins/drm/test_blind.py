"""Use of a GPU that cannot be seen is missing or narrowed, and never a whole 0."""

import os
import stat
import subprocess
import sys

import pytest

from support.cli import PMUCTL, json_lines
from support.unprivileged import NOBODY, run_unprivileged

GFX, RENDER = "drm-engine-gfx", "drm-engine-render"
OLD_AMDGPU = "pos:\t0\npdev:\t0000:00:02.0\npasid:\t32774\nvram mem:\t17196 kB\ngfx0:\t70.59%\n"
EVERY_CAPABILITY = "000001ffffffffff"


@pytest.mark.parametrize(
    ("text", "node"),
    [
        (OLD_AMDGPU, "dri/renderD128"),
        (OLD_AMDGPU, "gpu0"),
        ("pos:\t0\n", "dri/card0"),
        ("drm-driver:\tamdgpu\n", "dri/renderD128"),
        (None, "dri/renderD128"),
    ],
)
def test_a_client_without_statistics(machine, text, node):
    machine.gpu("amdgpu")
    machine.descriptor(10, 3, text or "", node)
    if text is None:
        del machine["proc/10/fdinfo"]
    interval = machine.watch(GFX, "drm-resident-vram", metrics=["gpu_utilization"])
    assert set(interval()) == {None}
    assert "no statistics" in machine.rows[0].reason


def test_one_that_has_gone_leaves_the_total_partial(machine):
    machine.gpu("amdgpu")
    interval = machine.watch(GFX, "drm-peak-resident-vram")
    assert interval() == [0, 0]
    machine.descriptor(10, 3, OLD_AMDGPU)
    assert interval() == [None, None]
    del machine["proc/10/fd"]
    assert [interval(), interval()] == [[None, None], [0, None]]
    assert machine.session.total()[GFX].partial


def test_one_that_is_blank_for_a_moment_loses_nothing(machine):
    machine.client(10, 3, client=1, engine_render=5)
    interval = machine.watch(RENDER)
    machine.descriptor(10, 3, "")
    assert interval() == [None]
    machine.client(10, 3, client=1, engine_render=12)
    assert interval() == [7]
    assert not machine.session.total()[RENDER].partial


@pytest.mark.parametrize("node", ["dri/card1", "dri/renderD129", "dri/notes", "null"])
def test_other_devices_silence_is_not_this_ones(machine, node):
    machine.gpu("i915")
    machine.gpu("ast", "0000:05:00.0", ["card1"])
    machine.gpu("nouveau", "0000:06:00.0", ["renderD129"])
    machine.descriptor(10, 3, "pos:\t0\n", node)
    assert machine.watch(f"drm_i915/{RENDER}/")() == [0]


def test_a_descriptor_that_only_names_a_node_is_no_client(machine):
    machine.gpu("i915")
    machine.descriptor(10, 3, f"pos:\t0\nflags:\t0{os.O_PATH:o}\n")
    assert machine.watch(RENDER)() == [0]


def test_clients_without_ids_are_not_taken_for_one(machine):
    machine.client(10, 3, client="", engine_render=1)
    machine.client(10, 4, client="", engine_render=1)
    interval = machine.watch(RENDER)
    assert interval() == [0]
    machine.client(10, 4, client="", engine_render=50)
    assert interval() == [None]


def test_time_without_profiling_is_not_made_up_for(machine):
    def show(**keys):
        machine.client(10, 3, 1, "panfrost", "", total_memory=1, **keys)
        return interval()[0]

    machine.client(10, 3, 1, "panfrost", "", total_memory=1)
    interval = machine.watch("drm-engine-fragment")
    got = [show(engine_fragment=900), show(engine_fragment=905), show(), show(engine_fragment=907)]
    assert got == [None, 5, None, None]


@pytest.mark.parametrize("starts_later", [False, True])
def test_rocm_hides_compute_but_neither_graphics_nor_memory(machine, starts_later):
    machine.gpu("amdgpu")
    machine.client(10, 3, 1, "amdgpu", memory_vram=5)
    if not starts_later:
        machine.descriptor(10, 4, "pos:\t0\n", "kfd")
    metrics = ["gpu_compute_utilization", "gpu_utilization"]
    interval = machine.watch("drm-engine-compute", GFX, "drm-resident-vram", metrics=metrics)
    machine.descriptor(10, 4, "pos:\t0\n", "kfd")
    got = interval()
    assert got[:3] + got[-2:] == [None, 0, 5, None, None]
    assert "ROCm" in machine.rows[-1].reason


def test_rocm_outside_the_target_leaves_its_figure(machine):
    machine.gpu("amdgpu")
    machine.process(20, parent=1)
    machine.descriptor(20, 4, "pos:\t0\n", "kfd")
    interval = machine.watch(metrics=["gpu_utilization"])
    machine.client(10, 3, 1, "amdgpu", engine_compute=3 * 10**8)
    assert interval()[-1] == 30


@pytest.mark.parametrize("nodes", [["renderD129"], []])
def test_nvidia_has_a_row_beside_another_gpus(machine, nodes):
    machine.gpu("i915")
    device = machine.gpu("nvidia", "0000:01:00.0", nodes)
    machine.link("sys/bus/pci/drivers/nvidia/0000:01:00.0", device)
    got = machine.watch("drm_nvidia/drm-engine-gfx/", metrics=["gpu_utilization"])()
    assert (got[0], *got[-2:]) == (None, 0, None)
    assert "nvidia-smi" in machine.rows[0].reason
    assert "nvidia-smi" in machine.rows[-1].reason


def relink(machine, target):
    del machine["proc/10/fd/3"]
    (machine.root / "proc/10/fd/3").symlink_to(target)


@pytest.mark.parametrize("target", ["/dev/no-such", "/run/gpu0", "/dev/dri/renderD128 (deleted)"])
def test_a_node_under_another_name(machine, target):
    machine.gpu("i915")
    interval = machine.watch(RENDER)
    machine.client(10, 3, client=1, engine_render=7)
    relink(machine, target)
    assert interval() == [7]


def test_a_node_under_another_nodes_name_is_known_by_its_number(machine, monkeypatch):
    machine.gpu("i915", nodes=["renderD129"])
    machine.gpu("xe", "0000:03:00.0", ["renderD128"])
    interval, real, looked_at = machine.watch(f"drm_i915/{RENDER}/"), os.stat, []

    class Node:
        st_mode, st_rdev = stat.S_IFCHR, os.makedev(226, 129)

    def fake(path, **options):
        if "dir_fd" not in options:
            return real(path, **options)
        looked_at.append(path)
        return Node

    machine.client(10, 3, client=1, engine_render=7)
    relink(machine, "/dev/dri/renderD128")
    (machine.root / "proc/10/fd/4").symlink_to("/nfs/dev/dri/card0.txt")
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", fake)
        assert interval() == [7]
    assert looked_at == ["3"]


@pytest.mark.parametrize("masked", ["devices", "class"])
def test_masked_folders_are_not_taken_for_no_gpu(machine, masked):
    machine["dev/dri/renderD128"] = ""
    if masked == "devices":
        machine.link("sys/class/drm/renderD128", "sys/devices/gpu/drm/renderD128")
    absent = machine.pmus()["drm"].absent
    assert "the host's /sys" in absent.remedy


@pytest.mark.parametrize(
    ("capabilities", "namespaces", "visible", "left_out"),
    [
        (EVERY_CAPABILITY, {}, [1], None),
        ("0000000000200000", {}, [1], "other users'"),
        ("0000000000080000", {}, [1], "other users'"),
        (EVERY_CAPABILITY, {}, [], "other users'"),
        (EVERY_CAPABILITY, {"user": 4026532001}, [1], "other users'"),
        (EVERY_CAPABILITY, {"pid": 4026532001}, [1], "outside this container"),
        (EVERY_CAPABILITY, {"pid": 4026532001}, [1, 2], None),
    ],
)
def test_the_whole_system_is_narrowed_unless_all_of_it_can_be_seen(
    machine, capabilities, namespaces, visible, left_out
):
    machine.gpu("i915")
    machine["proc/self/status"] = f"CapEff:\t{capabilities}\n"
    (machine.root / "proc/self/ns").mkdir()
    for name, number in ({"pid": 4026531836, "user": 4026531837} | namespaces).items():
        (machine.root / "proc/self/ns" / name).symlink_to(f"{name}:[{number}]")
    machine.update({f"proc/{pid}/comm": "kthreadd" if pid == 2 else "init" for pid in visible})
    machine.watch(RENDER, cpus=[0])()
    assert machine.rows[0].state == ("narrowed" if left_out else "whole")
    assert (left_out or "a lower bound") in machine.rows[0].reason


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it changes user")
# Holds on as another user until pmuctl has written two intervals more.
TURNCOAT = f"""
import os, sys, time
log = open(sys.argv[1])
if os.fork() == 0:
    os.setuid({NOBODY})
    log.read()
    lines, end = 0, time.monotonic() + 30
    while lines < 3 and time.monotonic() < end:
        lines += log.read().count("\\n")
        time.sleep(0.01)
    os._exit(0)
os.wait()
"""
AS_THE_UNIT = ["setpriv", "--bounding-set=-all,+sys_admin,+setuid", "--inh-caps=-all"]
HIDEPID = 'mount -t proc -o hidepid=2,gid=12345 proc /proc && exec "$@"'


@needs_root
@pytest.mark.parametrize(
    "prefix", [[], ["unshare", "--mount", "sh", "-c", HIDEPID, "-"]], ids=["private", "hidden"]
)
def test_a_child_that_becomes_another_user(machine, tmp_path, prefix):
    if subprocess.run([*prefix, *AS_THE_UNIT, "true"], capture_output=True).returncode:
        pytest.skip("capabilities or mounts cannot be changed here")
    machine.gpu("i915")
    log = tmp_path / "log"
    command = [*PMUCTL, "stat", "-j", "-I", "50", "--summary", "-o", log, "-e", RENDER, "--"]
    subprocess.run(
        [*prefix, *AS_THE_UNIT, *command, sys.executable, "-c", TURNCOAT, log],
        env=os.environ | {"SYSFS_PATH": str(machine.host.sys)},
    )
    total = json_lines(log.read_text())[-1]
    assert total["counter-value"] == "<not counted>" or total["state"] == "partial"
    assert "hide its descriptors" in total["reason"]


def test_children_that_exit_are_not_taken_for_private(machine, tmp_path):
    machine.gpu("i915")
    tmp_path.chmod(0o755)
    work = "import os, time\nfor _ in range(30): os.fork() or os._exit(0); time.sleep(0.01)"
    command = [*PMUCTL, "stat", "-j", "-e", RENDER, "--", sys.executable, "-c", work]
    done = run_unprivileged(command, reach=[tmp_path], env={"SYSFS_PATH": machine.host.sys})
    assert json_lines(done.stderr)[0]["reason"] == "a lower bound"
