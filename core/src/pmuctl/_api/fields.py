"""Helpers for the fields of the value types."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def names(given: Iterable[str]) -> tuple[str, ...]:
    """Converts to a tuple; a lone string is one name, not its letters."""
    return (given,) if isinstance(given, str) else tuple(given)


def positional(*wanted: str) -> Callable[[type, list[Any]], list[Any]]:
    """Before 25.4, attrs lets a class's `kw_only` overrule its fields'. This undoes that."""
    return lambda _, fields: [
        field.evolve(kw_only=False) if field.name in wanted else field for field in fields
    ]
