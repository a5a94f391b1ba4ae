"""From a ring's bytes to samples and summaries, on made-up records."""

import mmap
import struct
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pmuctl_kernel_pe._sample import output, parse, streams
from pmuctl_kernel_pe._sample.parse import Dropped, Exited, Forked, Named, Paused, Resumed, Snapshot
from pmuctl_kernel_pe._sample.records import Lost, Sample, Summary, ThreadSummary, Throttled
from pmuctl_kernel_pe._sample.ring import Pages
from pmuctl_kernel_pe._sample.summary import Summariser
from support.cli import json_lines

SECOND = 10**9


def record(kind, body):
    return struct.pack("=IHH", kind, 0, 8 + len(body)) + body


def with_trailer(kind, body, time):
    return record(kind, body + struct.pack("=iiQQ", 1, 1, time, 99))


def sample_bytes(*counts, members=None):
    start = struct.pack("=QiiQQQQ", 2**64 - 16, 10, 11, 500, 77, members or len(counts), 123)
    return record(9, start + struct.pack(f"={len(counts)}Q", *counts))


EVERY_KIND = [
    (sample_bytes(5, 2**63), Snapshot(500, 3, 10, 11, 2**64 - 16, 77, (5, 2**63))),
    (with_trailer(2, struct.pack("=QQ", 77, 42), 1), Dropped(1, 3, 42)),
    (with_trailer(13, struct.pack("=Q", 4), 2), Dropped(2, 3, 4)),
    (with_trailer(5, bytes(24), 3), Paused(3, 3)),
    (with_trailer(6, bytes(24), 4), Resumed(4, 99)),
    (with_trailer(7, struct.pack("=iiiiQ", 20, 10, 21, 11, 5), 5), Forked(5, 20, 21, 11)),
    (with_trailer(3, struct.pack("=ii8s", 20, 21, b"a\xff\0junk"), 6), Named(6, 20, 21, "a\ufffd")),
    (with_trailer(4, struct.pack("=iiiiQ", 20, 10, 21, 10, 7), 7), Exited(7, 20, 21)),
    (record(1000, b""), None),
]
ALL_BYTES = b"".join(data for data, _ in EVERY_KIND)


def test_every_kind_of_record_is_parsed_or_passed_over():
    assert parse.parse(ALL_BYTES, 3) == [meant for _, meant in EVERY_KIND if meant]


@pytest.mark.parametrize(
    "data",
    [
        bytes(8),
        b"\x09\0\0",
        sample_bytes(1, 2)[:-8],
        sample_bytes(1, 2, members=3),
        sample_bytes(1, 2, members=1),
        sample_bytes(),
        record(1000, b"odd"),
        record(2, bytes(24)),
        record(7, bytes(16)),
    ],
)
def test_a_malformed_record_is_an_error_and_never_a_number(data):
    with pytest.raises(parse.MalformedRecord):
        parse.parse(data, 0)


@given(st.dictionaries(st.integers(0, len(ALL_BYTES) - 1), st.integers(0, 255)), st.binary())
def test_damaged_bytes_raise_nothing_else(damage, more):
    data = bytes(damage.get(at, byte) for at, byte in enumerate(ALL_BYTES)) + more
    try:
        assert len(parse.parse(data, 0)) <= len(data) // 32
    except parse.MalformedRecord as error:
        assert "malformed" in str(error)


class Writer:
    """The kernel's side of a ring of one page."""

    def __init__(self, start=0, wraps_at=2**64):
        self.memory = mmap.mmap(-1, 2 * mmap.PAGESIZE)
        self.head, self.wraps_at = start, wraps_at
        struct.pack_into("=QQ", self.memory, 1024, start, start)

    @property
    def tail(self):
        return struct.unpack_from("=Q", self.memory, 1032)[0]

    def write(self, data):
        for byte in data:
            self.memory[mmap.PAGESIZE + self.head % mmap.PAGESIZE] = byte
            self.head = (self.head + 1) % self.wraps_at
        struct.pack_into("=Q", self.memory, 1024, self.head)


