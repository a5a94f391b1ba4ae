"""The library on the running kernel's own counters."""

import gc
import mmap
import os
import threading

import pytest

import pmuctl

FAULTS = "page-faults:u"
SLACK = 150  # the interpreter's own


def touch(pages):
    with mmap.mmap(-1, pages * mmap.PAGESIZE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        for page in range(pages):
            memory[page * mmap.PAGESIZE] = 1


@pytest.fixture(autouse=True)
def needs_perf_events():
    with pmuctl.measure(FAULTS) as result:
        pass
    if result[FAULTS].value is None:
        pytest.skip(result[FAULTS].reason)


@pytest.fixture(autouse=True)
def no_collection():
    """After an earlier test's fork, a collection would take a fault for each page of the heap."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def in_thread(work, *arguments):
    thread = threading.Thread(target=work, args=arguments)
    thread.start()
    return thread


def test_nested_regions_count_their_own_stretch():
    region = pmuctl.measure(FAULTS, "task-clock:u", "duration_time")
    with region as outer:
        touch(1000)
        with region as inner:
            touch(3000)
    assert 3000 <= inner[FAULTS].value < 3000 + SLACK
    assert 4000 <= outer[FAULTS].value < 4000 + SLACK
    assert 0 < inner["duration_time"].value < outer["duration_time"].value


@pytest.mark.parametrize(("scope", "least"), [("thread", 0), ("process", 5000)])
def test_the_scope_decides_whether_other_threads_count(scope, least):
    go = threading.Event()
    earlier = in_thread(lambda: (go.wait(), touch(2000)))
    with pmuctl.measure(FAULTS, scope=scope) as result:
        go.set()
        in_thread(touch, 3000).join()
        earlier.join()
    assert least <= result[FAULTS].value < least + SLACK


def test_threads_share_a_region_and_each_counts_itself():
    region, seen = pmuctl.measure(FAULTS), {}
    together = threading.Barrier(3)

    def work(pages):
        with region as seen[pages]:
            together.wait(30)
            touch(pages)
            together.wait(30)

    for thread in [in_thread(work, pages) for pages in (1000, 2000, 4000)]:
        thread.join()
    assert len(seen) == 3
    assert all(pages <= result[FAULTS].value < pages + SLACK for pages, result in seen.items())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_counts_itself_not_its_parent():
    region = pmuctl.measure(FAULTS)
    if (child := os.fork()) == 0:
        status = 1
        try:
            with region as result:
                touch(5000)
            status = int(not 5000 <= result[FAULTS].value < 6000)
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_regions_leave_no_descriptor():
    before = os.listdir("/proc/self/fd")
    for _ in range(20):
        with pmuctl.measure(FAULTS, "user_time"):
            pass
    assert os.listdir("/proc/self/fd") == before


def test_a_region_sees_a_drives_bytes(guest):
    (guest.out / "region.py").write_text(
        "import os, pmuctl\n"
        "with pmuctl.measure('task-clock', 'smart_data_units_written', 'nvme_waf') as result:\n"
        "    os.system('dd if=/dev/zero of=/dev/nvme0n1 bs=512000 count=10 oflag=direct')\n"
        "print(*(count.value for count in result.all('smart_data_units_written')))\n"
        "print(result['nvme0/smart_data_units_written/'].raw, result['task-clock'].value > 0)\n"
    )
    assert guest.run("python /out/region.py").stdout == "5120000 0 0 0\n10 True\n"
