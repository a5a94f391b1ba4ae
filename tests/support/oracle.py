"""The lab's perf on a made-up machine, and pmuctl on the same machine with the same counts."""

import json
import math
import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from unittest import mock

import attrs

import pmuctl_kernel_pe
import pmuctl_tool
from pmuctl import Catalog, Session, Target
from support.cli import json_lines
from support.cpus import RuleKernel, made_up_count


class Oracle:
    def __init__(self, perf, cpu, scratch):
        self.cpu, self._perf = cpu, perf
        self._library = scratch / "made_up_counts.so"
        source = Path(__file__).with_name("made_up_counts.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", self._library, source], check=True)
        self._environment = cpu.environment | {"XDG_CACHE_HOME": str(scratch)}
        self.listed = json.loads(self._run("list", "-j", "--deprecated").stdout)

    def _run(self, *arguments):
        environment = os.environ | self._environment | {"LD_PRELOAD": str(self._library)}
        return subprocess.run(
            [self._perf, *arguments], env=environment, capture_output=True, text=True
        )

    def event_names(self, pmus):
        """The vendor's, deprecated ones too."""
        text = self._run("list", "--deprecated", "--details", "--no-desc").stdout
        found = re.findall(r"^  (?:\w+/)?([\w.]+)/?\n +(\w+)/(?!legacy)", text, re.M)
        return sorted({name for name, pmu in found if pmu.startswith(pmus)})

    def metric_names(self):
        return sorted({record["MetricName"] for record in self.listed if "MetricName" in record})

    def counts(self, names):
        """Each name's made-up count, over its PMUs and CPUs. It stands for the encoding."""
        totals = defaultdict(int)
        for start in range(0, len(names), 200):
            said = self._run("stat", "-a", "-j", "-e", ",".join(names[start : start + 200]), "true")
            for row in json_lines(said.stderr):
                if "event" in row:
                    totals[_bare(row["event"])] += float(row["counter-value"])
        return totals

    def our_counts(self, names, **settings):
        totals = defaultdict(int)
        for count in self._measure(names, (), 1, settings):
            totals[_bare(count.name)] += count.value or 0
        return totals

    def metrics(self, names):
        """Lists of seconds and {name: values}. Those that perf itself refuses are left out."""
        flags = ("-a", "-j", "--metric-no-group", "--metric-no-threshold")
        done = self._run("stat", *flags, "-M", ",".join(names), "true")
        if done.returncode:
            half = len(names) // 2
            return [*self.metrics(names[:half]), *self.metrics(names[half:])] if half else []
        seconds, values = 1.0, defaultdict(list)
        for row in json_lines(re.sub(r": -?(nan|inf)\b", ": null", done.stderr)):
            if row.get("event") == "duration_time":
                seconds = float(row["counter-value"]) / 1e9
            if (name := row.get("metric-unit", "").rpartition(" ")[2]) in names:
                values[name].append(float(row["metric-value"]))
        # Among others, perf passes over a metric that reads no event.
        unshown = [[name] for name in names if name not in values and names[1:]]
        return [(seconds, dict(values)), *(run for name in unshown for run in self.metrics(name))]

    def catalog(self, host=None, **settings):
        plugins = {"kernel_pe": pmuctl_kernel_pe, "tool": pmuctl_tool}
        settings = {f"kernel_pe.{k}": v for k, v in ({"perf": self._perf} | settings).items()}
        return Catalog(host or self.cpu.host, plugins=plugins, settings=settings)

    def as_this_cpu(self):
        return mock.patch.dict(os.environ, self._environment)

    def ours(self, names, seconds, count=made_up_count):
        """{metric: each row's Count}."""
        counts = defaultdict(list)
        for row in self._measure((), names, seconds, {}, count):
            if row.kind == "metric":
                counts[row.event].append(row)
        return counts

    def _measure(self, events, metrics, seconds, settings, count=made_up_count):
        now = [10**9]
        host = attrs.evolve(self.cpu.host, clock=lambda: now[0])
        target = Target(cpus=(0, 1, 2, 3))
        kernel = RuleKernel(count=count, crowded=False)
        with (
            self.as_this_cpu(),
            mock.patch.object(pmuctl_kernel_pe, "Kernel", lambda: kernel),
            self.catalog(host, **settings) as catalog,
            Session(*events, metrics=metrics, target=target, catalog=catalog) as session,
        ):
            now[0] += round(seconds * 1e9)
            counts = list(session.read().values())
            assert not catalog.problems
        return counts

    def compare(self, names):
        """The metrics that agree, and for each of the others why it does not."""
        agreed, rest = [], dict.fromkeys(names, "perf refuses it")
        for seconds, values in self.metrics(names):
            ours = self.ours(list(values), seconds) if values else {}
            for name, theirs in values.items():
                if why := _disagreement(theirs, ours.get(name, [])):
                    rest[name] = why
                else:
                    agreed.append(name)
                    del rest[name]
        return agreed, rest


def _bare(name):
    return name.partition(" ")[0].removesuffix("/").rpartition("/")[2].lower()


def _disagreement(theirs, counts):
    theirs = sorted(value for value in theirs if math.isfinite(value))
    ours = sorted(count.value for count in counts if count.value is not None)
    if not ours:
        return f"no number{'' if theirs else ' in perf either'}: {counts[0].reason}"

    def is_among(value, others):
        return any(math.isclose(value, other, rel_tol=1e-5, abs_tol=2e-6) for other in others)

    if all(is_among(v, theirs) for v in ours) and all(is_among(v, ours) for v in theirs):
        return None
    return f"differs: {ours} against perf's {theirs}"
