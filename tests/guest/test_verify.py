"""`doctor --verify` on real drivers."""

from support.cli import json_lines


def verdicts(done):
    assert "Traceback" not in done.stderr
    rows = json_lines(done.stdout)[1:]
    assert [row for row in rows if row["verdict"] == "disagrees"] == []
    return [row for row in rows if row["verdict"] == "agrees"]


def test_it_agrees_on_a_drive_and_leaves_nothing(fresh_guest):
    fresh_guest.run("""
        set -e; [[ $(xargs </sys/block/nvme3n1/device/serial) == DATACENTER3 ]]
        modprobe ext4; mkfs.ext4 -qF -E nodiscard,lazy_itable_init=0 /dev/nvme3n1
        mkdir -p /mnt/data; mount /dev/nvme3n1 /mnt/data; sync
    """)
    done = fresh_guest.run("pmuctl doctor --verify -j --device /mnt/data", check=False)
    agreeing = verdicts(done)
    assert {row["plugin"] for row in agreeing} >= {"block", "kernel_pe", "nvme", "tool"}, (
        done.stdout
    )
    of_drive = {row["check"].split()[0] for row in agreeing if row["plugin"] == "nvme"}
    assert of_drive >= {"temperature", "SMART", "FDP"}, done.stdout
    assert "datacenter" not in done.stdout.lower()
    assert fresh_guest.run("ls /mnt/data").stdout.split() == ["lost+found"]
    assert verdicts(fresh_guest.run("unprivileged pmuctl doctor --verify -j", check=False))


def test_it_agrees_on_arm64(arm64_guest):
    done = arm64_guest.run("pmuctl doctor --verify -j", check=False, timeout=600)
    assert {row["plugin"] for row in verdicts(done)} >= {"kernel_pe", "tool"}, done.stdout
