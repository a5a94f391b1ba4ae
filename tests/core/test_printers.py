"""The quick way to print an ordinary tick gives what the general rules give."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pmuctl import Missing
from pmuctl._cli.printer import make_format
from pmuctl._formats.style import Style
from pmuctl._measure.rows import Row
from pmuctl._measure.tick import Tick
from pmuctl._results.table import Table
from pmuctl._results.view import View

texts = st.text(max_size=5)
rows = st.builds(
    Row,
    name=texts,
    event=texts,
    pmu=texts,
    plugin=texts,
    labels=st.just({}),
    unit=st.sampled_from(["", "B", "'C", "a,\n"]),
    scale=st.sampled_from([1, 1.0, 512, 512e3, 1e23, 0.001, 1e-6, 2**-32]),
    offset=st.sampled_from([0, -273, -273.15]),
    kind=st.sampled_from(["counter", "gauge"]),
    scope=st.sampled_from(["device", "each"]),
    bit_names=st.sampled_from([(), ("hot", "worn")]),
    caveat=st.none() | texts,
    value_unit=st.none(),
    min_window=st.none(),
    narrowed=st.sampled_from([None, Missing("forbidden", "ask")]),
    keys=st.sampled_from([(), ("",)]),
    failure=st.sampled_from([None, None, Missing("absent")]),
    hidden=st.booleans(),
    place=texts,
    cgroup=texts,
)
# Sizes are written otherwise on each side of these.
sizes = st.builds(
    lambda digits, power, off: digits * 10**power + off,
    st.sampled_from([1, 2, 125, 9995]),
    st.integers(0, 14),
    st.integers(-1, 1),
)
values = st.integers(-(2**128), 2**128) | st.integers(0, 10**13) | sizes
styles = st.builds(
    Style,
    form=st.sampled_from(["human", "csv", "json"]),
    separator=st.sampled_from([",", "%s"]),
    aggregation=st.sampled_from(["global", "cpu", "core"]),
    intervals=st.just(True),
    hide_zero=st.just(False),
    metric_only=st.just(False),
    by_device=st.just(False),
    cgroups=st.booleans(),
    big_numbers=st.none() | st.booleans(),
    unicode=st.booleans(),
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.tuples(rows, values, st.integers(1, 3))), styles)
def test_templates_follow_the_rules(columns, style):
    shown, raws, times = ([column[at] for column in columns] for at in range(3))
    for at, row in enumerate(shown):
        if row.failure:
            raws[at], times[at] = row.failure, 0
    view = View(table := Table(shown), Tick(5, 5, raws, times, times, times))
    assert view.is_plain
    form = make_format(table, style)
    lines = (form.event_line("t ", number, view.figure(number), None) for number in table.shown)
    form.event_lines("earlier ", view)
    assert form.event_lines("t ", view) == "".join(lines)


def test_sizes_at_each_change_of_prefix_and_of_decimals():
    edges = [digits * 10**power for digits in (1, 9995, 12345) for power in range(14)]
    raws = [edge + off for edge in edges for off in (-1, 0, 1)]
    times = [5] * len(raws)
    table = Table([Row("bytes", "bytes", "disk", unit="B")] * len(raws))
    view, form = (
        View(table, Tick(5, 5, raws, times, times, times)),
        make_format(table, Style(intervals=True)),
    )
    lines = (form.event_line("", number, view.figure(number), None) for number in table.shown)
    assert form.event_lines("", view) == "".join(lines)
