"""A plugin file whose counters rise at known rates, and misbehave as `sys/script.json` says.

Each source has `rate` in units a second. The other keys are optional:

- `step`: it moves only by whole steps of so many units
- `before`, `after`: the seconds that a read takes before and after it looks
- `late`: by the number of a read, further seconds that it takes
- `wraps_at`, `max_rate`, `max_gap`: as for an event
- `resets`: the read from which it counts from 0
- `fails`: the reads that give no number
- `parts`: it is the sum of so many PMUs, of which only the first is late or fails
- `level`: it is a gauge with this reading
"""

import itertools
import json
import time

from pmuctl import Event, Missing, Pmu, hookimpl

_FAR = 10**12


class Source:
    def __init__(self, name, script):
        self.name, self.script = name, script
        self._reads = itertools.count()
        self._since, self._base = time.monotonic(), 0 if "wraps_at" in script else _FAR

    def read(self):
        script, number = self.script, next(self._reads)
        time.sleep(script.get("before", 0))
        now = time.monotonic()
        if number == script.get("resets"):
            self._since, self._base = now, 0
        amount = (now - self._since) * script["rate"] / script.get("parts", 1)
        raw = self._base + int(amount / script.get("step", 1))
        time.sleep(script.get("after", 0) + script.get("late", {}).get(str(number), 0))
        if number in script.get("fails", ()):
            return Missing("it was busy")
        if "level" in script:
            return script["level"]
        return raw % script["wraps_at"] if "wraps_at" in script else raw


@hookimpl
def discover(host):
    for name, script in json.loads((host.sys / "script.json").read_text()).items():
        parts = script.get("parts", 1)
        for part in range(parts):
            pmu = f"scripted_{name}{part if parts > 1 else ''}"
            own = script | ({"late": {}, "fails": []} if part else {})
            yield Pmu(pmu, merges=parts > 1, state=Source(name, own))


@hookimpl
def list_events(pmu):
    script = pmu.state.script
    fields = {key: script[key] for key in ("wraps_at", "max_rate", "max_gap") if key in script}
    kind = "gauge" if "level" in script else "counter"
    return [Event(pmu.state.name, kind=kind, scale=script.get("step", 1), **fields)]


@hookimpl
def read(pmu, events):
    return [pmu.state.read()] * len(events)
