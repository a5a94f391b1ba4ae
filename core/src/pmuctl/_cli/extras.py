"""The libraries that only some commands need."""

from __future__ import annotations

from importlib.util import find_spec

from pmuctl._api.readings import Missing
from pmuctl._cli.arguments import UsageError

#: By the core's extra: the module, its distribution, and what needs it.
_EXTRAS = {
    "html": ("plotly", "plotly", "report --html"),
    "top": ("rich", "rich", "top"),
    "export": ("prometheus_client", "prometheus-client", "export"),
    "completion": ("shtab", "shtab", "completion"),
}


def _lack(extra: str) -> Missing | None:
    module, distribution, command = _EXTRAS[extra]
    if find_spec(module) is not None:
        return None
    return Missing(
        f"'pmuctl {command}' needs the library {distribution}, which is not installed",
        f"pip install {distribution}, or install python3-{distribution}",
    )


def require_extra(extra: str) -> None:
    if why := _lack(extra):
        raise UsageError(why.reason, why.remedy)


def missing_extras() -> list[Missing]:
    return [why for extra in _EXTRAS if (why := _lack(extra))]
