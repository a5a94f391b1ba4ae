"""The event parser by itself, before any plugin says what the names mean."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pmuctl import EventError, Term
from pmuctl._parse.events import MODIFIERS, EventSpec, GroupSpec, parse_events

seeded = settings(derandomize=True, database=None, max_examples=200, deadline=None)


def unplaced(item):
    """Without its positions in the text."""
    if isinstance(item, GroupSpec):
        return GroupSpec(tuple(map(unplaced, item.members)), item.label, item.modifiers)
    terms = item.terms and tuple(term._replace(position=0) for term in item.terms)
    return EventSpec(item.name, terms, item.modifiers)


def parsed(text):
    return [unplaced(item) for item in parse_events(text)]


def printed(items):
    return ",".join(map(str, items))


words = st.text("abcxyzLR019_.-*?[]", min_size=1, max_size=8)
names = words | st.tuples(words, words).map(lambda halves: "{}:x{}".format(*halves))
modifiers = st.tuples(
    st.lists(st.sampled_from(MODIFIERS.replace("p", "")), unique=True), st.integers(0, 3)
).map(lambda drawn: "".join(drawn[0]) + "p" * drawn[1])
values = st.integers(0, 2**64 - 1) | st.text(min_size=1).filter(lambda text: "'" not in text)
terms = st.tuples(words, values).map(lambda pair: Term(*pair)) | words.map(
    lambda name: Term(name, bare=True)
)


@st.composite
def events(draw):
    given_terms = draw(st.none() | st.lists(terms, max_size=4).map(tuple))
    # After a colon, a slash and a digit are a breakpoint's length.
    numbered = given_terms and given_terms[0].name[0].isdigit()
    return EventSpec(draw(words if numbered else names), given_terms, draw(modifiers))


members = st.lists(events(), min_size=1, max_size=3).map(tuple)
groups = st.tuples(members, st.just("") | words, modifiers).map(lambda parts: GroupSpec(*parts))
pieces = [*"{}/:,='* \n\0é²٣", "cs", "mem", "0x10", "8", "u", "pp", "name", "9" * 30]


@seeded
@given(st.lists(events() | groups, min_size=1, max_size=4))
def test_printing_then_parsing_changes_nothing(items):
    assert parsed(printed(items)) == items


@settings(seeded, max_examples=1500)
@given(st.text() | st.lists(st.sampled_from(pieces), max_size=10).map("".join))
def test_any_string_gives_a_result_or_a_positioned_error(text):
    try:
        items = parsed(text)
    except EventError as error:
        assert error.text == text and 0 <= error.position <= len(text)
    else:
        assert parsed(printed(items)) == items


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sched:sched_switch:ku", EventSpec("sched:sched_switch", None, "ku")),
        ("mem:0x10/8:rw:u", EventSpec("mem:0x10/8:rw", None, "u")),
        ("cpu//u", EventSpec("cpu", (), "u")),
        ("cpu/a=010, b=0x10/", EventSpec("cpu", (Term("a", 10), Term("b", 16)))),
        ("cs/name='a,b=/:'/", EventSpec("cs", (Term("name", "a,b=/:"),))),
        (" all{a, b:k}:u ", GroupSpec((EventSpec("a"), EventSpec("b", None, "k")), "all", "u")),
    ],
)
def test_forms(text, expected):
    assert parsed(text) == [expected]


@pytest.mark.parametrize(
    ("text", "rest", "words"),
    [
        ("", "", "expected an event"),
        ("cs,", "", "expected an event"),
        ("cs faults", "faults", "expected ','"),
        ("{}", "}", "expected an event"),
        ("{cs", "", "closing '}'"),
        ("{cs,{a}}", "{a}}", "cannot be nested"),
        ("{cs}:z", "z", "unknown modifier"),
        ("cs:uku", "u", "repeated"),
        ("cs:pppp", "p", "at most 3"),
        ("cpu/a=1/:u", ":u", "no ':'"),
        ("cpu/a=1,/", "/", "expected a term"),
        ("cpu/a=/", "/", "expected a value"),
        ("cpu/a=1", "", "closing '/'"),
        ("cpu/name='x/", "'x/", "never closed"),
        ("cpu/a=0x10000000000000000/", "0x10000000000000000/", "64 bits"),
    ],
)
def test_errors_point_at_the_place(text, rest, words):
    with pytest.raises(EventError, match=words) as caught:
        parse_events(text)
    assert text[caught.value.position :] == rest


def test_the_limit_is_one_mebibyte():
    assert len(parse_events("a" * 2**20)) == 1
    for text in "a" * (2**20 + 1), "é" * (2**19 + 1):
        with pytest.raises(EventError, match="over 1 MiB") as caught:
            parse_events(text)
        assert len(str(caught.value)) < 200
