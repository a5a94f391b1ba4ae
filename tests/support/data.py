"""Where test inputs are."""

import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
CASES = REPOSITORY / "tests/cases"
# Other projects' test data, which is not ours to ship.
PUBLIC = Path(os.environ.get("PMUCTL_PUBLIC_CASES", REPOSITORY.parent / "shared/cases/public"))

needs_public_cases = pytest.mark.skipif(
    not PUBLIC.is_dir(), reason="no third-party test data; set PMUCTL_PUBLIC_CASES to its folder"
)


def write_tree(root, files):
    """Writes {relative path: text or bytes} under root, in place, so open descriptors see it."""
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(root)
