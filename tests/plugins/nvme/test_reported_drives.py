"""What real drives have been reported to do, in the trackers named above each test."""

import time

import pytest

KELVIN, WRITTEN, WRITES, MEDIA_ERRORS, ENTRIES = (1, 2), (48, 16), (80, 16), (160, 16), (176, 16)
GOOD = {KELVIN: 300}
RAE = 0x8000


def intervals(machine, event, count):
    rows = machine.rows("stat", "-e", event, "-I", "200", "--interval-count", str(count))
    return [row["counter-value"].removesuffix(".000000") for row in rows]


# nvme-cli 1729
def test_a_drive_that_answers_rae_with_zeros_is_read_without_it(machine, drive):
    drive.logs[0x02] = [lambda command: {} if command.cdw10 & RAE else GOOD]
    assert machine.read("smart_temperature")["raw"] == 300
    assert "leave out rae=1" in machine.read("nvme0/smart_temperature,rae=1/")["reason"]


def test_a_page_of_zeros_is_no_counter_reset(machine, drive):
    drive.logs[0x02] = [{WRITES: 1000}, {}, {WRITES: 1005}]
    assert intervals(machine, "smart_host_write_commands", 2) == ["<not counted>", "5"]


# libnvme 684
def test_a_drive_may_write_4_kib_whatever_was_asked(machine, drive):
    drive.logs[0x02] = [b"\x00\x2c\x01".ljust(512, b"\0").ljust(4096, b"\xaa"), b""]
    _, read = machine.open("smart_temperature")
    assert read() == [300]
    assert "blank" in read()[0].reason


# collectd 4378
def test_every_command_gets_a_whole_page_of_its_own_to_write_to(machine, drive, monkeypatch):
    from pmuctl_nvme._admin import Channel

    buffers, send = [], Channel.send

    def spy(channel, command):
        memory = channel._buffer.obj
        buffers.append(range(memory.buffer_info()[0], sum(memory.buffer_info())))
        return send(channel, command)

    monkeypatch.setattr(Channel, "send", spy)
    drive.with_groups(fdp=[1]).with_zones(1).made_by(0x8086).advertising(0xC0, 0xCA)
    machine.rows("read", "nvme0/*/")
    assert set(drive.lids_read) == {0x00, 0x01, 0x02, 0x09, 0x22, 0xBF, 0xC0, 0xCA}
    for command, owned in zip(drive.sent, buffers, strict=True):
        if command.data_len:
            assert command.addr % 4096 == 0
            assert command.addr in owned and command.addr + 4095 in owned


# smartmontools 193
def test_one_error_entry_is_read_and_its_failure_spares_other_pages(machine, drive):
    drive.logs[0x01] = [lambda command: 0x13 if command.data_len > 64 else {(0, 8): 7}, 0x13]
    assert machine.read("error_count")["value"] == 7
    errors, heat = machine.rows("read", "error_count", "smart_temperature")
    assert (errors["value"], heat["raw"]) == (None, 300)


# scrutiny 640
def test_128_bit_counts_are_shown_and_subtracted_exactly(machine, drive):
    drive.logs[0x02] = [{MEDIA_ERRORS: 2**96 + n} for n in (12, 12, 15)]
    assert machine.read("smart_media_errors")["value"] == 79228162514264337593543950348
    assert machine.change("smart_media_errors") == 3


# propolis 1213
def test_0_kelvin_is_no_temperature_but_the_counters_stand(machine, drive):
    drive.logs[0x02] = [{WRITES: 9}]
    heat, writes = machine.rows("read", "smart_temperature", "smart_host_write_commands")
    assert (heat["value"], writes["value"]) == (None, 9)


# nvme-cli 141
def test_frost_is_below_zero(machine, drive):
    drive.logs[0x02] = [{KELVIN: 253}]
    assert machine.change("smart_temperature") == -20.15


# smartmontools 208
def test_listing_and_polling_raise_no_error_count(machine, drive):
    machine.listed("--all")
    assert drive.log_reads == []
    machine.rows("read", "--plugin", "nvme")
    machine.rows("stat", "-e", "nvme0/*/", "-M", "nvme_waf", "-I", "50", "--interval-count", "3")
    assert set(drive.lids_read) == set(drive.logs)
    intervals(machine, "ocp_refreshes", 3)
    assert drive.lids_read.count(0xC0) == 1


# nvme-cli 1037
def test_an_empty_error_log_is_no_total_of_0(machine, drive):
    drive.logs[0x02] = [{ENTRIES: 1}]
    newest, total = machine.rows("read", "error_count", "smart_num_err_log_entries")
    assert (newest["value"], total["value"]) == (None, 1)


# smartmontools 242
def test_the_error_log_and_changed_zones_are_read_only_on_request(machine, drive):
    drive.with_zones(1)
    machine.rows("read", "--plugin", "nvme")
    assert drive.lids_read == [0x02]
    machine.read("error_count")
    assert [(c.cdw10 & 0xFF, c.cdw12, c.cdw13) for c in drive.log_reads[1:]] == [(0x01, 0, 0)]


# lm-sensors 511
def test_a_drive_is_not_polled_between_readings(machine, drive):
    drive.with_groups(fdp=[1])
    machine.rows("stat", "-e", "smart_*", "--", "sleep", "1.1")
    time.sleep(0.1)
    assert drive.lids_read == [0x02, 0x02]


