"""Fitting text from mail to a terminal's columns."""

from wcwidth import wcswidth

from spamnb.text import printable

WIDTH = 79


def cell(text: str, width: int) -> str:
    """Cut or pad text to so many columns."""
    shown = printable(text[: 2 * width])
    while wcswidth(shown) > width:
        shown = shown[:-4] + "..."
    return shown + " " * (width - wcswidth(shown))
