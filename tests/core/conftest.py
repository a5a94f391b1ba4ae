import pytest

from support.boxes import Boxes


@pytest.fixture
def boxes(tmp_path):
    return Boxes(tmp_path / "machine")
