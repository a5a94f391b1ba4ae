"""Whether the run can be signed off: one line, and each gate's verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from pmuctl._api.text import some_of
from pmuctl._formats import page as html
from pmuctl._formats.page import Content, tag
from pmuctl._formats.run_page.names import Owners
from pmuctl._results.verdicts import Outcome, Verdict

#: A class of the style sheet, and a sign that needs no colour.
_LOOKS = {
    Outcome.FAILED: ("failed", "✗ failed"),
    Outcome.NO_EVIDENCE: ("doubt", "? no evidence"),
    Outcome.PASSED: ("passed", "✓ passed"),
}
_ORDER = list(Outcome)
#: A rule that passed on more devices than this has one line for them all.
_MOST_PASSES = 4
_UNJUDGED = "recorded gates are judged only with all of the run; to judge it here, add --assert"


def outcome(
    verdicts: Sequence[Verdict], unjudged: Sequence[str], trouble: tuple[str, str] | None
) -> Content:
    """`trouble` says how the run itself went wrong, in a word and in a sentence."""
    worst: dict[str, Outcome] = {}
    for each in verdicts:
        worst[each.rule] = min(each.outcome, worst.get(each.rule, each.outcome), key=_ORDER.index)
    counts = Counter(worst.values())
    words = ("failed", "failed for lack of evidence", "passed")
    said = [
        f"{counts[each]} {word}" for each, word in zip(_ORDER, words, strict=True) if counts[each]
    ]
    said += [f"{len(unjudged)} recorded and not judged"] * bool(unjudged)
    gates = f"Gates: {', '.join(said)}." if said else "No gates were set."
    if counts[Outcome.PASSED] < len(worst):
        style, word = "failed", "✗ Failed"
    elif trouble:
        style, word = "failed", f"✗ {trouble[0]}"
    elif unjudged:
        style, word = "doubt", "Not judged" + " in full" * bool(worst)
    else:
        style, word = ("passed", "✓ Passed") if worst else ("plain", "Completed")
    return tag(
        f"p.outcome.{style}", tag("b", word), " ", trouble and f"{trouble[1]} ", gates, id="outcome"
    )


def gates(verdicts: Sequence[Verdict], unjudged: Sequence[str], owners: Owners) -> Content:
    by_rule: dict[str, list[Verdict]] = {}
    for each in sorted(verdicts, key=lambda each: _ORDER.index(each.outcome)):
        by_rule.setdefault(each.rule, []).append(each)
    rows = [row for rule, own in by_rule.items() for row in _rows(rule, own, owners)]
    rows += [_row("plain", "not judged", rule, "", _UNJUDGED) for rule in unjudged]
    heads = "Verdict", "Gate", "On", "Value and cause"
    columns = [at for at in range(len(heads)) if any(row[at] for row in rows)]
    lines = [tag("tr", [tag("td", row[at]) for at in columns]) for row in rows]
    return html.table("gates", [heads[at] for at in columns], lines, "gates") if rows else None


def _rows(rule: str, verdicts: Sequence[Verdict], owners: Owners) -> Iterator[Sequence[Content]]:
    """Devices with the same verdict for the same cause share a line."""
    rows = [each.row for each in verdicts if each.row]
    names = iter(owners.names(rows))
    alike: dict[tuple[Outcome, str], list[str]] = {}
    for each in verdicts:
        name = next(names) if each.row else each.where
        alike.setdefault((each.outcome, each.detail), []).append(name)
    passes = {detail: own for (kind, detail), own in alike.items() if kind is Outcome.PASSED}
    for (kind, detail), own in alike.items():
        if kind is not Outcome.PASSED or len(passes) <= _MOST_PASSES:
            yield _row(*_LOOKS[kind], rule, ", ".join(own), detail)
    if len(passes) > _MOST_PASSES:
        every = [name for own in passes.values() for name in own]
        items = [tag("li", f"{', '.join(own)}: {detail}") for detail, own in passes.items()]
        values = tag("details", tag("summary", f"The values of all {len(every)}"), tag("ul", items))
        yield _row(*_LOOKS[Outcome.PASSED], rule, some_of(every, 3), values)


def _row(style: str, word: str, rule: str, where: str, detail: Content) -> Sequence[Content]:
    return tag(f"span.badge.{style}", word), tag("code", rule), where, detail
