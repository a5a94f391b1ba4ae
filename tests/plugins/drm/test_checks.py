"""Each check agrees with a sound source, disagrees with a faulty one, or cannot tell."""

from types import SimpleNamespace

import pytest

from pmuctl import Missing
from pmuctl_drm import _checks, _procfs, list_checks
from support.cli import json_lines, pmuctl

GIB = 1 << 30


@pytest.fixture
def verdicts(machine, monkeypatch):
    """Runs the checks, and calls `show` with the nanoseconds that have passed."""

    def run(show):
        start = machine.clock()

        def sleep(seconds):
            machine.clock.advance(seconds)
            show(machine.clock() - start)

        show(0)
        monkeypatch.setattr(_checks, "sleep", sleep)
        monkeypatch.setattr(_procfs, "_TIMEOUT_SECONDS", 60)
        checks = list(list_checks(SimpleNamespace(pmus=list(machine.pmus().values()))))
        return [
            None if isinstance(got, Missing) else got.allowed[0] <= got.measured <= got.allowed[1]
            for got in (check.run() for check in checks)
        ]

    return run


@pytest.mark.parametrize(
    ("driver", "keys", "agrees"),
    [
        ("i915", lambda ns: {"engine_render": ns}, True),
        ("i915", lambda ns: {"engine_video": 2 * ns, "engine_capacity_video": 2}, True),
        ("i915", lambda ns: {"engine_render": 2 * ns}, False),
        ("i915", lambda ns: {"engine_render": 5}, None),
        ("v3d", lambda ns: {"engine_render": 5 * 10**9 * (ns > 2 * 10**8)}, None),
        ("amdgpu", lambda ns: {"engine_compute": 4 * ns}, True),
        ("amdgpu", lambda ns: {"engine_gfx": 1000 * ns}, False),
        ("panfrost", lambda ns: {"engine_fragment": 2 * ns}, True),
        ("xe", lambda ns: {"cycles_rcs": ns // 100, "total_cycles_rcs": ns // 52}, True),
        ("xe", lambda ns: {"cycles_rcs": ns, "total_cycles_rcs": ns // 52}, False),
        ("msm", lambda ns: {"cycles_gpu": 4 * ns, "maxfreq_gpu": "800 MHz"}, False),
    ],
)
def test_busy_time(machine, verdicts, driver, keys, agrees):
    machine.gpu(driver)
    assert verdicts(lambda ns: machine.client(10, 3, 1, driver, **keys(ns))) == [agrees]


@pytest.mark.parametrize(
    ("sizes", "agrees"), [([GIB], True), ([GIB, GIB], True), ([4 * GIB], False), ([], None)]
)
def test_vram(machine, verdicts, sizes, agrees):
    device = machine.gpu("amdgpu")
    machine.update({f"{device}/mem_info_vram_total": 8 * GIB, f"{device}/mem_info_vram_used": GIB})
    for number, size in enumerate(sizes):
        machine.client(10, number, number, "amdgpu", memory_vram=size)
    assert verdicts(lambda ns: None) == [None, agrees]


def test_a_sleeping_gpu_is_not_read(machine, verdicts, monkeypatch):
    machine[f"{machine.gpu('xe')}/power/runtime_status"] = "suspended"
    machine.gpu("i915", "0000:03:00.0", ["renderD129"])
    machine.client(10, 3, 1, "xe", cycles_rcs=1)
    read = []
    monkeypatch.setattr(_procfs.Descriptor, "text", lambda each: read.append(each) or "")
    assert (verdicts(lambda ns: None), read) == ([None, None], [])


def test_doctor_runs_them(machine):
    machine[f"{machine.gpu('amdgpu')}/mem_info_vram_total"] = GIB
    machine.client(10, 3, 1, "amdgpu", memory_vram="1024 GiB")
    arguments = "--root", machine.root, "doctor", "--verify", "-j"
    done = pmuctl(*arguments, env={"PMUCTL_PLUGINS": "drm"})
    assert "disagrees" in [record.get("verdict") for record in json_lines(done.stdout)]
