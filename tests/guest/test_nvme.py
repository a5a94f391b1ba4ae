"""The nvme plugin on the real driver, against nvme-cli.

nvme0 is plain, nvme1 zoned, nvme2 has a critical warning, nvme3 an endurance group and FDP.
"""

import json
import re

import pytest

from support.cli import counts, json_lines

WRITE = "dd if=/dev/zero of=/dev/nvme{}n1 bs=512000 count=100 oflag=direct status=none".format
# Our names, less their page's prefix, that nvme-cli spells another way.
THEIR_NAMES = {"ctrl_busy_time": "controller_busy_time", "crit_comp_time": "critical_comp_time"}


def listed(guest, unit, prefix=""):
    shown = guest.run(f"{prefix} pmuctl list --plugin nvme -j").stdout
    return {entry["EventName"] for entry in json.loads(shown) if entry["Unit"] == f"nvme_{unit}"}


def pages(names):
    return {name.partition("_")[0] for name in names}


def admin_commands(guest, command):
    """Runs it; returns how it ended, and the (controller, opcode) of each admin command."""
    done = guest.run(f"""
        trace=/sys/kernel/tracing/instances/nvme; event=$trace/events/nvme/nvme_setup_cmd
        mkdir $trace && echo 'qid == 0' >$event/filter && echo 1 >$event/enable || exit
        {command}; status=$?
        cat $trace/trace >/out/nvme-trace; rmdir $trace; exit $status
    """)
    trace = (guest.out / "nvme-trace").read_text()
    sent = re.findall(r"nvme_setup_cmd: (nvme\d+): .*cmd=\(nvme_admin_(\w+)", trace)
    return done, [each for each in sent if each[1] != "keep_alive"]


@pytest.fixture
def fabric(guest):
    """The name of a controller on Linux's own target, which logs the commands it rejects."""
    done = guest.run("""
        set -e; modprobe nvme-loop
        mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
        cd /sys/kernel/config/nvmet; mkdir subsystems/errors ports/1
        echo 1 >subsystems/errors/attr_allow_any_host; echo loop >ports/1/addr_trtype
        ln -s $PWD/subsystems/errors ports/1/subsystems/
        nvme connect -t loop -n errors >/dev/null
        basename $(dirname $(grep -lx errors /sys/class/nvme/*/subsysnqn))
    """)
    yield done.stdout.strip()
    guest.run("""
        set -e; nvme disconnect -n errors; cd /sys/kernel/config/nvmet
        rm ports/1/subsystems/errors; rmdir ports/1 subsystems/errors
    """)


def test_a_write_shows_on_its_own_drive_only(guest):
    events = "task-clock,smart_data_units_written,smart_host_write_commands,smart_temperature"
    shown = counts(guest.run(f"pmuctl stat -j -e {events},hwmon_lm75/temp1/ -- {WRITE(0)}").stderr)

    def per_drive(event):
        return [shown[f"nvme_nvme{number}/{event}/"] for number in range(4)]

    assert per_drive("smart_data_units_written") == [51_200_000, 0, 0, 0]
    writes, *others = per_drive("smart_host_write_commands")
    assert writes >= 100 and others == [0, 0, 0]  # the kernel may split a write
    assert per_drive("smart_temperature") == [49.85] * 4
    assert shown["hwmon_lm75/temp1/"] == -25
    assert shown["task-clock"] > 0


@pytest.mark.parametrize(
    ("drive", "page", "query", "fields"),
    [
        ("nvme0", "smart", "smart-log", 13),
        ("nvme1", "smart", "smart-log", 13),
        ("nvme3", "smart", "smart-log", 13),
        ("nvme3", "endurance", "endurance-log -g 1", 7),
        ("nvme3", "fdp", "fdp stats -e 1", 3),
    ],
)
def test_values_equal_nvme_clis(guest, drive, page, query, fields):
    if drive != "nvme1":
        guest.run(WRITE(drive[-1]))
    theirs = json.loads(guest.run(f"nvme {query} /dev/{drive} -o json").stdout)
    rows = json_lines(guest.run(f"pmuctl read -j '{drive}/{page}_*/'").stdout)
    ours = {re.search(rf"{page}_(\w+)", row["event"])[1]: row["raw"] for row in rows}
    assert len(ours) == fields
    assert ours == {name: int(theirs[THEIR_NAMES.get(name, name)]) for name in ours}


