"""The check of `doctor --verify`, on zones that are sound and that are not."""

import time
from types import SimpleNamespace

import pytest

import pmuctl_powercap as powercap
from pmuctl import Catalog, Host, Missing
from pmuctl.testing import Tree
from pmuctl_powercap import _checks
from pmuctl_powercap._counters import Counter

ZONE = "sys/class/powercap/intel-rapl:0"


@pytest.mark.parametrize(
    ("before", "after", "misread", "agrees"),
    [
        (100, 105, 1, True),
        (100, 105, 2, False),
        (100, 100, 1, False),
        (100, 200_000, 1, False),
        (0, 0, 1, None),
        (100, 1, 1, None),
        ("x", "x", 1, None),
    ],
    ids=["sound", "misread", "frozen", "kilowatts", "keeps none", "reset", "unreadable"],
)
def test_energy_under_load(tmp_path, monkeypatch, before, after, misread, agrees):
    tree = Tree(tmp_path, {f"{ZONE}/name": "package-0", f"{ZONE}/max_energy_range_uj": 2**38})
    tree[f"{ZONE}/energy_uj"] = f"{before}000000"

    def work(seconds):
        time.sleep(0.05)
        tree[f"{ZONE}/energy_uj"] = f"{after}000000"

    monkeypatch.setattr(_checks, "_work", work)
    if misread != 1:
        read = Counter.read
        monkeypatch.setattr(Counter, "read", lambda counter: read(counter) * misread)
    with Catalog(Host.under(tmp_path), plugins={"powercap": powercap}) as catalog:
        [check] = powercap.list_checks(SimpleNamespace(catalog=catalog, pmus=catalog.pmus()))
        found = check.run()
    if agrees is None:
        assert isinstance(found, Missing)
    else:
        assert (found.allowed[0] <= found.measured <= found.allowed[1]) == agrees
