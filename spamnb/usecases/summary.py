"""What a training run did."""

from collections import Counter
from dataclasses import dataclass, field

from spamnb.mailboxes.roles import Assigned
from spamnb.usecases.classifier import Result


@dataclass
class Summary:
    """Every message found counts under exactly one of new, relabelled, known, waiting, skipped."""

    folders: list[Assigned] = field(default_factory=list)
    found: Counter[str] = field(default_factory=Counter)  # messages, by folder path
    new: int = 0
    relabelled: int = 0
    known: int = 0
    waiting: int = 0  # unread, and lying where our own header sent it
    skipped: Counter[str] = field(default_factory=Counter)  # by cause
    problems: list[tuple[str, str]] = field(default_factory=list)  # source and cause
    conflicts: list[str] = field(default_factory=list)  # sources found under two labels
    corrections_kept: int = 0
    retired: int = 0
    class_sizes: dict[str, int] = field(default_factory=dict)
    # For a single message: its result before and after, where there was a model to give one.
    before: Result | None = None
    after: Result | None = None
