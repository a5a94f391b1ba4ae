"""What no engine can have done is withheld, with the limit that it broke."""

import pytest

SECOND = 10**9
RENDER = "drm-engine-render"


def follow(machine, interval, key, values, seconds=1, **keys):
    got = []
    for value in values:
        machine.client(10, 3, client=1, **{key: round(value * SECOND)}, **keys)
        got.append(interval(seconds)[0])
    return [value and value / SECOND for value in got]


@pytest.mark.parametrize(
    ("capacity", "busy", "shown"), [(1, 1, 1), (1, 1.5, None), (1, 4.9, None), (2, 1.9, 1.9)]
)
def test_busy_time_is_held_to_the_clock_times_the_capacity(machine, capacity, busy, shown):
    machine.client(10, 3, client=1, engine_render=0)
    interval = machine.watch(RENDER, metrics=["gpu_utilization"])
    got = follow(machine, interval, "engine_render", [busy], engine_capacity_render=capacity)
    assert got == [shown]
    if shown is None:
        assert machine.rows[-1].value is None
        assert "possible for one engine" in machine.rows[-1].reason


def test_a_false_rise_is_never_made_up_for(machine):
    machine.client(10, 3, client=1, engine_render=0)
    interval = machine.watch(RENDER)
    assert follow(machine, interval, "engine_render", [0.5, 90, 90.25]) == [0.5, None, 0.25]
    total = machine.session.total()[RENDER]
    assert (total.value, total.partial) == (0.75 * SECOND, True)


def test_an_engine_that_keeps_running_ahead_is_never_shown(machine):
    machine.client(10, 3, client=1, engine_render=0)
    interval = machine.watch(RENDER)
    assert set(follow(machine, interval, "engine_render", [1.2 * n for n in range(1, 9)])) == {None}


def test_a_job_that_is_added_at_its_end_counts_but_shows_no_share_over_100(machine):
    machine.client(10, 3, client=1, engine_render=0)
    interval = machine.watch(RENDER, metrics=["gpu_utilization"])
    assert follow(machine, interval, "engine_render", [0, 0, 0.25], 0.1) == [0, 0, 0.25]
    assert machine.rows[-1].value is None
    assert "over 100%" in machine.rows[-1].reason
    assert follow(machine, interval, "engine_render", [0.5] * 3, 0.1) == [None, 0.25, 0]
    assert machine.session.total()["gpu_utilization"].require() == pytest.approx(500 / 6)


@pytest.mark.parametrize(("busy", "share"), [(0.5, 50), (1.02, 100), (3.2, None)])
def test_amdgpus_queues_overlap_so_their_time_stands_and_their_share_may_not(machine, busy, share):
    machine.gpu("amdgpu")
    metrics = ["gpu_compute_utilization", "gpu_utilization"]
    interval = machine.watch("drm-engine-compute", metrics=metrics)
    assert follow(machine, interval, "engine_compute", [busy], driver="amdgpu") == [busy]
    assert [row.value for row in machine.rows[-2:]] == [share, share]


@pytest.mark.parametrize(("cycles", "shown"), [(1000, 1000), (5000, None)])
@pytest.mark.parametrize("clock", ["total_cycles_a", "maxfreq_a"])
def test_cycles_are_held_to_the_gpus_clock(machine, clock, cycles, shown):
    machine.client(10, 3, 1, "npu", cycles_a=0, **{clock: 1000})
    interval = machine.watch("drm-cycles-a")
    machine.client(10, 3, 1, "npu", cycles_a=cycles, **{clock: 2000 if "total" in clock else 1000})
    assert interval() == [shown]


def test_a_clock_that_restarts_keeps_its_rate(machine):
    machine.client(10, 3, 1, "xe", cycles_rcs=0, total_cycles_rcs=SECOND)
    interval, shares = machine.watch(metrics=["gpu_rcs_utilization"]), []
    for second, clock in enumerate([SECOND + 1000, 7, 1007, 2**63, 2**63 + 1000], 1):
        machine.client(10, 3, 1, "xe", cycles_rcs=400 * second, total_cycles_rcs=clock)
        shares.append(interval()[-1])
    assert shares == [40] * 5


def test_one_clients_fall_cancels_no_others_work_and_a_lasting_one_is_a_reset(machine):
    def show(first, second):
        machine.client(10, 3, client=1, engine_render=first)
        machine.client(10, 4, client=2, engine_render=second)

    show(9000, 0)
    interval, got = machine.watch(RENDER), []
    for step in 1, 2, 3, 4:
        show(step, 100 * step)
        got += interval(3)
    assert got == [100, 100, None, 101]


@pytest.mark.parametrize(
    ("event", "keys"),
    [
        ("drm-total-gtt", {"total_gtt": f"{2**54 - 4} KiB"}),
        ("drm-resident-vram", {"resident_vram": "9 GiB"}),
        ("drm-peak-resident-vram", {"resident_vram": "9 GiB"}),
        ("drm-curfreq-gfx", {"curfreq_gfx": "800000 MHz"}),
        ("drm-engine-capacity-gfx", {"engine_gfx": 0, "engine_capacity_gfx": 0}),
    ],
)
def test_impossible_levels(machine, event, keys):
    machine[f"{machine.gpu('amdgpu')}/mem_info_vram_total"] = 8 << 30
    machine.client(10, 3, 1, "amdgpu", **keys)
    assert machine.watch(event)() == [None]
