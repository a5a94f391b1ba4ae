"""What drivers are known to report, so that events can be listed before any client exists."""

from __future__ import annotations

from typing import NamedTuple

from pmuctl_drm._fdinfo import MEMORY_KINDS, Key


class Driver(NamedTuple):
    engines: str
    regions: str
    #: What it reports of each engine.
    kinds: str = "engine"
    #: It leaves an engine out until the client has used it.
    hides_idle_engines: bool = False
    #: It reports no time or cycles until this is written to the device's `profiling` file.
    profiling: int = 0

    def keys(self) -> list[Key]:
        return [
            *(Key(kind, engine) for kind in self.kinds.split() for engine in self.engines.split()),
            *(Key(kind, region) for kind in MEMORY_KINDS for region in self.regions.split()),
        ]


_MALI = "engine cycles maxfreq curfreq"
DRIVERS = {
    "amdgpu": Driver(
        "gfx compute dma dec enc enc_1 jpeg vpe", "vram gtt cpu", hides_idle_engines=True
    ),
    "amdxdna_accel_driver": Driver("npu-amdxdna", "memory"),
    "i915": Driver("render copy video video-enhance compute", "system0 local0"),
    "msm": Driver("gpu", "memory", "engine cycles maxfreq"),
    "panfrost": Driver("fragment vertex-tiler", "memory", _MALI, profiling=1),
    "panthor": Driver("panthor", "memory", _MALI, profiling=3),
    "v3d": Driver("bin render tfu csd cache_clean cpu", "memory"),
    "xe": Driver("rcs bcs vcs vecs ccs", "system gtt vram0", "cycles total-cycles"),
}
UNKNOWN = Driver("", "")
#: One engine and one region with every kind of key, for a machine without a GPU.
EXAMPLE = Driver("render", "vram", "engine engine-capacity cycles total-cycles maxfreq curfreq")
#: The drivers that sysfs calls by another name than fdinfo does.
FDINFO_NAMES = {
    "amdxdna": "amdxdna_accel_driver",
    "adreno": "msm",
    "msm_dpu": "msm",
    "msm_mdp": "msm",
    "virtio-pci": "virtio_gpu",
}
