"""What drivers are known to report, so that events can be listed before any client exists."""

from __future__ import annotations

from typing import NamedTuple

from pmuctl import Missing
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
    #: It states no capacity, and so many jobs' times may overlap: on an engine, and on `gfx`.
    overlap: int = 1
    gfx_overlap: int = 1
    #: The engines on which ROCm's work is not recorded in fdinfo.
    kfd_engines: tuple[str, ...] = ()
    #: It may wake the device to write fdinfo, and so restart its autosuspend timer.
    wakes: bool = False
    #: It suspends between two frames, and writes fdinfo from what it has in memory.
    reads_in_sleep: bool = False

    def most(self, engine: str) -> int:
        """How many jobs can be busy at once, where no capacity is stated."""
        return self.gfx_overlap if engine == "gfx" else self.overlap

    def keys(self) -> list[Key]:
        return [
            *(Key(kind, engine) for kind in self.kinds.split() for engine in self.engines.split()),
            *(Key(kind, region) for kind in MEMORY_KINDS for region in self.regions.split()),
        ]


_MALI = "engine cycles maxfreq curfreq"
DRIVERS = {
    "amdgpu": Driver(
        "gfx compute dma dec enc enc_1 jpeg vpe",
        "vram gtt cpu",
        hides_idle_engines=True,
        overlap=32,
        gfx_overlap=4,
        kfd_engines=("compute", "dma"),
    ),
    "amdxdna_accel_driver": Driver("npu-amdxdna", "memory", overlap=16, wakes=True),
    "i915": Driver("render copy video video-enhance compute", "system0 local0"),
    "msm": Driver("gpu", "memory", "engine cycles maxfreq", reads_in_sleep=True),
    "panfrost": Driver(
        "fragment vertex-tiler", "memory", _MALI, profiling=1, overlap=2, reads_in_sleep=True
    ),
    "panthor": Driver("panthor", "memory", _MALI, profiling=3, overlap=8, reads_in_sleep=True),
    "v3d": Driver("bin render tfu csd cache_clean cpu", "memory", reads_in_sleep=True),
    "xe": Driver("rcs bcs vcs vecs ccs", "system gtt vram0", "cycles total-cycles", wakes=True),
}
UNKNOWN = Driver("", "", wakes=True)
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

NVIDIA = "nvidia"
NVIDIA_KEEPS_NONE = Missing(
    "NVIDIA's own driver keeps no statistics of its clients", "use nvidia-smi", unsupported=True
)
NO_STATISTICS = Missing(
    "the driver keeps no statistics for one of its clients, or fdinfo is hidden here",
    "a newer kernel may: amdgpu and i915 need Linux 5.19",
)
ROCM = Missing(
    "the target uses ROCm, whose work goes through /dev/kfd and is not recorded for a client",
    "amd-smi shows how busy the whole GPU is",
)
