"""Statistics that wrap, are reset, jump, are not kept, or are kept on a disk's paths."""

import contextlib

import pytest

from pmuctl import Session
from pmuctl.testing import Tree

FIELDS = "reads - read_sectors read_time writes - write_sectors write_time in_flight busy_time"
FIELDS = [*FIELDS.split(), "-", "-", "-", "discard_sectors", "-", "flushes", "-"]
USED = dict.fromkeys(FIELDS, 5000) | {"in_flight": 0}
WRAP = 2**32


def row(**fields):
    return " ".join(str(fields.get(name, 0)) for name in FIELDS)


def used(**fields):
    return row(**USED | fields)


def disk(name, stat, *, queue=True, iostats=1):
    files = {"stat": stat, "size": 2048, "queue/iostats": iostats}
    files |= {"mq/0": 0, "device/model": "Disk"} if queue else {}
    return {f"sys/block/{name}/{file}": text for file, text in files.items()}


@contextlib.contextmanager
def measuring(root, name, files):
    """Gives a function that sets rows, lets time pass, and returns each event's value."""
    tree = Tree(root, {"proc/sys/kernel/arch": "x86_64"} | files)
    with tree.catalog() as catalog, Session(f"block_{name}/disk_*/", catalog=catalog) as session:

        def after(stat=None, seconds=1, **others):
            rows = others | ({name: stat} if stat else {})
            tree.update({f"sys/block/{each}/stat": text for each, text in rows.items()})
            tree.clock.advance(seconds)
            after.rows = {each.event.removeprefix("disk_"): each for each in session.read().all()}
            return {event: each.value for event, each in after.rows.items()}

        after.tree = tree
        yield after


def missing(values):
    return {event for event, value in values.items() if value is None}


def test_times_wrap_at_32_bits(tmp_path):
    with measuring(
        tmp_path, "sda", disk("sda", used(read_time=WRAP - 5, busy_time=WRAP - 9))
    ) as after:
        got = after(used(reads=5010, read_time=40, busy_time=1))
    assert (got["read_time"], got["busy_time"], got["reads"], missing(got)) == (45, 10, 10, set())


@pytest.mark.parametrize("fallen", ["reads", "write_sectors", "read_time", "busy_time"])
@pytest.mark.parametrize("arch", ["x86_64", "armv7l"])
def test_after_a_reset_no_field_wrapped_or_is_good(tmp_path, fallen, arch):
    files = disk("sda", used(write_time=WRAP - 5)) | {"proc/sys/kernel/arch": arch}
    now = {"writes": 5007, "write_time": 40, fallen: 3}
    with measuring(tmp_path, "sda", files) as after:
        got = after(used(**now))
        assert missing(got) == set(got) - {"in_flight"}
        assert "reset" in after.rows["writes"].reason
        assert after(used(**now | {"writes": 5009}))["writes"] == 2


@pytest.mark.parametrize(("arch", "want"), [("armv7l", (512_000, 10)), ("aarch64", (None, None))])
def test_counts_wrap_only_on_a_32_bit_kernel(tmp_path, arch, want):
    files = disk("sda", used(read_sectors=WRAP - 296)) | {"proc/sys/kernel/arch": arch}
    with measuring(tmp_path, "sda", files) as after:
        got = after(used(reads=5010, read_sectors=704))
    assert (got["read_bytes"], got["reads"]) == want


def test_a_disk_is_not_busy_for_longer_than_the_time_that_passed(tmp_path):
    with measuring(tmp_path, "sda", disk("sda", used())) as after:
        assert missing(after(used(reads=5002, busy_time=9900))) == {"busy_time"}
        assert "1000 msec a second" in after.rows["busy_time"].reason


def test_a_disk_that_is_always_busy_counts_in_steps_of_a_tick(tmp_path):
    busy = 5000
    with measuring(tmp_path, "sda", disk("sda", used())) as after:
        for step in 10, 0, 20, 10, 0, 20, 12, 8:
            busy += step
            assert after(used(busy_time=busy), 0.0098)["busy_time"] == step


@pytest.mark.parametrize(("gained", "want"), [(60_000, 60_000), (10**9, None)])
def test_a_request_may_end_after_a_long_wait_but_not_after_weeks(tmp_path, gained, want):
    with measuring(tmp_path, "sda", disk("sda", used())) as after:
        got = after(used(reads=5002, read_time=5000 + gained))
    assert (got["read_time"], got["reads"]) == (want, 2)


def test_an_array_that_keeps_no_times_has_none(tmp_path):
    files = disk("md1", row(reads=8, writes=9), queue=False, iostats=0)
    with measuring(tmp_path, "md1", files) as after:
        got = after(row(reads=8, writes=12))
    assert got["writes"] == 3
    assert missing(got) == {"read_time", "write_time", "busy_time", "in_flight", "flushes"}


def test_each_time_that_a_driver_leaves_at_zero_is_missing(tmp_path):
    with measuring(tmp_path, "sda", disk("sda", used(write_time=0))) as after:
        assert missing(after()) == {"write_time"}


