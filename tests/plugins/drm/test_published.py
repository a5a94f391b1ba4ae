"""The fdinfo that ten drivers and versions really print."""

import re

import pytest

from support.data import PUBLIC, needs_public_cases

pytestmark = needs_public_cases
KIB, MIB = 1 << 10, 1 << 20
# The driver, how many events it has apart from peaks, and some of their values.
CASES = {
    "amdgpu-both-memory-keys": (
        "amdgpu",
        23,
        {"memory-vram": 44564 * KIB, "resident-vram": 44564 * KIB, "engine-compute": 46464671},
    ),
    "amdgpu-legacy": (
        "amdgpu",
        11,
        {"memory-gtt": 8192 * KIB, "resident-vram": 2068 * KIB, "engine-gfx": 107322799},
    ),
    "amdxdna-npu": ("amdxdna_accel_driver", 4, {"engine-npu-amdxdna": 0, "total-memory": 0}),
    "i915-kernel-doc": ("i915", 5, {"engine-render": 9288864723, "engine-capacity-video": 2}),
    "i915-memory": ("i915", 15, {"purgeable-system0": 1688 * KIB, "total-stolen-system0": 0}),
    "msm": ("msm", 3, {"cycles-gpu": 1153645024, "maxfreq-gpu": 800_000_000}),
    "panfrost": ("panfrost", 13, {"engine-vertex-tiler": 71932239, "total-memory": 290 * MIB}),
    "panthor": ("panthor", 9, {"resident-memory": 16480 * KIB, "curfreq-panthor": 10**9}),
    "v3d": (
        "v3d",
        9,
        {"engine-bin": 4916187, "engine-cache_clean": 0, "shared-memory": 9336 * KIB},
    ),
    "xe": (
        "xe",
        30,
        {"cycles-rcs": 28257900, "total-cycles-rcs": 7655183225, "shared-vram0": 16 * MIB},
    ),
}


def test_every_file_is_a_case():
    assert {file.stem for file in (PUBLIC / "drm-fdinfo").iterdir()} == set(CASES)


@pytest.mark.parametrize("case", CASES)
def test_published_fdinfo(machine, case):
    driver, events, expected = CASES[case]
    text = (PUBLIC / f"drm-fdinfo/{case}.txt").read_text()
    node = "accel/accel0" if "npu" in case else "dri/card0"
    at_first = re.sub(r"(?m)^(drm-(?:engine|(?:total-)?cycles)-(?!cap).*:\s+)\d+", r"\g<1>0", text)
    machine.descriptor(10, 3, at_first, node)
    named = machine.watch(*(f"drm-{name}" for name in expected))
    everything = machine.watch(f"drm_{driver}/*/", metrics=["gpu", "gpu_utilization"])
    machine.descriptor(10, 3, text, node)
    machine.clock.advance(1000)  # long enough for the work that they report

    assert None not in everything()
    listed = [row for row in machine.rows if re.match(r"drm_\w+/drm-(?!peak)", row.name)]
    assert len(listed) == events
    assert dict(zip(expected, named(), strict=True)) == expected
