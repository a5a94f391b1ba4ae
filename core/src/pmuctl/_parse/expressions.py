"""perf's metric expressions, with `== != <= >=` and functions of histograms and time added.

Loosest first: `a if c else b`, `|`, `^`, `&`, comparisons, `+ -`, `* / %`, unary minus. Unlike in
Python, comparisons bind tighter than `&`.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from pmuctl._api.errors import ExpressionError

MOST_NESTING = 200
MOST_CHARACTERS = 1 << 20
TOO_DEEP = f"the expression nests more than {MOST_NESTING} levels deep"

COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")
_LEVELS = (("|",), ("^",), ("&",), COMPARISONS, ("+", "-"), ("*", "/", "%"))
_PRECEDENCE = {operator: level for level, group in enumerate(_LEVELS) for operator in group}
_OF_TWO_VALUES = ("min", "max", "d_ratio")
_OF_ONE_NAME = ("source_count", "aggr_nr", "has_event", "strcmp_cpuid_str")
#: The share of a histogram's values that each of these lies above.
PERCENTILES = {"p50": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99, "p999": 0.999}
OF_A_HISTOGRAM = (*PERCENTILES, "quantile", "mean", "count")
OVER_TIME = ("min_over_time", "max_over_time", "avg_over_time", "slope_over_time")
_OF_ONE_VALUE = ("sum", *OVER_TIME)
_FUNCTIONS = (*_OF_TWO_VALUES, *_OF_ONE_NAME, *OF_A_HISTOGRAM, *_OF_ONE_VALUE)

_NUMBER = r"0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NAME_PART = r"(?:[\w.:@?]|\\.)"
_TOKEN = re.compile(
    rf"\s*(?:(?P<number>{_NUMBER})(?!{_NAME_PART})|(?P<name>{_NAME_PART}+)|(?P<constant>#[\w.]+)"
    r"|(?P<sign><=|>=|==|!=|[-+*/%<>&|^(),])|(?P<end>\Z)|(?P<stray>.))",
    re.DOTALL,
)


class Node(NamedTuple):
    """`kind` is number, name, constant, negate, if, chain, or a function's name.

    A chain joins its operands, left to right, by the operators in `text`, so that a long sum
    makes no deep tree. An `if` has the operands condition, then, else. The `text` of a function
    is the name that it takes or, for `sum` and those over time, the call as it was written.
    """

    kind: str
    position: int
    text: str = ""
    operands: tuple[Node, ...] = ()


def parse_expression(text: str) -> Node:
    """Raises `ExpressionError` with the place of the first mistake."""
    if len(text) > MOST_CHARACTERS:
        raise ExpressionError("the expression is over 1 MiB long", position=0, text=text[:80])
    parser = _Parser(text)
    try:
        tree = parser.conditional(0)
    except RecursionError:
        raise parser.error(TOO_DEEP) from None
    if parser.kind != "end":
        raise parser.expected("an operator")
    return tree


def nodes_of(tree: Node) -> list[Node]:
    nodes = [tree]
    for node in nodes:
        nodes += node.operands
    return nodes


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.kind = self.token = ""
        self.position = self._next = 0
        self.advance()

    def advance(self) -> str:
        """Moves to the next token, and returns the one left behind."""
        passed, match = self.token, _TOKEN.match(self.text, self._next)
        assert match is not None and match.lastgroup is not None
        self.kind, self.token = match.lastgroup, match.group(match.lastgroup)
        self.position, self._next = match.start(match.lastgroup), match.end()
        return passed

    def error(self, reason: str, remedy: str | None = None) -> ExpressionError:
        return ExpressionError(reason, remedy, position=self.position, text=self.text)

    def expected(self, what: str) -> ExpressionError:
        found = "the end" if self.kind == "end" else f"'{self.token:.40}'"
        remedy = "write == to compare" if self.token == "=" else None
        return self.error(f"expected {what}, found {found}", remedy)

    def demand(self, token: str) -> None:
        if self.token != token:
            raise self.expected(f"'{token}'")
        self.advance()

    def conditional(self, depth: int) -> Node:
        value = self.binary(0, depth)
        if self.token != "if":
            return value
        position = self.position
        self.advance()
        condition = self.binary(0, depth)
        self.demand("else")
        return Node("if", position, "", (condition, value, self.conditional(depth + 1)))

    def binary(self, loosest: int, depth: int) -> Node:
        left = self.operand(depth)
        while (level := _PRECEDENCE.get(self.token, -1)) >= loosest:
            position, operators, operands = self.position, [], [left]
            while _PRECEDENCE.get(self.token) == level:
                operators.append(self.advance())
                operands.append(self.binary(level + 1, depth))
            left = Node("chain", position, " ".join(operators), tuple(operands))
        return left

    def operand(self, depth: int) -> Node:
        if depth > MOST_NESTING:
            raise self.error(TOO_DEEP)
        kind, position = self.kind, self.position
        if self.token == "-":
            self.advance()
            return Node("negate", position, "", (self.operand(depth + 1),))
        if self.token == "(":
            self.advance()
            inner = self.conditional(depth + 1)
            self.demand(")")
            return inner
        if kind == "number" or self.token == "NaN":
            return Node("number", position, self.advance())
        if kind == "constant":
            return Node("constant", position, self.advance()[1:].lower())
        name = self.name("a number, a name or '('")
        if self.token != "(":
            return Node("name", position, name)
        if name not in _FUNCTIONS:
            self.position = position
            known = ", ".join(_FUNCTIONS)
            raise self.error(f"unknown function '{name:.40}'", f"there are {known}")
        self.advance()
        if name in _OF_ONE_NAME:
            position = self.position
            text = self.advance() if self.kind == "number" else self.name("a name")
            call = Node(name, position, text)
        elif name in OF_A_HISTOGRAM:
            call = Node(name, self.position, self.name("the name of a histogram"))
            if name == "quantile":
                self.demand(",")
                call = call._replace(operands=(self.conditional(depth + 1),))
        elif name in _OF_ONE_VALUE:
            only = self.conditional(depth + 1)
            call = Node(name, position, self.text[position : self.position + 1][:200], (only,))
        else:
            first = self.conditional(depth + 1)
            self.demand(",")
            call = Node(name, position, "", (first, self.conditional(depth + 1)))
        self.demand(")")
        return call

    def name(self, what: str) -> str:
        """A name as `-e` would take it: `@` stands for `/`, and a backslash escapes."""
        if self.kind != "name" or self.token in ("if", "else"):
            raise self.expected(what)
        return re.sub(r"\\(.)|@", lambda match: match.group(1) or "/", self.advance(), flags=re.S)


def split_metrics(text: str) -> list[tuple[str, str | None]]:
    """The items of a `-M` argument, each a name and, for `name=expression`, the expression."""
    items, start, depth = [], 0, 0
    for match in re.finditer(r"\\.|[(),]", text):
        depth += {"(": 1, ")": -1}.get(match.group(), 0)
        if match.group() == "," and depth <= 0:
            items.append(text[start : match.start()])
            start = match.end()
    items.append(text[start:])

    named: list[tuple[str, str | None]] = []
    for item in items:
        parts = re.fullmatch(r"\s*([\w.+%-]+)\s*(?:=(?!=)(.*))?", item, re.DOTALL)
        if parts is None:
            raise ExpressionError(
                "expected a metric, a group or name=expression",
                "'pmuctl list metric' shows the names",
                position=text.find(item) if item else len(text),
                text=text,
            )
        named.append((parts.group(1), parts.group(2)))
    return named