@pytest.mark.parametrize(("queue", "flushes"), [(True, 0), (False, None)])
def test_flushes_are_counted_only_with_a_queue(tmp_path, queue, flushes):
    with measuring(tmp_path, "dm-0", disk("dm-0", used(flushes=0), queue=queue)) as after:
        assert after()["flushes"] == flushes


@pytest.mark.parametrize("queue", [True, False])
def test_statistics_that_are_switched_off_meanwhile(tmp_path, queue):
    with measuring(tmp_path, "dm-0", disk("dm-0", used(), queue=queue)) as after:
        after.tree["sys/block/dm-0/queue/iostats"] = 0
        assert after(used(reads=5001))["reads"] is None
        assert not after.rows["reads"].unsupported
        after.tree["sys/block/dm-0/queue/iostats"] = 1
        assert [after(used(reads=n))["reads"] for n in (5002, 5005)] == [None, 3]


@pytest.mark.parametrize(
    ("name", "release", "idle"),
    [("dm-0", "6.1.0-9", 0), ("dm-0", "6.12.1", None), ("zram0", "6.12.1", 0), ("new0", "", None)],
)
def test_a_driver_counts_despite_the_switch_only_if_known_or_seen_to(tmp_path, name, release, idle):
    files = disk(name, used(), queue=False, iostats=0) | {"proc/sys/kernel/osrelease": release}
    with measuring(tmp_path, name, files) as after:
        assert [after(used(reads=n))["reads"] for n in (5000, 5002, 5002)] == [idle, 2, 0]


def test_an_array_whose_statistics_are_off_may_be_tried_again(tmp_path):
    with measuring(tmp_path, "md0", disk("md0", row(), queue=False, iostats=0)) as after:
        assert after()["reads"] is None
        assert not after.rows["reads"].unsupported


@pytest.fixture
def multipath(tmp_path):
    files = disk("nvme3n1", used(), queue=False)
    files |= disk("nvme3c3n1", used()) | disk("nvme3c4n1", used(read_time=WRAP - 2))
    with measuring(tmp_path, "nvme3n1", files) as after:
        yield after


def test_multipath_takes_requests_from_the_paths_and_busy_time_from_the_disk(multipath):
    got = multipath(
        used(reads=5103, read_time=5900, read_sectors=5024, busy_time=5950),
        nvme3c3n1=used(reads=5001, read_time=5004, flushes=5060, busy_time=5900),
        nvme3c4n1=used(reads=5002, read_time=3, flushes=5040, busy_time=5900),
    )
    want = {"reads": 3, "flushes": 100, "read_time": 9, "read_bytes": 12288, "busy_time": 950}
    assert {event: got[event] for event in want} == want


def test_a_path_that_comes_counts_from_zero(multipath):
    multipath.tree.update(disk("nvme3c5n1", row(reads=7, flushes=2)))
    multipath.tree.update(disk("nvme3c5n11", used()))
    got = multipath(used(reads=5009))
    assert (got["reads"], got["flushes"]) == (7, 2)


@pytest.mark.parametrize(("reads", "want"), [(5000, 0), (5020, None)], ids=["idle", "at work"])
def test_a_path_that_goes_takes_its_requests_but_not_its_bytes(multipath, reads, want):
    del multipath.tree["sys/block/nvme3c4n1"]
    got = multipath(used(reads=reads, read_sectors=reads))
    assert (got["reads"], got["read_bytes"]) == (want, (reads - 5000) * 512)
    assert multipath(used(reads=5021, read_sectors=reads), nvme3c3n1=used(reads=5001))["reads"] == 1


def test_one_paths_fall_does_not_cancel_anothers_work(multipath):
    rows = {"nvme3c3n1": used(reads=5100), "nvme3c4n1": used(reads=4990, read_time=WRAP - 2)}
    assert multipath(used(reads=5100), **rows)["reads"] is None
    assert multipath(used(reads=5101), nvme3c3n1=used(reads=5101))["reads"] == 1


def test_a_path_that_came_and_went_unseen_is_noticed(multipath):
    assert multipath(used(reads=90_000))["reads"] is None


def test_a_path_without_statistics_leaves_no_sum(multipath):
    multipath.tree["sys/block/nvme3c4n1/queue/iostats"] = 0
    assert missing(multipath()) == {"reads", "writes", "read_time", "write_time", "flushes"}


def test_multipath_without_a_visible_path_has_no_reads(tmp_path):
    Tree(tmp_path, {"sys/nvme-subsys3/model": "Disk"}).link(
        "sys/block/nvme3n1/device", "sys/nvme-subsys3"
    )
    with measuring(tmp_path, "nvme3n1", disk("nvme3n1", used(), queue=False)) as after:
        got = after(used(reads=5101, write_sectors=5008))
    assert (got["reads"], got["write_bytes"]) == (None, 4096)
