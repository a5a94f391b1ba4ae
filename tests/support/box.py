"""A plugin file for tests of the core: each folder of class/box is a device, each file an event.

A file that holds `hang` makes the read wait until it holds something else.
"""

import time

from pmuctl import Event, Metric, Missing, Pmu, hookimpl


@hookimpl
def discover(host):
    folders = sorted(host.sys.glob("class/box/*"))
    if not folders:
        yield Pmu("box", absent=Missing("no box was found", "plug one in"))
    for folder in folders:
        serial = (folder / "serial").read_text(errors="surrogateescape").rstrip("\n")
        labels = {"serial": serial}
        yield Pmu(
            f"box_{folder.name}", identity=serial, labels=labels, sysfs_path=folder, state=folder
        )


@hookimpl
def list_events():
    return [
        Event("written", unit="B", scale=1000, description="Bytes written", headline=True),
        Event("stored", unit="B", scale=1000, description="Bytes that reached the medium"),
        Event("heat", unit="'C", scale=0.001, kind="gauge", headline=True, warn_above=70),
        Event("alarms", kind="gauge", bit_names=("hot", "worn")),
        Metric("waste", "stored / written", groups="wear", description="Stored for each byte"),
        Metric("box_written", "written", unit="B", groups="overview"),
    ]


@hookimpl
def read(pmu, events):
    if not pmu.state.exists() or (pmu.state / "serial").read_bytes().strip() != _bytes(
        pmu.identity
    ):
        raise FileNotFoundError(2, "No such device")
    return [_value(pmu.state / event.name) for event in events]


def _bytes(text):
    return text.encode(errors="surrogateescape").strip()


def _value(path):
    if not path.exists():
        return Missing("this box has no such file", unsupported=True)
    while (text := path.read_text().strip()) in ("hang", ""):
        time.sleep(0.01)
    return int(text) if text != "fail" else Missing("the box is busy", "try again")
