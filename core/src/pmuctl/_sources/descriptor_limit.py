"""We need many descriptors. The commands that we run keep the limit that we were given."""

import contextlib
import resource

ORIGINAL_LIMIT, _HARD_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)


def raise_descriptor_limit() -> None:
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (_HARD_LIMIT, _HARD_LIMIT))