# scylladb 21163
def test_a_costly_drive_can_be_read_less_often_than_the_rest(machine, drive):
    other = machine.add("nvme1")
    intervals(machine, "nvme0/smart_temperature,every=1h/,nvme1/smart_temperature/", 4)
    assert len(drive.log_reads) <= 2 < len(other.log_reads)


# nvme-cli 151
def test_finding_drives_sends_nothing_and_no_command_shortens_the_timeout(machine, drive):
    machine.rows("explain", "smart_temperature")
    assert drive.sent == []
    machine.rows("read", "--plugin", "nvme")
    assert {command.timeout_ms for command in drive.sent} == {0}


def test_listing_survives_a_drive_that_vanishes_instead_of_answering(machine, drive):
    def vanish(command):
        drive.remove()
        return InterruptedError(4, "Interrupted system call")

    drive.identify_failures = [vanish]
    machine.add("nvme1")
    status, out, err = machine.run("list", "--plugin", "nvme")
    assert status == 0 and "nvme_nvme1" in out and "nvme0 was removed" in out + err


# spdk 1745
def test_a_discovery_controller_is_asked_for_nothing(machine, drive):
    discovery = machine.add("nvme1", cntrltype="discovery", transport="tcp")
    assert {row["pmu"] for row in machine.rows("read", "--plugin", "nvme")} == {"nvme_nvme0"}
    assert discovery.sent == []


# node_exporter 2086
def test_a_host_without_the_nvme_class_lists_nothing_and_succeeds(machine):
    status, out, _ = machine.run("list", "--plugin", "nvme", "-j")
    assert (status, "".join(out.split())) == (0, "[]")


# nvme-cli 245
@pytest.mark.parametrize("host_writes", [0, 5000])
def test_intels_write_counters_at_0_give_no_write_amplification(machine, drive, host_writes):
    drive.made_by(0x8086).logs[0xCA] = [
        drive.intel_page({0xAB: 0, 0xF4: 0, 0xF5: n}) for n in (0, host_writes)
    ]
    figure = machine.figure("nvme_waf")
    assert figure["value"] is None and "does not report" in figure["reason"]


# nvme-cli 500
@pytest.mark.parametrize("status", [0x4109, 0x4002])
def test_an_endurance_log_is_asked_for_only_if_advertised_and_may_be_refused(
    machine, drive, status
):
    drive.logs[0x09] = [status]
    assert machine.change("endurance_host_write_cmds") == "<not supported>"
    assert drive.log_reads == []
    drive.with_groups()
    assert machine.change("endurance_host_write_cmds") == "<not supported>"
    assert drive.lids_read == [0x09]


# libnvme 980
def test_a_status_from_the_ioctl_is_not_decoded_as_zeros(machine, drive):
    drive.with_groups(fdp=[1]).logs[0x22] = [0x4029]
    row = machine.read("fdp_hbmw")
    assert row["value"] is None and "status 0x29" in row["reason"]


# spdk 2710
def test_smart_and_error_logs_are_asked_of_all_namespaces(machine, drive):
    def picky(answer):
        return [lambda command: answer if command.nsid == 0xFFFFFFFF else 0x400B]

    drive.attach(1)
    drive.logs = {0x02: picky(GOOD), 0x01: picky({(0, 8): 7})}
    rows = machine.rows("read", "smart_temperature", "error_count")
    assert [row["raw"] for row in rows] == [300, 7]


# smartctl_exporter 211
def test_data_units_ignore_the_block_size(machine, drive):
    drive.attach(1)
    drive.set(**{"nvme0n1/queue/logical_block_size": 4096})
    drive.logs[0x02] = [{WRITTEN: 3}]
    assert machine.read("smart_data_units_written")["value"] == 1_536_000


# smartmontools 537
def test_wear_past_100_percent_is_neither_clamped_nor_judged(machine, drive):
    from pmuctl_nvme._events import EVENTS

    drive.logs[0x02] = [{(0, 1): 0x04, (5, 1): 200}]
    status, _, _ = machine.run("stat", "--assert", "smart_percent_used == 200", "--", "true")
    assert status == 0
    assert {event.warn_above for event in EVENTS if event.name.endswith("percent_used")} == {None}


# smartmontools 630
def test_rates_use_the_hosts_clock_and_never_the_drives(machine, drive):
    drive.attach(1)
    hours, busy = (128, 16), (96, 16)
    drive.logs[0x02] = [{WRITTEN: 1, hours: 18, busy: 5}, {WRITTEN: 101, hours: 18, busy: 5}]
    figure = machine.figure("nvme_write_throughput")
    assert figure["value"] == pytest.approx(51_200_000 / (figure["event-runtime"] / 1e9))


# smartmontools 633, gsmartcontrol 92
def test_each_sensor_stands_alone_and_a_stuck_one_is_reported_as_given(machine, drive):
    drive.logs[0x02] = [{KELVIN: 313, (202, 2): 330, (214, 2): 290}]
    sensors = [row["raw"] for row in machine.rows("read", "smart_sensor*")]
    assert sensors == [None, 330, None, None, None, None, None, 290]
    assert intervals(machine, "smart_temperature", 2) == ["39.850000"] * 2
