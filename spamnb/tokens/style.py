"""How a text is written rather than what it says: case, digits, punctuation and lines."""

import re
from collections.abc import Iterable

from spamnb.memo import Memo

_SHAPES = bytes.maketrans(
    bytes(range(48, 58)) + bytes(range(65, 91)) + bytes(range(97, 123)) + bytes(range(128, 256)),
    b"9" * 10 + b"A" * 26 + b"a" * 26 + b"u" * 128,
)
_SAMPLE_WORDS = 300  # a style shows early
_REPEAT = re.compile(rb"(.)(?=\1)")


def shape(text: bytes) -> bytes:
    """Write 9 for a digit, A for a capital, a for a small letter and u for what is not ASCII."""
    return text.translate(_SHAPES)


def squeeze(text: bytes) -> bytes:
    """Write each run of one character once."""
    return _REPEAT.sub(b"", text)


_OUTLINES: Memo[bytes, bytes] = Memo(lambda word: squeeze(word[:30])[:8])


def word_shapes(shaped: bytes) -> Iterable[bytes]:
    """Return the outline of each word with its punctuation, such as "Aa," or "$9.9!"."""
    sample = shaped.split(maxsplit=_SAMPLE_WORDS)[:_SAMPLE_WORDS]
    return map(_OUTLINES.__getitem__, dict.fromkeys(sample))


def layout(shaped: bytes) -> list[bytes]:
    """Return how the lines of a text start and end, how many they are, and how wide."""
    lines = list(map(bytes.rstrip, shaped.strip().split(b"\n")))
    width = min(max(map(len, lines)), 200) // 8 * 8
    found = [b"under %d lines" % (1 << len(lines).bit_length()), b"%d wide" % width]
    found += [b"line starts '%b'" % start for start in {line[:2]: None for line in lines}]
    found += [b"line ends '%b'" % end for end in {line[-2:]: None for line in lines}]
    return found
