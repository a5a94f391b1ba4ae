"""The group `write_stack`: the bytes written at each layer, and the amplification between them."""

from __future__ import annotations

from collections.abc import Iterator

from pmuctl import Metric, Missing
from pmuctl_block._disks import Disk

_GROUPS = ("write_stack",)
# Those without an expression are totals, to which disks and the plugins of drives add.
_LAYERS = (
    ("app", "process_wchar", "Data that the target asked to write"),
    ("process", "process_write_bytes", "Data that the target wrote for storage"),
    ("volume", "", "Data that file systems wrote to their volumes, for any process"),
    ("disk", "", "Data that the kernel sent to physical disks"),
    ("host", "", "Data that the drives say they were sent"),
    ("media", "", "Data that the drives wrote to their media"),
)
_UNCOUNTED = {
    "host": Missing("no plugin reads what this drive says that it was sent", unsupported=True),
    "media": Missing("no plugin reads what this drive writes to its media", unsupported=True),
}


def stack_metrics() -> Iterator[Metric]:
    for layer, expression, description in _LAYERS:
        yield Metric(
            f"write_stack_{layer}",
            expression,
            unit="B",
            groups=_GROUPS,
            description=description,
            hides_events=True,
        )
    names = [layer for layer, _, _ in _LAYERS]
    for upper, lower in zip(names, names[1:], strict=False):  # noqa: RUF007 - spares an import
        yield _amplification(upper, lower, f"write_stack_{lower} / write_stack_{upper}")
    # By way of the volumes, which know whether data has yet to leave the page cache.
    to_disk = "write_stack_volume / write_stack_app * write_amp_volume_to_disk"
    yield _amplification("app", "disk", to_disk)
    yield _amplification("app", "media", f"{to_disk} * write_stack_media / write_stack_disk")


def _amplification(upper: str, lower: str, expression: str) -> Metric:
    return Metric(
        f"write_amp_{upper}_to_{lower}",
        expression,
        groups=_GROUPS,
        description=f"Write amplification: write_stack_{lower} per byte of write_stack_{upper}",
        hides_events=True,
    )


def stack_parts(disk: Disk, missing: Missing | None) -> Iterator[Metric]:
    if disk.open_parts() != [] and disk.rests_on_hardware:
        yield Metric(
            "volume_written",
            "volume_write_bytes",
            unit="B",
            description="Data that file systems and programs wrote to the disk or volume",
            adds_to="write_stack_volume",
            unique=True,
            missing=missing,
        )
    # A total that left this drive out would be set against bytes that include it.
    for layer, why in _UNCOUNTED.items() if disk.is_hardware else ():
        yield Metric(f"disk_{layer}_written", "", adds_to=f"write_stack_{layer}", missing=why)
