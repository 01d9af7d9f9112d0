"""What one call of `read_messages` was asked to do, and what it met on the way."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from .errors import printable

DATE_ORDERS = ("dmy", "mdy", "ymd")
_WARNINGS_SHOWN = 5


@dataclass
class Reading:
    """The caller's options, and the tallies behind the summary."""

    columns: Mapping[str, str] = field(default_factory=dict)
    date_order: str | None = None
    encoding: str | None = None
    formats: dict[str, None] = field(default_factory=dict)
    totals: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    warnings: dict[str, None] = field(default_factory=dict)
    # By the user list's location, so that thousands of day files share one reading of it.
    user_names: dict[str, dict[str, str]] = field(default_factory=dict)

    def count(self, what: str, times: int = 1) -> None:
        """Tally something that was skipped or mended."""
        if times:
            self.notes[what] += times

    def warn(self, text: str) -> None:
        """Add a sentence to the summary, once."""
        self.warnings[text] = None

    def summary(self) -> str:
        """What was read, skipped and linked, safe to print on a terminal."""
        totals = self.totals
        lines = [
            f"Read {_counted(totals['messages'], 'message')} ({totals['system']:,} system) in "
            f"{_counted(totals['conversations'], 'conversation')} as {', '.join(self.formats)}: "
            f"{_counted(totals['links'], 'reply link')}, {_counted(totals['starts'], 'thread start')}.",
            *(f"  {what}: {times:,}" for what, times in self.notes.items()),
            *(f"  {warning}" for warning in list(self.warnings)[:_WARNINGS_SHOWN]),
        ]
        if len(self.warnings) > _WARNINGS_SHOWN:
            lines.append(f"  ... and {_counted(len(self.warnings) - _WARNINGS_SHOWN, 'more warning')}")
        return "\n".join(map(printable, lines))


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
