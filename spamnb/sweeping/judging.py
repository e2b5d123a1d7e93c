"""Giving verdicts on the messages that a sweep has found."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from spamnb.errors import MailError
from spamnb.judging.classifier import WORTH_PRELOADING, Classifier, Result
from spamnb.judging.senders import Effect, Standing
from spamnb.labels import Role, Verdict
from spamnb.mail import identity, reader
from spamnb.mail.headers import checked_mail
from spamnb.mailboxes.mailbox import Entry, Flags, Mail, Mailbox
from spamnb.mailboxes.reading import read_each
from spamnb.training.digest import Digest, Digester


class Judged(NamedTuple):
    """A message with its result. Its text comes from mail."""

    result: Result
    digest: Digest
    flags: Flags
    belongs_in: Role
    sender: str
    subject: str
    notmuch_query: str


class Passed(NamedTuple):
    """A message that was read and gets no verdict, now or later."""

    problem: str = ""


def judged(
    inbox: Mailbox,
    entries: Iterable[Entry],
    left_alone: Flags,
    classifier: Classifier,
    jobs: int | None,
) -> Iterator[tuple[Entry, Judged | Passed | MailError]]:
    """Yield each message with its verdict, or with why it could not be read this time."""
    digester, entries = Digester(classifier.secret), iter(entries)
    if len(first := list(islice(entries, WORTH_PRELOADING))) == WORTH_PRELOADING:
        classifier.preload()

    def judge(_number: int, mail: Mail) -> Judged | Passed:
        if mail.flags & left_alone:
            return Passed()
        try:
            message = checked_mail(mail.data)
        except MailError as error:
            return Passed(str(error))
        result, standing = classifier.judge(message)
        return Judged(
            result,
            digester.identified(message),
            mail.flags,
            _role_for(result.verdict, standing, classifier),
            *reader.heading(message),
            identity.notmuch_query(message, mail.data),
        )

    listed = ((0, entry) for entry in chain(first, entries))
    for _number, entry, outcome in read_each(judge, [inbox], listed, jobs):
        yield entry._replace(data=None), outcome


def _role_for(verdict: Verdict, standing: Standing | None, classifier: Classifier) -> Role:
    """Return the role of the folder that a message belongs in.

    Unsure mail stays in the Inbox if its sender is protected, or if the model has learned so
    little that it calls all mail unsure.
    """
    is_protected = standing is not None and standing.effect == Effect.PROTECTS
    if verdict == Verdict.UNSURE and (is_protected or not classifier.may_clear):
        return Role.HAM
    return Role(verdict)
