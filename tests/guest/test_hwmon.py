"""The hwmon plugin on real drivers, against `sensors`."""

import json
from itertools import groupby

from support.cli import counts, json_lines

# The guest's drives by PCI slot, as `sensors` names them.
SERIALS = {"0080": "PLAIN0", "0088": "ZONED1", "0090": "WARNED2", "0098": "DATACENTER3"}


def test_values_equal_sensors_without_root(guest):
    theirs = {
        (
            SERIALS.get(chip.rpartition("-")[2], chip.partition("-")[0]),
            name[: -len("_input")],
        ): value
        for chip, sensors in json.loads(guest.run("sensors -j").stdout).items()
        for items in sensors.values()
        if isinstance(items, dict)
        for name, value in items.items()
        if name.endswith("_input")
    }
    rows = json_lines(guest.run("unprivileged pmuctl read -j --plugin hwmon").stdout)
    ours = {
        (row["labels"].get("serial", row["pmu"].removeprefix("hwmon_")), row["event"]): row["value"]
        for row in rows
    }
    assert ours == theirs
    assert ours["lm75", "temp1"] == -25
    assert [ours[serial, "temp1"] for serial in SERIALS.values()] == [49.85] * 4


def test_temperatures_are_summed_over_neither_drives_nor_intervals(guest):
    events = "temp_composite,hwmon_lm75/temp1/"
    done = guest.run(f"pmuctl stat -j -e {events} -I 300 --interval-count 2 --summary")
    assert len(json_lines(done.stderr)) == 3 * 5
    drives = {f"hwmon_nvme_{serial.lower()}/temp_composite/": 49.85 for serial in SERIALS.values()}
    assert counts(done.stderr) == drives | {"hwmon_lm75/temp1/": -25}


def test_a_drives_rows_recover_when_it_returns_under_another_number(fresh_guest):
    # The lm75 is added anew while the drive is away, and so takes the drive's hwmon number.
    (fresh_guest.out / "work").write_text("""
        set -e
        await() { until tail -n 4 /tmp/log | grep "$1.*plain0" >/dev/null; do sleep 0.1; done; }
        drive=/sys/bus/pci/devices/0000:00:10.0 bus=/sys/bus/i2c/devices/i2c-0
        grep -q PLAIN0 $drive/nvme/*/serial
        basename $drive/nvme/*/hwmon*
        await 49.85; echo 1 >$drive/remove
        await 'not counted'; echo 0x48 >$bus/delete_device; echo lm75 0x48 >$bus/new_device
        echo 1 >/sys/bus/pci/rescan
        await 49.85; basename $drive/nvme/*/hwmon*
    """)
    done = fresh_guest.run(
        "pmuctl stat -j -I 300 -o /tmp/log -e temp_composite -- bash /out/work && cat /tmp/log"
    )
    before, after = done.stdout.split()[:2]
    assert before != after
    rows = json_lines(done.stdout)

    def history(serial):
        values = (row["counter-value"] for row in rows if row["labels"]["serial"] == serial)
        return [value for value, _ in groupby(values)]

    assert history("PLAIN0") == ["49.850000", "<not counted>", "49.850000"]
    assert set(history("ZONED1")) <= {"49.850000", "<not counted>"}  # a slow guest may be late
    assert history("ZONED1")[-1] == "49.850000"
