"""The parts of perf.data that need no perf: chains, build IDs, and what procfs says."""

import re
import struct
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pmuctl import Target
from pmuctl_kernel_pe._sample import parse
from pmuctl_kernel_pe._sample.perf_data import build_id
from pmuctl_kernel_pe._sample.perf_data.kernel_map import kernel_records
from pmuctl_kernel_pe._sample.perf_data.tasks import Tasks
from pmuctl_kernel_pe._sample.records import ChainedSample

IN_KERNEL, IN_USER = 2**64 - 128, 2**64 - 512


def words(*values):
    return struct.pack(f"={len(values)}Q", *values)


def record(kind, misc, body):
    return struct.pack("=IHH", kind, misc, 8 + len(body)) + body


def sample_bytes(chain):
    return record(9, 1, struct.pack("=QiiQQQQQQ", 7, 10, 11, 500, 77, 2, 123, 5, 6) + chain)


CHAIN = words(5, IN_KERNEL, 2**64 - 4096, IN_USER, 8, 9)
MAPPING = record(10, 2, b"its body" + struct.pack("=iiQQ", 10, 11, 400, 99))


def test_a_chain_is_kept_whole_and_shown_without_its_markers():
    mapping, snapshot = parse.parse(MAPPING + sample_bytes(CHAIN), 3, chains=True, side_band=True)
    assert mapping == parse.SideBand(400, 3, 10, 11, 10, 2, b"its body")
    assert snapshot == parse.Snapshot(500, 3, 10, 11, 7, 77, (5, 6), 1, CHAIN)
    assert ChainedSample(0, 0, 0, 0, 0, {}, CHAIN).addresses() == [2**64 - 4096, 8, 9]


@pytest.mark.parametrize("chain", [b"", words(1), words(0, 8), words(2**63, 8)])
def test_a_chain_of_the_wrong_length_is_an_error(chain):
    with pytest.raises(parse.MalformedRecord):
        parse.parse(sample_bytes(chain), 0, chains=True)


@given(st.dictionaries(st.integers(0, 159), st.integers(0, 255)))
def test_damaged_bytes_raise_nothing_else(damage):
    data = bytes(damage.get(at, byte) for at, byte in enumerate(MAPPING + sample_bytes(CHAIN)))
    try:
        assert len(parse.parse(data, 0, chains=True, side_band=True)) <= len(data) // 16
    except parse.MalformedRecord as error:
        assert "malformed" in str(error)


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("int main(void) { return 0; }")


def test_the_build_id_is_readelfs_but_only_for_the_file_that_was_mapped(program):
    notes = subprocess.check_output(["readelf", "-n", program], text=True)
    if not (theirs := re.search(r"Build ID: (\w+)", notes)):
        pytest.skip("the linker writes no build ID")
    inode = program.stat().st_ino
    assert build_id.of_file(bytes(program), inode).hex() == theirs[1]
    assert build_id.of_file(bytes(program), inode + 1) == b""


@given(damage=st.dictionaries(st.integers(0, 1023), st.integers(0, 255)), size=st.integers(0, 1024))
def test_a_damaged_program_raises_nothing(program, damage, size):
    start, damaged = program.read_bytes()[:size], program.with_name("damaged")
    damaged.write_bytes(bytes(damage.get(at, byte) for at, byte in enumerate(start)))
    assert len(build_id.of_file(bytes(damaged), damaged.stat().st_ino)) <= 20


def mappings(records):
    """Each one's address, length, offset and path."""
    bodies = [each.body for each in records if each.kind == 10]
    return [(*struct.unpack_from("=8x3Q", body), body[64:].rstrip(b"\0")) for body in bodies]


def test_only_code_is_mapped_and_under_the_kernels_names(tree):
    maps = [
        "1000-2000 r--p 00000000 08:01 5    /bin/a",
        r"2000-5000 r-xp 00001000 08:01 5    /bin/a b\012c (deleted)",
        "6000-7000 rwxp 00000000 00:00 0 ",
        "7000-8000 r-xp 00000000 00:00 0    [anon:jit]",
        "9000-a000 r-xp 00000000 00:00 0    [vdso]",
    ]
    tree.write({"proc/7/task/7/maps": "\n".join(maps), "proc/8/task/8/maps/unreadable": ""})
    tasks = Tasks(tree.host)
    assert mappings(tasks.records(Target(cpus=[0]))) == [
        (0x2000, 0x3000, 0x1000, b"/bin/a b\nc (deleted)"),
        (0x6000, 0x1000, 0, b"//anon"),
        (0x7000, 0x1000, 0, b"//anon"),
        (0x9000, 0x1000, 0, b"[vdso]"),
    ]
    assert tasks.unread == [8]


def test_a_module_ends_where_the_next_begins(tree):
    modules = ["late 4096 0 - Live 0x9000 (OE)", "early 8192 1 late, Live 0x8000"]
    symbols = ["1000 T _stext", "1200 t not_etext", "3000 T _etext"]
    tree.write({"proc/modules": "\n".join(modules), "proc/kallsyms": "\n".join(symbols)})
    assert mappings(kernel_records(tree.host)) == [
        (0x1000, 0x2000, 0x1000, b"[kernel.kallsyms]_stext"),
        (0x8000, 0x1000, 0, b"[early]"),
        (0x9000, 0x1000, 0, b"[late]"),
    ]
