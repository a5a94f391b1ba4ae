"""The exceptions that pmuctl raises, and that plugins raise to it."""

from __future__ import annotations

from pmuctl._api.secrets import concealed


class PmuctlError(Exception):
    """Base of every pmuctl exception: a cause and, where one exists, its remedy."""

    def __init__(self, reason: str, remedy: str | None = None) -> None:
        self.reason = concealed(reason)
        self.remedy = remedy and concealed(remedy)
        super().__init__(self.reason)

    def __str__(self) -> str:
        return f"{self.reason}; {self.remedy}" if self.remedy else self.reason


class UsageError(PmuctlError):
    """An option or a setting is wrong, or conflicts with another.

    `check_alias` and `list_events` of a PMU that cannot block may raise it for a setting that they
    read late, such as a file. It ends the command.
    """


class OutputError(PmuctlError):
    """A result could not be written."""


class PositionedError(PmuctlError):
    """A mistake at `position` (counted from 0) in `text`, the string that the user typed."""

    def __init__(
        self, reason: str, remedy: str | None = None, *, position: int | None = None, text: str = ""
    ) -> None:
        super().__init__(reason, remedy)
        self.position = position
        self.text = text

    def excerpt(self, margin: int = 40) -> tuple[str, int]:
        """The text around the mistake, and the mistake's position in that."""
        position = self.position or 0
        start, end = max(position - margin, 0), position + margin
        before = "..." if start else ""
        after = "..." if end < len(self.text) else ""
        return before + self.text[start:end] + after, position - start + len(before)

    def __str__(self) -> str:
        if not self.text:
            return super().__str__()
        place = f"{self.reason} (column {(self.position or 0) + 1} of '{self.excerpt()[0]}')"
        return f"{place}; {self.remedy}" if self.remedy else place


class EventError(PositionedError):
    """An event string is malformed, names nothing, or asks for what its PMU cannot do.

    A plugin leaves `text` to the core. In `check_alias`, `position` counts from the start of the
    name; in `config_terms`, pass the `position` of the term at fault.
    """


class UnknownEventError(EventError):
    """It names nothing. `similar` says whether the remedy suggests names."""

    similar = False


class ExpressionError(PositionedError):
    """A metric or assertion is malformed, or names nothing."""


class UnknownMetricError(ExpressionError):
    """No metric or group has this `name`."""

    def __init__(self, name: str, remedy: str | None = None) -> None:
        super().__init__(f"unknown metric or group '{name}'", remedy)
        self.name = name


class TargetError(PmuctlError):
    """A process, thread, CPU, cgroup or device to measure does not exist."""


class CommandError(PmuctlError):
    """The command to measure could not be run. `status` is 126 or 127, as in a shell."""

    def __init__(self, reason: str, remedy: str | None = None, *, status: int = 126) -> None:
        super().__init__(reason, remedy)
        self.status = status


class PluginError(PmuctlError):
    """A plugin is not installed, could not be loaded, or broke the hooks' contract."""


class BadReadingError(PluginError):
    """A plugin's `read` returned what the contract does not allow."""


class NotCountedError(PmuctlError):
    """A number was demanded of an event that has none."""


class UnknownRowError(PmuctlError, KeyError):
    """A name means none of a result's rows, or several."""


class DeviceLost(PmuctlError):
    """Raised by `open` or `read` when the handle is of no further use.

    The core closes the batch. At each later tick it looks for the PMU again, by identity, and
    opens it anew. An `OSError` with ENODEV, ENXIO or ENOENT has the same effect.
    """
