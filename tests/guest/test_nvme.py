"""The nvme plugin on the real driver, against nvme-cli.

nvme0 is plain, nvme1 zoned, nvme2 has a critical warning, nvme3 an endurance group, FDP and OCP.
"""

import json
import re

import pytest

from support.cli import counts, json_lines

WRITE = "dd if=/dev/zero of=/dev/nvme{}n1 bs=512000 count=100 oflag=direct status=none".format
# The events that nvme-cli does not spell as we do, less the page's prefix.
THEIR_NAMES = {
    "smart_available_spare": "avail_spare",
    "smart_spare_threshold": "spare_thresh",
    "smart_endurance_critical_warning": "endurance_grp_critical_warning_summary",
    "smart_ctrl_busy_time": "controller_busy_time",
    "smart_crit_comp_time": "critical_comp_time",
    "smart_thermal_t1_transitions": "thm_temp1_trans_count",
    "smart_thermal_t2_transitions": "thm_temp2_trans_count",
    "smart_thermal_t1_time": "thm_temp1_total_time",
    "smart_thermal_t2_time": "thm_temp2_total_time",
    "endurance_available_spare": "avl_spare",
    "endurance_spare_threshold": "avl_spare_threshold",
    "endurance_media_errors": "media_data_integrity_err",
}


def pages(listing, drive):
    """The prefixes of the drive's events in the output of `list -j`."""
    entries = [entry for entry in json.loads(listing) if entry.get("Unit") == f"nvme_{drive}"]
    names = (entry["EventName"] for entry in entries if "EventName" in entry)
    return {name.partition("_")[0] for name in names} - {"nvme"}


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


@pytest.fixture(scope="module")
def side_by_side(guest):
    """Our rows for every page, and nvme-cli's answer to a query, with no I/O in between."""
    guest.run(f"{WRITE(0)}; {WRITE(3)}")
    rows = json_lines(guest.run("pmuctl read -j 'smart_*' 'endurance_*' 'fdp_*' 'ocp_*'").stdout)

    def compare(drive, page, query):
        ours = [r for r in rows if r["pmu"] == f"nvme_{drive}" and r["event"].startswith(page)]
        theirs = json.loads(guest.run(f"nvme {query} /dev/{drive} -o json").stdout)
        return {row["event"]: row for row in ours if row["raw"] is not None}, theirs

    return compare


@pytest.mark.parametrize(
    ("drive", "page", "query", "fields"),
    [
        ("nvme0", "smart_", "smart-log", 22),
        ("nvme2", "smart_", "smart-log", 22),
        ("nvme3", "smart_", "smart-log", 22),
        ("nvme3", "endurance_", "endurance-log -g 1", 11),
        ("nvme3", "fdp_", "fdp stats -e 1", 3),
    ],
)
def test_values_equal_nvme_clis(side_by_side, drive, page, query, fields):
    ours, theirs = side_by_side(drive, page, query)
    assert len(ours) == fields  # QEMU reports no sensors, energy, estimate or capacities
    assert {name: row["raw"] for name, row in ours.items()} == {
        name: int(theirs[THEIR_NAMES.get(name, name.removeprefix(page))]) for name in ours
    }


def test_the_ocp_log_equals_nvme_clis_and_only_nvme3_has_it(side_by_side):
    ours, theirs = side_by_side("nvme3", "ocp_", "ocp smart-add-log")
    for done in "read", "written":
        expected = theirs[f"Physical media units {done}"]["lo"]
        assert ours[f"ocp_media_bytes_{done}"]["value"] == expected > 0
    assert ours["ocp_page_version"]["value"] == theirs["Log page version"]
    assert side_by_side("nvme0", "ocp_", "smart-log")[0] == {}


def test_a_critical_warning_is_put_in_words(side_by_side):
    ours, _ = side_by_side("nvme2", "smart_", "smart-log")
    assert ours["smart_critical_warning"]["flags"] == ["reliability degraded"]


def test_fdp_endurance_and_waf_count_where_the_drive_has_them(guest):
    def fdp():
        log = json.loads(guest.run("nvme fdp stats /dev/nvme3 -e 1 -o json").stdout)
        return int(log["mbmw"]), int(log["hbmw"])

    events = "fdp_hbmw,fdp_mbmw,endurance_host_write_cmds,smart_host_write_commands"
    before = fdp()
    done = guest.run(f"pmuctl stat -j -e {events} -M nvme_waf -- {WRITE(3)}")
    media, host = (after - earlier for after, earlier in zip(fdp(), before, strict=True))
    shown = counts(done.stderr)
    assert shown["nvme_nvme3/fdp_hbmw/"] == host == 51_200_000
    assert shown["nvme_nvme3/fdp_mbmw/"] == media
    assert shown["nvme_nvme3/nvme_waf/"] == pytest.approx(media / host, abs=1e-6)
    assert "from the FDP statistics log" in done.stderr
    writes = shown["nvme_nvme3/smart_host_write_commands/"]
    assert shown["nvme_nvme3/endurance_host_write_cmds/"] == writes >= 100
    assert shown["nvme_nvme0/fdp_hbmw/"] == shown["nvme_nvme0/nvme_waf/"] == "<not supported>"


