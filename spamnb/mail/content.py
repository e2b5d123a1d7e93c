"""The flat result of reading a message."""

from typing import NamedTuple

from spamnb.limits import Limit


class Text(NamedTuple):
    """The text of one part."""

    media_type: bytes
    whole: str
    certain: str | None  # what is surely shown, or None if the part itself may not be


class Link(NamedTuple):
    """Where a link or an image goes, and what it says."""

    target: str
    text: str
    base: str
    is_certain: bool


class Attachment(NamedTuple):
    """A part that is offered, not shown."""

    media_type: str
    name: str


class Content:
    """What the reader sees or may see, and what was done to keep them from seeing more."""

    def __init__(self) -> None:
        self.subject = ""
        self.texts: list[Text] = []
        self.links: list[Link] = []
        self.attachments: list[Attachment] = []
        # Dictionaries stand in for ordered sets, so that sums come out the same on every run.
        self.tricks: dict[str, None] = {}
        self.cut_short: dict[Limit, None] = {}
        self.has_image = False
        self.hidden_length = 0
        self.split_words = 0

    def add(self, media_type: bytes, text: str, *, is_certain: bool) -> None:
        """Add a part that is shown as a whole, or not at all."""
        self.texts.append(Text(media_type, text, text if is_certain else None))

    def is_within(self, limit: Limit, amount: int) -> bool:
        """Tell whether an amount is within a limit, and note it if it is not."""
        if amount > limit.most:
            self.cut_short[limit] = None
        return amount <= limit.most

    def certain(self) -> "Content | None":
        """Return only what is surely shown, or None if that is everything."""
        certain = Content()
        vars(certain).update(vars(self))
        certain.links = [link for link in self.links if link.is_certain]
        certain.texts = [
            text._replace(whole=text.certain) for text in self.texts if text.certain is not None
        ]
        return None if (certain.texts, certain.links) == (self.texts, self.links) else certain
