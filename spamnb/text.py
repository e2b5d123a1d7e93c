"""Hostile text made safe to show."""


def printable(text: str) -> str:
    """Escape whatever could steer a terminal: control, format and separator characters."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def spreadsheet_cell(text: str) -> str:
    """Return text that a spreadsheet shows as it is, and never evaluates."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@", '"')) else text
