"""pytest fixtures. Opt in with `pytest_plugins = ["pmuctl.testing.fixtures"]`, or with `-p`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

import pytest

from pmuctl._library.region import measure
from pmuctl._library.result import Result
from pmuctl.testing._tree import Tree


@contextmanager
def _strictly(*events: str, **options: Any) -> Iterator[Result]:
    __tracebackhide__ = True
    with closing(measure(*events, **options)) as region:
        # Only what this machine or user cannot count skips; what fails on the way is a failure.
        for name, why in region._lacks():
            pytest.skip(f"{name}: {why}")
        with region as result:
            yield result
    if not result:
        pytest.skip("nothing that was asked for can be counted here")
    for count in result.all():
        if count.value is None or count.partial:
            pytest.fail(f"{count.name}: {count.reason}")


@pytest.fixture
def pmuctl_measure() -> Callable[..., AbstractContextManager[Result]]:
    """As `pmuctl.measure`, but every value is a number, or the test does not pass.

    It skips if a counter is missing here or would count only user space unasked, and fails if one
    gives no number, or a partial one.
    """
    return _strictly


@pytest.fixture
def pmuctl_tree(tmp_path: Path) -> Tree:
    """An empty made-up machine."""
    return Tree(tmp_path / "machine")
