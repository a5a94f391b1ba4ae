"""Event names, configs and terms."""

from fnmatch import fnmatch
from importlib.metadata import distribution

import pytest

import pmuctl_nvme
from pmuctl_nvme._events import EVENTS

# Config, unit, scale and kind. The names and configs are shared with perf's proposed NVMe PMU.
CATALOGUE = {
    "smart_data_units_read": (0x00100020, "B", 512000, "counter"),
    "smart_data_units_written": (0x00100030, "B", 512000, "counter"),
    "smart_host_read_commands": (0x00100040, "", 1, "counter"),
    "smart_host_write_commands": (0x00100050, "", 1, "counter"),
    "smart_ctrl_busy_time": (0x00100060, "minutes", 1, "counter"),
    "smart_power_cycles": (0x00100070, "", 1, "counter"),
    "smart_power_on_hours": (0x00100080, "hours", 1, "counter"),
    "smart_unsafe_shutdowns": (0x00100090, "", 1, "counter"),
    "smart_media_errors": (0x001000A0, "", 1, "counter"),
    "smart_num_err_log_entries": (0x001000B0, "", 1, "counter"),
    "smart_warning_temp_time": (0x000400C0, "minutes", 1, "counter"),
    "smart_crit_comp_time": (0x000400C4, "minutes", 1, "counter"),
    "smart_temperature": (0x00020001, "'C", 1, "gauge"),
    "endurance_percent_used": (0x01010005, "%", 1, "gauge"),
    "endurance_data_units_read": (0x01100030, "B", 10**9, "counter"),
    "endurance_data_units_written": (0x01100040, "B", 10**9, "counter"),
    "endurance_media_units_written": (0x01100050, "B", 10**9, "counter"),
    "endurance_host_read_cmds": (0x01100060, "", 1, "counter"),
    "endurance_host_write_cmds": (0x01100070, "", 1, "counter"),
    "endurance_num_err_info_log_entries": (0x01100090, "", 1, "counter"),
    "fdp_hbmw": (0x02100000, "B", 1, "counter"),
    "fdp_mbmw": (0x02100010, "B", 1, "counter"),
    "fdp_mbe": (0x02100020, "B", 1, "counter"),
    "error_count": (0x03080000, "", 1, "counter"),
    "zns_nrzid": (0x04020000, "", 1, "gauge"),
}


def encoding(row):
    config = row["config"]
    config = int(config, 0) if isinstance(config, str) else config
    return config, row["unit"], row["scale"], row["kind"]


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_spelling_means_the_same_event(machine, name):
    drive = machine.add("nvme3")
    spellings = [
        name,
        name.upper(),
        f"nvme3/{name}/",
        f"nvme/{name}/",
        f"nvme_nvme3/event={name}/",
        f"nvme3/config={CATALOGUE[name][0]:#x}/",
        f"nvme3/event={CATALOGUE[name][0]}/",
    ]
    rows = machine.rows("explain", *spellings)
    assert [encoding(row) for row in rows] == [CATALOGUE[name]] * len(spellings)
    assert {(row["pmu"], row["type"]) for row in rows} == {("nvme_nvme3", 0xFFFD0003)}
    assert drive.sent == []


def test_every_event_metric_and_group_is_declared(machine, drive):
    globs = [entry.name for entry in distribution("pmuctl-nvme").entry_points]
    for item in pmuctl_nvme.list_events(machine.pmus()[0], probe=False):
        assert item.description
        for name in item.name, *getattr(item, "groups", ()):
            assert any(fnmatch(name, glob) for glob in globs), name


def test_no_two_events_share_a_name_or_a_byte():
    assert len({event.name for event in EVENTS}) == len(EVENTS)
    places = [event.config & 0xFF00FFFF for event in EVENTS]
    sizes = [event.config >> 16 & 0xFF for event in EVENTS]
    taken = [
        at for place, size in zip(places, sizes, strict=True) for at in range(place, place + size)
    ]
    assert len(set(taken)) == len(taken)


def test_a_listed_config_keeps_its_scale_and_its_rules(machine, drive):
    drive.logs[0x02] = [{(48, 16): 3}]
    assert machine.read("nvme0/config=0x100030/")["value"] == 1_536_000
    assert machine.read("nvme0/config=0x20001/")["reason"] == "the drive reports no temperature"


@pytest.mark.parametrize(("offset", "size"), [(0, 1), (81, 7), (496, 16), (511, 1)])
def test_any_bytes_of_a_page_can_be_read(machine, drive, offset, size):
    value = 2 ** (8 * size) - 2
    drive.logs[0x02] = [{(offset, size): value}]
    assert machine.read(f"nvme0/config={size << 16 | offset:#x}/")["value"] == value


@pytest.mark.parametrize(
    ("terms", "complaint"),
    [
        ("config=0x7f080000", "there is no page 127"),
        ("config=0x100000000", "bad value for config="),
        ("config=0x20", "1 to 16 bytes, not 0"),
        ("config=0x110020", "1 to 16 bytes, not 17"),
        ("config=0x1001f1", "has 512 bytes, so no 497 to 512"),
        ("config=0x2010040", "has 64 bytes"),
        ("config=0x6060005", "the Intel SMART log has no fixed layout"),
        ("config=many", "bad value for config="),
        ("smart_temperature,config=0x100030", "contradicts smart_temperature"),
        ("rae=1", "no NVMe event is named"),
        ("smart_temperature,rae=2", "give 0 or 1"),
        ("smart_temperature,nsid=0", "bad value for nsid="),
        ("smart_temperature,nsid", "bad value for nsid="),
        ("smart_temperature,endgid=1", "does not apply to the SMART log"),
        ("error_count,nsid=1", "does not apply to the error log"),
        ("fdp_mbe,endgid=0", "from 1 to 0xffff"),
        ("fdp_mbe,endgid=65536", "from 1 to 0xffff"),
        ("fdp_mbe,endgid=1,endgid=2", "two values"),
        ("fdp_mbe,endgrid=1", "did you mean 'endgid'"),
        ("smart_temprature", "smart_temperature"),
        ("zns_nrzid,rae=0", "would empty the changed zone list"),
    ],
)
def test_bad_terms_are_refused_before_any_command(machine, drive, terms, complaint):
    status, _, err = machine.run("stat", "-e", f"nvme0/{terms}/", "--", "true")
    assert status == 2
    assert complaint in err
    assert drive.sent == []
