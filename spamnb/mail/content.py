"""The flat result of reading a message."""

from typing import NamedTuple


class Link(NamedTuple):
    """Where a link goes, and what it says."""

    target: str
    text: str


class Attachment(NamedTuple):
    """A part that is offered, not read."""

    media_type: str
    name: str


class Content:
    """What the reader sees, and what was done to keep them from seeing more."""

    def __init__(self) -> None:
        self.subject = ""
        self.texts: list[str] = []
        self.text_types: list[bytes] = []  # the media type of each text
        self.links: list[Link] = []
        self.images: list[str] = []
        self.attachments: list[Attachment] = []
        # An ordered set, so that sums come out the same on every run.
        self.tricks: dict[str, None] = {}
        self.hidden_length = 0
        self.split_words = 0
