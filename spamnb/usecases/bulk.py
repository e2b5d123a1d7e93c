"""Reading the messages that paths name, one or many."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spamnb.errors import MailError, SpamnbError
from spamnb.mail.headers import Message
from spamnb.mailboxes.entries import Entry, entries, load
from spamnb.mailboxes.folders import Folder, Kind, discover
from spamnb.usecases.classifier import Classifier, Result
from spamnb.usecases.parallel import batches, ordered_map

_WORTH_PRELOADING = 100


class Outcome(NamedTuple):
    """A message's result, or the problem that kept it from having one."""

    source: str
    result: Result | None
    problem: str = ""


def is_one_message(folders: Sequence[Folder]) -> bool:
    """Tell whether the user named a single message."""
    return len(folders) == 1 and folders[0].kind is Kind.MESSAGE


def data_of(entry: Entry) -> bytes:
    """Return a message's bytes."""
    entry = load(entry)
    if entry.data is None:
        raise MailError(entry.problem)
    return entry.data


def mail_of(entry: Entry) -> Message:
    """Parse a message, refusing a file that is something else."""
    message = Message(data_of(entry))
    if not message.headers.look_like_mail():
        raise MailError("not mail")
    return message


def read_one(path: str) -> bytes:
    """Return the one message that `path` names."""
    folders = discover(path)
    found = (entry for folder in folders for entry in entries(folder))
    entry = next(found, None)
    if entry is None or next(found, None):
        raise SpamnbError(f"{path} does not hold exactly one message; name one message file")
    entry = load(entry)
    if entry.data is None:
        raise MailError(f"{path}: {entry.problem}")
    return entry.data


def find_all(paths: Sequence[str]) -> list[Folder]:
    """Return the folders of every path. A wrong path among several spoils only itself."""
    folders = []
    for path in paths:
        try:
            folders += discover(path)
        except SpamnbError:
            if len(paths) == 1:
                raise
            folders.append(Folder(path, path, (), Kind.FILES, [], "no such file or folder"))
    return folders


def classify_all(
    classifier: Classifier, folders: list[Folder], jobs: int | None
) -> Iterator[Outcome]:
    """Yield the outcome of each message, in the order of the folders."""

    def classify(entry: Entry) -> Outcome:
        try:
            return Outcome(entry.source, classifier.classify(data_of(entry)))
        except MailError as error:
            return Outcome(entry.source, None, str(error))

    has_mbox = any(folder.kind is Kind.MBOX for folder in folders)
    if has_mbox or sum(len(folder.files) for folder in folders) > _WORTH_PRELOADING:
        classifier.preload()
    tasks = batches(entry for folder in folders for entry in entries(folder))
    for outcomes in ordered_map(lambda batch: list(map(classify, batch)), tasks, jobs):
        yield from outcomes