def test_endurance_and_fdp_count_where_the_drive_has_them(guest):
    def media_bytes():
        return int(json.loads(guest.run("nvme fdp stats /dev/nvme3 -e 1 -o json").stdout)["mbmw"])

    events = "fdp_hbmw,fdp_mbmw,endurance_host_write_cmds,smart_host_write_commands"
    before = media_bytes()
    shown = counts(guest.run(f"pmuctl stat -j -e {events} -- {WRITE(3)}").stderr)
    assert shown["nvme_nvme3/fdp_hbmw/"] == 51_200_000
    assert shown["nvme_nvme3/fdp_mbmw/"] == media_bytes() - before
    writes = shown["nvme_nvme3/smart_host_write_commands/"]
    assert shown["nvme_nvme3/endurance_host_write_cmds/"] == writes >= 100
    assert shown["nvme_nvme0/fdp_hbmw/"] == "<not supported>"


def test_list_shows_each_drives_own_pages_and_reads_none(guest):
    done, sent = admin_commands(guest, "pmuctl list --plugin nvme -j")
    entries = json.loads(done.stdout)
    on_drive = [
        pages(entry["EventName"] for entry in entries if entry["Unit"] == f"nvme_nvme{number}")
        for number in range(4)
    ]
    assert on_drive == [{"smart", "error"}] * 3 + [{"smart", "error", "endurance", "fdp"}]
    identifies = [(f"nvme{number}", "identify") for number in range(4)]
    assert sorted(sent) == sorted([*identifies, ("nvme3", "get_features")])


def test_thirteen_smart_events_cost_one_command_a_tick(guest):
    command = "pmuctl stat -j -e 'nvme0/smart_*/' -I 500 --interval-count 3"
    done, sent = admin_commands(guest, command)
    assert len(json_lines(done.stderr)) == 3 * 13
    assert sent == [("nvme0", "identify")] + [("nvme0", "get_log_page")] * (1 + 3)


def test_a_run_without_nvme_events_sends_no_command(guest):
    done, sent = admin_commands(guest, "pmuctl stat -j -e task-clock,duration_time -- true")
    assert counts(done.stderr)["task-clock"] > 0
    assert sent == []


def test_terms_reach_the_drive(guest):
    events = ["smart_host_read_commands,nsid=1,rae=1", "endurance_host_read_cmds,endgid=1"]
    events += ["config=0x100040", "fdp_hbmw,endgid=2"]
    done = guest.run("pmuctl read -j " + " ".join(f"nvme3/{e}/" for e in events), check=False)
    namespace, group, controller, absent = json_lines(done.stdout)
    assert namespace["value"] == group["value"] == controller["value"] > 0
    assert "no endurance group 2" in absent["reason"]


def test_without_root_list_works_and_stat_names_the_remedy(guest):
    shown = guest.run("unprivileged pmuctl list --plugin nvme").stdout
    assert "smart_temperature" in shown and "needs root" in shown
    assert pages(listed(guest, "nvme0", "unprivileged")) == {"smart", "error", "endurance", "fdp"}
    assert "zns_nrzid" in listed(guest, "nvme1", "unprivileged")
    done = guest.run("unprivileged pmuctl stat -e smart_temperature -- true", check=False)
    assert done.returncode == 1
    assert done.stderr.count("run pmuctl with sudo") == 1


@pytest.mark.parametrize("drop", ["setpriv --bounding-set=-sys_admin", "unshare --map-root-user"])
def test_an_open_node_without_the_capability_is_found_before_the_command(guest, drop):
    command = f"{drop} pmuctl stat -e nvme0/smart_temperature/,duration_time -- echo started"
    done, sent = admin_commands(guest, f"{command} 2>&1")
    assert done.stdout.index("needs root") < done.stdout.index("started")
    assert sent == []


def test_error_count_follows_rejected_commands_and_we_add_none(guest, fabric):
    reject = f"nvme get-log /dev/{fabric} --log-id 0xc0 --log-len 512 2>/dev/null"

    def newest():
        log = json.loads(guest.run(f"nvme error-log /dev/{fabric} -e 1 -o json").stdout)
        return log["errors"][0]["error_count"]

    def over(script):
        command = f"pmuctl stat -j -e '{fabric}/*/' -- sh -c '{script}; true'"
        shown = counts(guest.run(command, check=False).stderr)
        return {name.split("/")[1]: value for name, value in shown.items()}

    assert newest() == 0
    assert over(reject)["error_count"] == "<not counted>"
    shown = over(f"{reject}; {reject}")
    assert shown["error_count"] == shown["smart_num_err_log_entries"] == 2
    assert shown["smart_temperature"] == "<not supported>"  # it reports 0 K
    assert pages(listed(guest, fabric)) == {"smart", "error"}
    [row] = json_lines(guest.run(f"pmuctl read -j {fabric}/error_count/").stdout)
    assert row["value"] == newest() == 3