@pytest.mark.parametrize("wraps_at", [2**32, 2**64])
def test_records_wrap_the_ring_at_every_offset(wraps_at):
    for before_end in range(0, len(ALL_BYTES) + 8, 8):
        writer = Writer((2**32 - before_end) % wraps_at, wraps_at)
        pages = Pages(writer.memory, lambda: None)
        writer.write(ALL_BYTES)
        assert pages.take() == ALL_BYTES
        assert (writer.tail, pages.take(), pages.was_crowded) == (writer.head, b"", False)


def test_a_full_ring_is_not_taken_for_an_empty_one():
    writer, data = Writer(40), bytes(range(256)) * (mmap.PAGESIZE // 256)
    pages = Pages(writer.memory, lambda: None)
    writer.write(data)
    assert pages.take() == data and pages.was_crowded


def test_the_data_is_copied_between_two_fences():
    writer, tails = Writer(), []
    # As a weakly ordered CPU may see it: the data arrives only with the first fence.
    writer.write(b"too soon")
    contents = iter([b"in time!", b"too late"])

    def fence():
        tails.append(writer.tail)
        writer.memory[mmap.PAGESIZE : mmap.PAGESIZE + 8] = next(contents)
        writer.write(b"the next")

    assert Pages(writer.memory, fence).take() == b"in time!"
    assert (tails, writer.tail) == ([0, 0], 8)


def summariser(whole_cpus=False):
    on_each = dict.fromkeys(range(2), ("a", "b"))
    return Summariser(["a", "b"], on_each, whole_cpus=whole_cpus, name_of=lambda tid: "old")


def shot(tid, stream, *counts, cpu=0, pid=1, time=0):
    return Snapshot(time, cpu, pid, tid, 0, stream, counts)


def digest(records, **options):
    taker = summariser(**options)
    out = taker.digest(records, 0) + taker.finish(())
    changes = [tuple(each.values.values()) for each in out if isinstance(each, Sample)]
    threads = [(t.tid, t.comm, *t.totals.values()) for t in out if isinstance(t, ThreadSummary)]
    return changes, threads, out


def test_changes_are_taken_for_each_thread_on_each_cpu():
    changes, threads, _ = digest(
        [shot(1, 1, 100, 7), shot(2, 2, 10, 1), shot(1, 3, 5, 0, cpu=1), shot(1, 1, 130, 9)]
    )
    assert changes == [(100, 7), (10, 1), (5, 0), (30, 2)]
    assert threads == [(1, "old", 135, 9), (2, "old", 10, 1)]


def test_a_cpus_change_is_charged_once_to_the_thread_that_was_running():
    records = [shot(1, 9, 10, 1), shot(2, 9, 20, 5), Exited(0, 1, 2), shot(2, 9, 25, 5)]
    changes, threads, _ = digest([*records, shot(1, 9, 35, 6)], whole_cpus=True)
    assert changes == [(10, 1), (10, 4), (5, 0), (10, 1)]
    assert threads == [(1, "old", 20, 2), (2, "old", 15, 4)]


def test_a_reused_id_is_a_new_thread_even_if_its_counts_are_higher():
    first = [Named(0, 1, 1, "parent"), Forked(0, 1, 5, 1), shot(5, 1, 10, 1), Exited(0, 1, 5)]
    second = [Forked(0, 1, 5, 1), Named(0, 1, 5, "second"), shot(5, 2, 50, 3)]
    assert digest(first + second)[:2] == (
        [(10, 1), (50, 3)],
        [(5, "parent", 10, 1), (5, "second", 50, 3)],
    )
    assert digest([shot(5, 1, 10, 1), shot(5, 2, 50, 3)])[0] == [(10, 1), (50, 3)]


def test_a_change_covers_the_records_lost_before_it():
    changes, _, out = digest([shot(1, 1, 1, 1), Dropped(5, 0, 7), Paused(6, 1), shot(1, 1, 9, 4)])
    assert changes == [(1, 1), (8, 3)]
    assert out[1:3] == [Lost(5, 0, 7), Throttled(6, 1)]
    assert out[-1] == Summary(2, 7, 1, {"a": 9, "b": 4}, ())


def test_a_thread_that_takes_its_process_id_at_exec_keeps_its_counts():
    taker = summariser()
    taker.digest([shot(2, 7, 100, 10), Exited(0, 1, 1), Named(0, 1, 1, "new")], 0)
    gone = taker.digest(taker.vanished(lambda tid: tid == 1, 0), 2 * SECOND)
    assert [thread.tid for thread in gone] == [2]
    assert taker.digest([shot(1, 7, 103, 11)], 0)[0].values == {"a": 3, "b": 1}


def test_a_member_that_a_stream_lacks_is_missing_not_zero():
    assert digest([shot(1, 1, 4), shot(1, 1, 6)])[:2] == (
        [(4, None), (2, None)],
        [(1, "old", 6, None)],
    )


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 1), st.integers(0, 9), st.booleans())))
def test_changes_add_up_to_the_last_counts_whatever_is_lost(steps):
    counts, last_seen, births, records = Counter(), {}, Counter(), []
    for tid, cpu, gain, lost in steps:
        if gain:
            stream = tid + 4 * cpu + 8 * births[tid]
            counts[stream] += gain
            made = [shot(tid, stream, counts[stream], 0, cpu=cpu)]
            last_seen.update({} if lost else {stream: counts[stream]})
        else:
            births[tid] += 1
            made = [Exited(0, 1, tid), Forked(0, 1, tid, 9)]
        records += [] if lost else made
    changes, threads, out = digest(records)
    assert all(change > 0 for change, _ in changes)
    whole = sum(last_seen.values())
    assert sum(c[0] for c in changes) == sum(t[2] for t in threads) == whole
    assert out[-1].totals["a"] == (whole or None)


