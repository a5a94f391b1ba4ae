"""`pmuctl sample` on a CPU PMU, beside perf record, and with a real drive in the group."""

import re

import pytest

from support.cli import json_lines

LOOP = "sh -c 'i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done'"
PERIOD = 1_000_000


def samples_in(lines):
    return [line for line in lines if "type" not in line]


def test_a_drive_in_the_group_is_read_at_each_drain(guest):
    write = "dd if=/dev/zero of=/dev/nvme0n1 bs=512000 count=20 oflag=direct status=none"
    group = "{cpu-clock,page-faults,nvme0/smart_data_units_written/,nvme0/smart_temperature/}:S"
    script = f"pmuctl sample -j -e '{group}' -F 200 -- sh -c '{write}; sleep 1; {write}'"
    lines = json_lines(guest.run(script).stdout)
    assert {tuple(line["values"]) for line in samples_in(lines)} == {("cpu-clock", "page-faults")}
    readings = [line for line in lines if line.get("type") == "device" and line["value"]]
    written = [line for line in readings if line["kind"] == "counter"]
    total, temperature = lines[-1]["devices"]
    assert len(written) >= 2
    assert sum(line["value"] for line in written) == total["value"] == 2 * 20 * 512000
    assert temperature["value"] == 49.85
    assert samples_in(lines)[0]["time_ns"] < written[-1]["time_ns"]


def test_a_drive_cannot_lead(guest):
    done = guest.run("pmuctl sample -e '{smart_data_units_written,cs}:S' true", check=False)
    assert done.returncode == 2 and "cannot sample (NO_INTERRUPT)" in done.stderr


def test_cycles_lead_and_agree_with_perf_record(arm64_guest):
    options = f"-e '{{cycles,instructions}}:Su' -c {PERIOD}"
    lines = json_lines(arm64_guest.run(f"pmuctl sample -j {options} -- {LOOP}").stdout)
    script = arm64_guest.run(
        f"perf record -q -N -B -o /tmp/perf.data {options} -- {LOOP} && "
        "perf script -i /tmp/perf.data -F period,event"
    )
    rows = [line.split() for line in script.stdout.splitlines()]
    samples, summary = samples_in(lines), lines[-1]
    assert len(samples) > 50 and summary["lost"] == 0
    assert len(samples) == pytest.approx(len(rows) / 2, abs=2)
    for name, ours in summary["totals"].items():
        theirs = sum(int(period) for period, event in rows if event.startswith(name))
        assert sum(line["values"][name] for line in samples) == ours
        assert ours == pytest.approx(theirs, abs=2 * PERIOD)
    for line in samples:
        assert line["values"]["cycles"] == pytest.approx(PERIOD, rel=0.05)


def test_a_group_that_is_too_big_or_takes_turns_says_so(arm64_guest):
    members = ",".join(f"instructions/name=i{number}/" for number in range(7))
    rivals = ",".join(["instructions"] * 6)
    done = arm64_guest.run(
        f"pmuctl sample -js -e '{{cycles,{members}}}:S' -c {PERIOD} -- "
        f"perf stat -e '{{{rivals}}}' -o /dev/null {LOOP}"
    )
    totals = json_lines(done.stdout)[-1]["totals"]
    assert totals["i5"] > 0 and totals["i6"] is None
    assert "i6: not supported: the group has more events" in done.stderr
    assert "the group had the hardware's counters for" in done.stderr


@pytest.mark.parametrize("clock", ["cpu-clock", "task-clock"])
def test_a_throttled_clock_gains_no_more_than_the_time_that_passed(guest, clock):
    done = guest.run(f"""
        rate=/proc/sys/kernel/perf_event_max_sample_rate
        trap "echo $(<$rate) >$rate" EXIT
        echo 500 >$rate
        pmuctl sample -j -e '{{{clock},page-faults}}:S' -c 200000 -- taskset -c 0 {LOOP}
    """)
    lines = json_lines(done.stdout)
    throttled = [line for line in lines if line.get("type") == "throttled"]
    assert lines[-1]["throttled"] == len(throttled) > 0 and "throttled" in done.stderr
    first, *later = [line for line in samples_in(lines) if line["cpu"] == 0]
    passed = later[-1]["time_ns"] - first["time_ns"]
    assert 0 < sum(line["values"][clock] or 0 for line in later) <= 1.1 * passed


def test_perf_data_names_a_modules_functions_and_leaves_the_drive_out(guest):
    group = "{nvme:nvme_setup_cmd,nvme0/smart_data_units_written/}:S"
    write = "dd if=/dev/zero of=/dev/nvme0n1 bs=4096 count=5 oflag=direct status=none"
    done = guest.run(f"pmuctl sample -j -g --perf-data /tmp/ours.data -e '{group}' -- {write}")
    script = guest.run("perf script -i /tmp/ours.data -F event,ip,sym,dso").stdout
    summary = json_lines(done.stdout)[-1]
    assert "smart_data_units_written/: not in /tmp/ours.data" in done.stderr
    assert script.count("nvme:nvme_setup_cmd:") == summary["samples"] >= 5
    assert re.search(r" nvme_setup_cmd \(.*nvme.core", script) and len(summary["devices"]) == 1
    assert re.search(r" vfs_write \(\[kernel.kallsyms\]\)", script)


def test_perf_data_has_the_sums_of_hardware_members(arm64_guest):
    done = arm64_guest.run(
        f"pmuctl sample -j -g --perf-data /tmp/ours.data -e '{{cycles,instructions}}:Su' "
        f"-c {PERIOD} -a -- {LOOP}"
    )
    script = arm64_guest.run("perf script -i /tmp/ours.data -G -F comm,period,event,ip,dso").stdout
    assert "the hardware's counters for" not in done.stderr
    for name, ours in json_lines(done.stdout)[-1]["totals"].items():
        assert sum(map(int, re.findall(rf"(\d+) +{name}:", script))) == ours > PERIOD
    assert re.search(r"(?m)^ *sh .*/dash\)", script)
