from contextlib import ExitStack

import attrs
import pytest

from pmuctl import Session, Target
from pmuctl.testing import Tree

PDEV = "0000:00:02.0"


class Machine(Tree):
    """Process 10 is the one to measure."""

    def __init__(self, root, cleanup):
        super().__init__(root)
        self._cleanup = cleanup
        self.process(10, parent=1)

    def gpu(self, driver, pdev=PDEV, nodes=("card0", "renderD128")):
        device = f"sys/devices/pci0000:00/{pdev}"
        self.update({f"sys/bus/pci/drivers/{driver}/bind": "", f"{device}/uevent": ""})
        self.link(f"{device}/driver", f"sys/bus/pci/drivers/{driver}")
        for node in nodes:
            self.link(f"sys/class/drm/{node}/device", device)
        return device

    def process(self, pid, parent, started=7):
        stat = f"{pid} (a) b) S {parent} {'0 ' * 17}{started}\n"
        self.update({f"proc/{pid}/stat": stat, f"proc/{pid}/task/{pid}/stat": stat})
        self[f"proc/{pid}/status"] = f"State:\tS\nTgid:\t{pid}\n"

    def descriptor(self, pid, number, text, node="dri/renderD128"):
        self[f"proc/{pid}/fdinfo/{number}"] = text
        if not (self.root / f"proc/{pid}/fd/{number}").is_symlink():
            self.link(f"proc/{pid}/fd/{number}", f"dev/{node}")

    def client(self, pid, number, client, driver="i915", pdev=PDEV, node=128, **keys):
        keys = {"driver": driver, "pdev": pdev, "client_id": client} | keys
        lines = (f"drm-{key.replace('_', '-')}:\t{value}\n" for key, value in keys.items())
        self.descriptor(pid, number, "pos:\t0\n" + "".join(lines), f"dri/renderD{node}")

    def watch(self, *events, metrics=(), unasked=False, **target):
        """Starts counting. Each call of the result ends an interval, by default of a second."""
        catalog = self._cleanup.enter_context(self.catalog())
        target = Target(**(target or {"processes": [10]}))
        if unasked:
            events = [attrs.evolve(event, unasked=True) for event in catalog.resolve(*events)]
        session = Session(*events, metrics=metrics, target=target, catalog=catalog)
        self.session = self._cleanup.enter_context(session)

        def interval(seconds=1):
            self.clock.advance(seconds)
            self.rows = [row for row in session.read().all() if row.pmu.startswith("drm")]
            return [row.value for row in self.rows]

        return interval

    def pmus(self):
        with self.catalog() as catalog:
            return {pmu.name: pmu for pmu in catalog.pmus("drm")}


@pytest.fixture
def machine(tmp_path):
    with ExitStack() as cleanup:
        yield Machine(tmp_path, cleanup)
