"""`stat --topdown` for people: the shares with their meanings, and which is the largest."""

from __future__ import annotations

from pmuctl._api.text import printable
from pmuctl._formats import numbers
from pmuctl._formats.human import HumanFormat, error_text, place_column
from pmuctl._formats.style import Style
from pmuctl._perf import TOPDOWN_GROUPS
from pmuctl._results.figure import Figure
from pmuctl._results.table import Table
from pmuctl._results.view import View

_NAME_WIDTH = 20
_LARGEST = "<- largest"
#: Shares that add up to less are a few that were asked for by name, and not the whole.
_WHOLE_PERCENT = 80

_Tree = dict[int, list[int]]


class TopdownFormat(HumanFormat):
    def __init__(self, table: Table, style: Style) -> None:
        super().__init__(table, style)
        self._metrics = {
            number: metric
            for number, metric in enumerate(table.metrics, len(table.events))
            if TOPDOWN_GROUPS[-1] in metric.formula.groups
        }
        self.beside = {row: n for row, n in self.beside.items() if n not in self._metrics}
        self.own_rows = [number for number in self.own_rows if number not in self._metrics]
        self._has_others = len(self._metrics) < len(table.shown)
        blocks: dict[tuple[str, ...], list[int]] = {}
        for number in self._metrics:
            row = self.rows[number]
            blocks.setdefault((row.pmu, row.place, row.cgroup), []).append(number)
        #: For each kind of core, place and cgroup: the parts of each share.
        self._blocks = list(map(self._tree, blocks.values()))

    def _tree(self, block: list[int]) -> _Tree:
        """As with perf's metrics, the parts of `x` are the group `x_group`."""
        formulas = {number: self._metrics[number].formula for number in block}
        tree = {
            number: [n for n in block if f"{formula.name}_group" in formulas[n].groups]
            for number, formula in formulas.items()
        }
        parts = {part for own in tree.values() for part in own}
        return {number: own for number, own in tree.items() if number not in parts}

    def _lines(self, stamp: str, view: View) -> str:
        blocks = [self._block(view, tree) for tree in self._blocks]
        stamped = ["".join(f"{stamp}{line}".rstrip() + "\n" for line in each) for each in blocks]
        others = [super()._lines(stamp, view)] * self._has_others
        return ("" if stamp else "\n").join(filter(None, [*others, *stamped]))

    def _block(self, view: View, tree: _Tree) -> list[str]:
        block = [number for share, parts in tree.items() for number in (share, *parts)]
        figures = {number: figure for number in block if (figure := view.figure(number))}
        if len(figures) < len(block):
            return []
        row, largest = self.rows[block[0]], _largest(tree, figures)
        where = f" on {row.pmu}" * bool(row.pmu) + f" in {row.cgroup}" * bool(row.cgroup)
        lines = [printable(f" Share of pipeline slots{where}{self._time_counted(view, block)}:")]
        lines += [self._share(n, figures[n], n not in tree, n in largest) for n in block]
        return [place_column(row, self.style) + line for line in lines]

    def _time_counted(self, view: View, block: list[int]) -> str:
        """Events take turns on the counters, and a task on the kinds of core."""
        metrics = [self._metrics[number] for number in block]
        inputs = filter(None, (view.figure(row) for each in metrics for row in each.input_rows))
        times = [(each.enabled, each.running) for each in inputs if 0 < each.running < each.enabled]
        if not times:
            return ""
        least = min(times, key=lambda each: each[1] / each[0])
        return f" (counted for {numbers.share(*least)}% of the time)"

    def _share(self, number: int, figure: Figure, is_part: bool, is_largest: bool) -> str:
        metric = self._metrics[number]
        name = "  " * is_part + metric.formula.name.removeprefix("topdown_").replace("_", " ")
        meaning = metric.formula.description.removeprefix("Slots that ")
        if figure.value is None:
            value, notes = numbers.placeholder(figure.missing), []
        else:
            value = f"{self._grouped(f'{figure.value:.1f}', figure.row)} %"
            notes = [note.label for note in figure.notes]
        remarks = "; ".join([meaning[:1].lower() + meaning[1:], *notes])
        ending = "  ".join(filter(None, [error_text(figure), _LARGEST * is_largest]))
        return printable(f"{value:>18}  {name:<{_NAME_WIDTH}} # {remarks}  {ending}")


def _largest(tree: _Tree, figures: dict[int, Figure]) -> list[int]:
    """The largest share and its largest part. None can be named while a rival has no number."""

    def largest_of(rivals: list[int]) -> list[int]:
        values = [figures[number].value for number in rivals]
        if len(values) < 2 or None in values:
            return []
        most = max(value or 0 for value in values)
        return [number for number in rivals if most and figures[number].value == most]

    is_whole = sum(figures[number].value or 0 for number in tree) > _WHOLE_PERCENT
    shares = largest_of(list(tree)) if is_whole else []
    return [*shares, *(part for share in shares for part in largest_of(tree[share]))]