@pytest.mark.parametrize("exits_are_lost", [False, True])
def test_memory_is_constant_while_threads_come_and_go(exits_are_lost, monkeypatch):
    monkeypatch.setattr(streams, "_MOST_RETIRED", 100)
    monkeypatch.setattr(output, "_MOST_THREADS", 100)
    taker, table = summariser(), output.Columns(["a", "b"])

    def churn(tids):
        for tid in tids:
            now = tid * SECOND // 10
            life = [Forked(now, 1, tid, 1), shot(tid, tid, 3, 1, time=now)]
            taken = taker.digest(life, now)
            end = taker.vanished(lambda _: False, now) if exits_are_lost else [Exited(now, 1, tid)]
            for each in taken + taker.digest(end, now):
                table.format(each)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        settled, later = churn(range(2, 1000)), churn(range(1000, 4002))
    finally:
        tracemalloc.stop()
    assert later - settled < 24_000  # 8 bytes a thread
    lines = [line.split() for line in "".join(map(table.format, taker.finish(()))).splitlines()]
    assert ["3,900", "more", "3,900", "11,700", "3,900"] in lines
    assert ["total", "4,000", "12,000", "4,000"] in lines


def test_names_stay_text_in_both_formats():
    name, comm = '%s"{}\x1b\udcffé', "\x1b[2J\n{0}"
    records = [
        Sample(1, 2, 3, 4, 5, {name: None}),
        ThreadSummary(2, 3, comm, 1, {name: 6}),
        Summary(1, 0, 0, {name: 6}, ()),
    ]
    text = "".join(map(output.Json([name]).format, records))
    sample, thread, _ = json_lines(text)
    assert text.isascii() and thread["comm"] == comm
    assert sample["values"] == {name.replace("\udcff", "?"): None}
    table = "".join(map(output.Columns([name]).format, records))
    assert table.replace("\n", "").isprintable() and r"\x1b[2J\x0a{0}" in table
