from collections.abc import Callable

#: Whether the counters of this architecture can be read from user space.
HAS_REGISTERS: int

class Reader:
    """Reads a descriptor whose read format is the count and both times. It never closes it."""

    def __init__(self, descriptor: int, pinned: bool, fail: Callable[[int], Exception], /) -> None:
        """`fail` makes the exception for a `Failure` or an errno."""

    @property
    def route(self) -> int:
        """The `Route` of the latest read."""

    def read(self) -> int: ...
    def read_with_times(self) -> tuple[int, int, int]: ...
    def map(self) -> bool:
        """Lets the calling thread, which must be the measured one, read from the register.

        Returns whether that is safe also if the thread moves to another kind of core.
        """

    def unmap(self) -> None: ...
    def close(self) -> None: ...
