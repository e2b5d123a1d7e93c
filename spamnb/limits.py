"""Limits on one message, all set above real mail. Below them, work is linear in its size."""

from typing import NamedTuple

from spamnb.errors import MailError


class Limit(NamedTuple):
    """The most that a message may have of something."""

    most: int
    unit: str

    def check(self, amount: int) -> None:
        """Refuse a message that has more."""
        if amount > self.most:
            raise MailError(f"message is over the limit of {self.most:,} {self.unit}")


MESSAGE_SIZE = Limit(64 << 20, "bytes (64 MiB)")
HEADER_SIZE = Limit(1 << 20, "bytes of headers")
MIME_DEPTH = Limit(40, "levels of MIME nesting")
MIME_PARTS = Limit(2_000, "MIME parts")
HTML_TAGS = Limit(100_000, "HTML tags")
HTML_DEPTH = Limit(2_000, "levels of HTML nesting")
HTML_ATTRIBUTES = Limit(2_000, "attributes on one HTML tag")
HTML_REOPENED = Limit(50_000_000, "bytes of unclosed HTML formatting, counted at each later tag")
STYLE_SIZE = Limit(1 << 20, "characters of distinct CSS")
LINKS = Limit(1_000_000, "distinct links")
TEXT_SIZE = Limit(4_000_000, "characters of text")
