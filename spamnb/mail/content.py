"""The flat result of reading a message."""

from typing import NamedTuple

from spamnb.limits import Limit


class Link(NamedTuple):
    """Where a link or an image goes, and what it says."""

    target: str
    text: str
    base: str


class Text(NamedTuple):
    """The text of one part, with any that is hidden."""

    media_type: bytes
    whole: str
    is_certain: bool  # whether every mail program shows the part
    links: tuple[Link, ...] = ()
    page: str = ""  # the HTML that it came from, for the close look


class Attachment(NamedTuple):
    """A part that is offered, not shown."""

    media_type: str
    name: str


class Content:
    """What the reader sees or may see, and what was done to keep them from seeing more."""

    def __init__(self) -> None:
        self.subject = ""
        self.texts: list[Text] = []
        self.attachments: list[Attachment] = []
        self.documents: list[tuple[bytes, bytes]] = []  # PDF and winmail.dat, each after its type
        # Dictionaries stand in for ordered sets, so that sums come out the same on every run.
        self.tricks: dict[str, None] = {}
        self.cut_short: dict[Limit, None] = {}
        self.has_image = False
        self.hidden_length = 0  # known only after the close look
        self.split_words = 0

    @property
    def links(self) -> list[Link]:
        """The links of all parts."""
        return [link for text in self.texts for link in text.links]

    def is_within(self, limit: Limit, amount: int) -> bool:
        """Tell whether an amount is within a limit, and note it if it is not."""
        if amount > limit.most:
            self.cut_short[limit] = None
        return amount <= limit.most

    def with_texts(self, texts: list[Text]) -> "Content":
        """Return a copy that has other texts."""
        other = Content()
        vars(other).update(vars(self), texts=texts, tricks=dict(self.tricks))
        return other
