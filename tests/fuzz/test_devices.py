"""What the kernel and devices give."""

import contextlib
import math
import runpy
import struct
from unittest import mock

from hypothesis import strategies as st

import pmuctl
import pmuctl_sata
from fuzz.damage import MACHINE, assert_sound, damaged, fuzz, machine
from pmuctl_drm._fdinfo import parse_client
from pmuctl_kernel_pe._sample import parse
from pmuctl_nvme import _admin
from pmuctl_nvme._events import EVENTS
from pmuctl_sata import _sgio
from support.data import REPOSITORY


@fuzz(st.one_of(st.tuples(st.just(name), damaged(text)) for name, text in MACHINE.items()))
def test_sysfs(file):
    with machine([file]) as catalog:
        pmuctl.list_events(all=True, catalog=catalog)
        assert_sound(pmuctl.read(catalog=catalog))
        for text in "cpu/loads/", "cpu/event=0x123,ldlat=1/":
            with contextlib.suppress(pmuctl.EventError):
                assert all(math.isfinite(event.scale) for event in catalog.resolve(text))


FILLS = st.sampled_from([b"\0", b"\xff", b"\1"]) | st.binary(min_size=1, max_size=48)


@fuzz(st.lists(FILLS, min_size=1, max_size=8))
def test_log_pages(fills):
    def send(_, command):
        fill = fills[(command.opcode + command.cdw10) % len(fills)]
        data = bytearray((fill * 4096)[: command.length or 4])
        if (command.opcode, command.cdw10) == (_admin.IDENTIFY, 1):
            data[4:24], data[340:342] = b"SERIAL".ljust(20), bytes([data[340] % 4, 0])
        elif command.cdw10 & 0xFF == 0xC0 and len(data) == 512:  # OCP's signature
            data[496:] = 0xAFD514C97C6F4F9CA4F2BFEA2810AFC5.to_bytes(16, "little")
        return bytes(data)

    with mock.patch.object(_admin.Channel, "send", send), machine() as catalog:
        pmuctl.list_events(plugin="nvme", catalog=catalog)
        assert_sound(pmuctl.read(*(event.name for event in EVENTS), catalog=catalog))


@fuzz(
    damaged(
        "pos:\t0\ndrm-driver:\ti915\ndrm-pdev:\t0000:00:02.0\ndrm-client-id:\t7\n"
        "drm-engine-render:\t92 ns\ndrm-engine-capacity-video:\t2\ndrm-total-vram0:\t12 MiB\n"
        "drm-maxfreq-gpu:\t800 MHz\ndrm-memory-gtt: 8 KiB\ndrm-total-cycles-rcs:\t5\n"
    )
)
def test_fdinfo(text):
    client = parse_client(text)
    assert client is None or all(type(n) is int and n >= 0 for n in client.values.values())


@fuzz(st.lists(st.tuples(st.integers(0, 14), st.integers(-9, 9), st.binary(max_size=96))))
def test_ring_buffers(records):
    data = b"".join(
        struct.pack("=IHH", kind, 0, max(8 + len(body) // 8 * 8 + (off if off % 4 == 1 else 0), 0))
        + body[: len(body) // 8 * 8]
        for kind, off, body in records
    )
    with contextlib.suppress(parse.MalformedRecord):
        assert len(parse.parse(data, 0)) <= len(data) // 8


DISKS = runpy.run_path(str(REPOSITORY / "tests/plugins/sata/disks.py"))
#: Most fields are near the start of a page. The others are in the identity and the SCT status.
PLACES = st.integers(0, 24) | st.integers(0, 96) | st.sampled_from([165, 213, 235, 237, 200, 412])
#: Which of the disk's answers to damage, where, with what, and whether the answer ends there.
HARMS = st.tuples(st.integers(0, 11), PLACES, FILLS | st.just(b"\xff" * 8), st.integers(0, 5))


@fuzz(
    st.sampled_from(["AtaDisk", "SasDisk"]), st.lists(HARMS, min_size=1, max_size=6), st.booleans()
)
def test_ata_and_scsi_pages(kind, harms, from_the_start):
    disk, commands, active = DISKS[kind]("SERIAL"), {}, harms * from_the_start

    def send(_, command, timeout):
        reply, number = disk.serve(command.cdb), commands.setdefault(command, len(commands))
        data = reply.data or reply.sense
        for which, at, new, goes_on in active:
            if which == number:
                data = (data[:at] + new + data[at + len(new) :] * bool(goes_on))[: len(data)]
        if len(data) == 512:  # or most damage would get no further than the checksum
            data = data[:511] + bytes([-sum(data[:511]) & 0xFF])
        data, sense = (data[: command.length], b"") if reply.data else (b"", data)
        return _sgio.Answer(2 * bool(sense), 0, 0, 0.001, sense, data)

    files = {"sys/block/sda/dev": "8:0", "sys/block/sda/device/vendor": disk.vendor, "dev/sda": ""}
    with (
        mock.patch.multiple(_sgio, send=send, device_number=lambda _: "8:0"),
        machine(files, {"sata": pmuctl_sata}) as catalog,
    ):
        pmuctl.list_events(all=True, catalog=catalog)
        with pmuctl.Session("sata_*", "sata_attribute_5", catalog=catalog) as session:
            active = harms
            assert_sound(session.read())
        assert_sound(pmuctl.read(catalog=catalog))
    assert disk.commands
