"""Classifying the messages that paths name."""

import os
from collections.abc import Iterator, Sequence

from spamnb.errors import MailError, SpamnbError
from spamnb.judging.classifier import WORTH_PRELOADING, Classifier, Result
from spamnb.mailboxes import files, reading
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.mailbox import Mailbox


def find_all(paths: Sequence[str], finder: Finder) -> list[Mailbox]:
    """Return the mailboxes of every path. A wrong path among several spoils only itself."""
    mailboxes = []
    for path in paths:
        try:
            mailboxes += finder.mailboxes(path)
        except SpamnbError as error:
            if len(paths) == 1:
                raise
            mailboxes.append(
                files.unreadable(
                    path, (), str(error) if os.path.exists(path) else "no such file or folder"
                )
            )
    return mailboxes


def classify_all(
    classifier: Classifier, mailboxes: list[Mailbox], jobs: int | None
) -> Iterator[tuple[str, Result | MailError]]:
    """Yield the source and the result of each message, in the order of the mailboxes."""
    total = reading.total_size(mailboxes)
    if total is None or total >= WORTH_PRELOADING:
        classifier.preload()
    for _number, entry, result in reading.read_each(
        lambda _number, mail: classifier.classify(mail.data),
        mailboxes,
        reading.everything(mailboxes),
        jobs,
    ):
        yield entry.source, result
