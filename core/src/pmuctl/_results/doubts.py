"""What is partial in some totals, in one sentence, for an output that has only their ticks."""

from __future__ import annotations

from collections.abc import Collection

from pmuctl._api.readings import Missing
from pmuctl._api.text import some_of
from pmuctl._results.stream import INTERRUPTED, Summary
from pmuctl._results.view import View

_MOST_REASONS = 10


class Doubts:
    def __init__(self) -> None:
        #: By reason: the names of the figures, and the phases.
        self._found: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
        self._omission: str | None = None

    def add(self, total: View, said: Collection[Missing | None] = ()) -> None:
        """Those reasons that are `said` elsewhere are passed over."""
        for figure in total.figures() if total.tick.partial else ():
            if (why := figure.cause("partial")) and why not in said:
                names, phases = self._found.setdefault(why.reason, ({}, {}))
                names[figure.row.name] = phases[total.phase] = None

    def add_summary(self, summary: Summary) -> None:
        # The recording's own notice tells of any other cut.
        cuts = [run.cut for run in summary.runs if run.cut != INTERRUPTED]
        for total in summary.total, *summary.phases:
            self.add(total, cuts)
        self._omission = summary.omission() if summary.left_out else self._omission

    def notice(self, *first: str | None) -> str | None:
        each = []
        for reason, (names, phases) in self._found.items():
            named = [f"'{phase}'" for phase in phases if phase]
            where = f" in the phase{'s' * (len(named) > 1)} {some_of(named)}" * ("" not in phases)
            verb = "are" if len(names) > 1 else "is"
            each.append(f"{some_of(list(names))} {verb} partial{where}: {reason}")
        parts = *first, self._omission, some_of(each, _MOST_REASONS, "; ")
        return "; ".join(filter(None, parts)) or None


def uncounted(total: View) -> list[str]:
    """Why each metric that the user wrote has no total, as when a name in it is misspelt."""
    figures = (total.evaluate(metric) for metric in total.table.metrics if metric.formula.typed)
    return [
        f"{each.row.name} has no total: {each.missing}" for each in figures if each and each.missing
    ]
