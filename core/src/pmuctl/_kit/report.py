"""The verdicts of `doctor --verify` as a report that is safe to publish."""

from __future__ import annotations

import math
import os
import platform
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pmuctl
from pmuctl._api.host import read_text
from pmuctl._api.pmu import Pmu
from pmuctl._api.sysfs import safe_name
from pmuctl._kit.verify import Verdict
from pmuctl._resolve.catalog import Catalog

#: The labels that describe a product, and not one owner's piece of it.
_PUBLIC_LABELS = ("model", "firmware", "driver", "transport")
#: A shorter secret is replaced only as a whole word, as it may be a part of any other.
_SHORTEST_PART = 6


def report(
    catalog: Catalog, verdicts: Iterable[Verdict], folder: str | None
) -> Iterator[dict[str, Any]]:
    """An object for the machine, then one for each verdict."""
    secrets = _Secrets(catalog, folder)
    yield secrets.removed(_machine(catalog))
    for verdict in verdicts:
        pmu, found, why = verdict.pmu, verdict.found, verdict.why
        labels = pmu.labels if pmu else {}
        allowed = (
            found and found.allowed and [n if math.isfinite(n) else None for n in found.allowed]
        )
        details = {
            "pmu": pmu and pmu.name,
            "labels": {key: labels[key] for key in _PUBLIC_LABELS if key in labels},
            "check": verdict.check or None,
            "measured": found and found.measured,
            "expected": found and found.expected,
            "allowed": allowed,
            "unit": found and found.unit,
            "note": found and found.note,
            "reason": why and why.reason,
        }
        yield {"plugin": verdict.plugin, "verdict": verdict.result} | secrets.removed(details)


def _machine(catalog: Catalog) -> dict[str, Any]:
    cpuinfo = read_text(catalog.host.proc / "cpuinfo") or ""
    model = re.search(r"^(?:model name|cpu|uarch|CPU part)\s*: (.*)", cpuinfo, re.M)
    return {
        "pmuctl": pmuctl.__version__,
        "plugins": {name: each.entry.version for name, each in catalog._registry.plugins.items()},
        "python": platform.python_version(),
        "kernel": os.uname().release,
        "architecture": os.uname().machine,
        "cpu": model and model[1],
        "root": os.geteuid() == 0,
    }


class _Secrets:
    """Serials, the host's name and private paths, wherever a plugin's text has them."""

    def __init__(self, catalog: Catalog, folder: str | None) -> None:
        registry = catalog._registry
        pmus: list[Pmu] = [pmu for each in registry.plugins.values() for pmu in registry.pmus(each)]
        serials = dict.fromkeys(filter(None, (pmu.labels.get("serial") for pmu in pmus)))
        self._words = {
            spelling.lower(): f"SERIAL{number}"
            for number, serial in enumerate(serials, 1)
            for spelling in (serial, safe_name(serial))
        }
        for name in os.uname().nodename, read_text(catalog.host.proc / "sys/kernel/hostname") or "":
            self._words.update(dict.fromkeys((name.lower(), name.lower().split(".")[0]), "HOST"))
        for path in folder, os.path.expanduser("~"):
            if path and (whole := os.path.abspath(path)) != "/":
                self._words[whole.lower()] = "DIR"
        patterns = (
            re.escape(word)
            if len(word) >= _SHORTEST_PART
            else rf"(?<![^\W_]){re.escape(word)}(?![^\W_])"
            for word in sorted(filter(None, self._words), key=len, reverse=True)
        )
        self._pattern = re.compile("|".join(patterns) or "(?!)", re.I)

    def removed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.removed(item) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        return self._pattern.sub(lambda found: self._words.get(found[0].lower(), "SERIAL"), value)
