"""A kit for testing plugins, and programs that use pmuctl.

For pytest fixtures, add `pytest_plugins = ["pmuctl.testing.fixtures"]` to your conftest.py.
"""

from pmuctl._kit.breach import Breach
from pmuctl.testing._conformance import assert_conforms, check_plugin
from pmuctl.testing._fake import FakePmu
from pmuctl.testing._tree import SteppedClock, Tree

__all__ = ["Breach", "FakePmu", "SteppedClock", "Tree", "assert_conforms", "check_plugin"]
