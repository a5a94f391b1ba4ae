"""What nobody asked for neither wakes a GPU nor keeps it awake."""

import pytest

from pmuctl_drm._procfs import Descriptor

CYCLES, VRAM = "drm-cycles-rcs", "drm-resident-vram0"


@pytest.fixture
def reads(machine, monkeypatch):
    """When fdinfo was read, in seconds."""
    times, text, start = [], Descriptor.text, machine.clock()

    def noted(descriptor):
        times.append(round((machine.clock() - start) / 1e9, 1))
        return text(descriptor)

    monkeypatch.setattr(Descriptor, "text", noted)
    return times


def dozing(machine, driver="xe", status="active"):
    device = machine.gpu(driver)
    settings = {"control": "auto", "runtime_status": status, "autosuspend_delay_ms": 1000}
    machine.update({f"{device}/power/{name}": text for name, text in settings.items()})
    return device


def test_an_idle_gpu_is_left_time_to_suspend(machine, reads):
    dozing(machine)
    machine.client(10, 3, 1, "xe", cycles_rcs=0, resident_vram0=9)
    interval = machine.watch(CYCLES, VRAM, unasked=True)
    got = [interval(0.5) for _ in range(12)]
    assert reads == [0, 0, 0.5, 5.5]
    assert got == [[0, 9], *[[None, 9]] * 9, [0, 9], [None, 9]]


@pytest.mark.parametrize("why", ["named", "busy", "always on", "screen", "harmless"])
def test_otherwise_it_is_read_every_time(machine, reads, why):
    driver = "i915" if why == "harmless" else "xe"
    device = dozing(machine, driver)
    if why == "always on":
        machine[f"{device}/power/control"] = "on"
    if why == "screen":
        machine[f"{device}/drm/card0/card0-eDP-1/enabled"] = "enabled"
        machine[f"{device}/drm/card0/card0-eDP-1/dpms"] = "On"
    machine.client(10, 3, 1, driver, cycles_rcs=0)
    interval = machine.watch(CYCLES, unasked=why != "named")
    for step in 1, 2, 3, 4:
        machine.client(10, 3, 1, driver, cycles_rcs=step * (why == "busy"))
        interval()
    assert reads[-4:] == [1, 2, 3, 4]


def test_a_sleeping_gpu_does_no_work_and_is_not_read(machine, reads):
    device = dozing(machine, "amdgpu", "suspended")
    machine.client(10, 3, 1, "amdgpu", engine_gfx=10**12, memory_vram=9)
    interval = machine.watch("drm-engine-gfx", "drm-resident-vram", unasked=True)
    assert (interval(), reads) == ([0, None], [])
    machine[f"{device}/power/runtime_status"] = "active"
    assert interval() == [0, 9]
    machine.client(10, 3, 1, "amdgpu", engine_gfx=10**12 + 5, memory_vram=9)
    assert interval() == [5, 9]


def test_looking_for_devices_again_and_again_does_not_keep_one_awake(machine, reads):
    dozing(machine)
    machine.client(10, 3, 1, "xe", resident_stolen=9)
    for _ in range(13):
        assert list(machine.pmus()["drm_xe"].state.seen) == [("resident", "stolen")]
        machine.clock.advance(5)
    assert reads == [0, 60]