def test_list_shows_each_drives_own_pages_and_reads_none(guest):
    done, sent = admin_commands(guest, "pmuctl list --plugin nvme -j")
    on_drive = [pages(done.stdout, f"nvme{number}") for number in range(4)]
    assert on_drive == [{"smart", "error"}] * 3 + [{"smart", "error", "endurance", "fdp"}]
    identifies = [(f"nvme{number}", "identify") for number in range(4)]
    assert sorted(sent) == sorted([*identifies, ("nvme3", "get_features")])


def test_all_smart_events_cost_one_command_a_tick(guest):
    command = "pmuctl stat -j -e 'nvme0/smart_*/' -I 500 --interval-count 3"
    done, sent = admin_commands(guest, command)
    assert len(json_lines(done.stderr)) == 3 * 31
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
    done = guest.run("unprivileged pmuctl list --plugin nvme -j")
    assert done.stderr.count("needs root") == 1
    assert pages(done.stdout, "nvme0") == {"smart", "error", "endurance", "fdp", "ocp"}
    assert "zns" in pages(done.stdout, "nvme1")
    done = guest.run("unprivileged pmuctl stat -e smart_temperature -- true", check=False)
    assert done.returncode == 1
    assert done.stderr.count("run as root: sudo ") == 1


@pytest.mark.parametrize("drop", ["setpriv --bounding-set=-sys_admin", "unshare --map-root-user"])
def test_an_open_node_without_the_capability_is_found_before_the_command(guest, drop):
    command = f"{drop} pmuctl stat -e nvme0/smart_temperature/,duration_time -- echo started"
    done, sent = admin_commands(guest, f"{command} 2>&1")
    assert done.stdout.index("needs root") < done.stdout.index("started")
    assert sent == []


@pytest.mark.parametrize("user", ["", "unprivileged"], ids=["root", "unprivileged"])
def test_the_plugin_conforms_and_doctor_says_what_needs_root(guest, user):
    guest.run(f"{user} pmuctl plugins check nvme")
    shown = guest.run(f"{user} pmuctl doctor", check=False).stdout
    assert "nvme" in shown
    assert ("reading NVMe logs needs root" in " ".join(shown.split())) == bool(user)


def test_error_count_follows_rejected_commands_and_we_add_none(guest, fabric):
    reject = f"nvme get-log /dev/{fabric} --log-id 0xc0 --log-len 512 2>/dev/null"

    def newest():
        log = json.loads(guest.run(f"nvme error-log /dev/{fabric} -e 1 -o json").stdout)
        return log["errors"][0]["error_count"]

    def over(script, events):
        command = f"pmuctl stat -j {events} -- sh -c '{script}; true'"
        shown = counts(guest.run(command, check=False).stderr)
        return {name.split("/")[1]: value for name, value in shown.items() if fabric in name}

    assert newest() == 0
    assert over(reject, f"-e {fabric}/error_count/,duration_time")["error_count"] == "<not counted>"
    everything = f"-e '{fabric}/*/,ocp_refreshes,intel_link_errors,ebs_read_ops' -M nvme_waf"
    shown = over(f"{reject}; {reject}", everything)
    assert shown["error_count"] == shown["smart_num_err_log_entries"] == 2
    assert shown["smart_temperature"] == "<not supported>"  # it reports 0 K
    listing = guest.run(f"pmuctl list --plugin nvme --unit nvme_{fabric} -j").stdout
    assert pages(listing, fabric) == {"smart", "error"}
    rows = json_lines(guest.run("pmuctl read -j --plugin nvme").stdout)
    totals = {row["event"]: row["value"] for row in rows if row["pmu"] == f"nvme_{fabric}"}
    assert totals["smart_num_err_log_entries"] == newest() == 3


def test_thresholds_and_capacity_equal_nvme_clis(guest):
    identity = json.loads(guest.run("nvme id-ctrl /dev/nvme0 -o json").stdout)
    rows = json_lines(guest.run("pmuctl read -j 'nvme0/nvme_*/'").stdout)
    ours = {row["event"]: row["raw"] for row in rows}
    assert ours["nvme_warning_temperature"] == identity["wctemp"]
    assert ours["nvme_critical_temperature"] == identity["cctemp"]
    assert ours["nvme_capacity"] == int(guest.run("blockdev --getsize64 /dev/nvme0n1").stdout)


def test_the_ocp_log_shows_itself_fresh_under_writes(guest):
    work = "dd if=/dev/zero of=/dev/nvme3n1 bs=512000 count=40 oflag=direct status=none"
    rule = "ocp_media_bytes_written / smart_data_units_written < 1.1"
    done = guest.run(f"""
        [[ $(xargs </sys/block/nvme3n1/device/serial) == DATACENTER3 ]] || exit 9
        pmuctl stat --device nvme3 -e ocp_media_bytes_written --assert '{rule}' \
            -- sh -c '{work}; {work}; {work}'
    """)
    assert " old" not in done.stderr
