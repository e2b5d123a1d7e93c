"""Transfer encodings, charsets, encoded words and header parameters."""

import binascii
import codecs
import re
from contextlib import suppress

_NOT_BASE64 = bytes(c for c in range(256) if not (bytes([c]).isalnum() or c in b"+/="))
_BASE64_RUN = re.compile(rb"[^=]{2,}")
_ESC, _SHIFT_OUT = 0x1B, 0x0E
_SURELY_UTF_8 = 24  # bytes. A short name in a Chinese charset can be valid UTF-8 by chance.
_ENCODED_WORD = re.compile(rb"=\?([^?\s*]+)(?:\*[\w-]*)?\?([bq])\?([^?]*)\?=", re.IGNORECASE)
_PARAMETER = re.compile(rb'[;\s]([\w*-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"?|([^;\s]*))')
_ESCAPE = re.compile(rb"\\(.)")
_TELLING, _SAMPLE = re.compile(rb"[\x1b\x80-\xff]"), 2000


def decode_transfer(body: bytes, encoding: bytes) -> bytes:
    """Undo a Content-Transfer-Encoding, keeping whatever a damaged one still gives."""
    encoding = encoding.lower()
    if encoding.startswith(b"quoted-printable"):
        return binascii.a2b_qp(body)
    if encoding.startswith(b"base64"):
        return _decode_base64(body)
    return body


def _decode_base64(encoded: bytes) -> bytes:
    decoded = bytearray()
    for match in _BASE64_RUN.finditer(encoded.translate(None, _NOT_BASE64)):
        run = match[0]
        decoded += binascii.a2b_base64((run[:-1] if len(run) % 4 == 1 else run) + b"==")
    return bytes(decoded)


def decode_text(data: bytes, charset: bytes = b"") -> str:
    """Read bytes as UTF-8 if they plainly are, else by their label, else by a detector."""
    label = charset.decode("latin-1").strip().lower()
    is_shifted = 0 in data or _ESC in data or _SHIFT_OUT in data  # UTF-16 or ISO 2022
    if not is_shifted and not (label == "hz-gb-2312" and b"~{" in data):
        if data.isascii():
            return data.decode()
        if len(data) >= _SURELY_UTF_8 or not label.startswith(("gb", "big5", "euc", "ks", "x-gb")):
            with suppress(UnicodeDecodeError):
                return data.decode().removeprefix("\ufeff")
    import webencodings

    if label in ("hz-gb-2312", "iso-2022-kr"):  # browsers blank these, and mail clients do not
        return data.decode(label, "replace")
    encoding = webencodings.lookup(label) if "ascii" not in label else None
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        encoding = webencodings.Encoding(name := _guess(data), codecs.lookup(name))
    text: str = webencodings.decode(data, encoding)[0]
    return text


def _guess(data: bytes) -> str:
    """Return the charset that Firefox would choose, by a sample that starts where ASCII ends."""
    from chardetng_py import EncodingDetector

    start = found.start() if (found := _TELLING.search(data)) else 0
    detector = EncodingDetector()
    detector.feed(data[max(start - 20, 0) : start + _SAMPLE], last=False)
    return str(detector.guess(tld=None, allow_utf8=True))


def decode_header(value: bytes) -> str:
    """Read a header value, with its RFC 2047 encoded words."""
    if b"=?" not in value:
        return decode_text(value)
    # Neighbouring words are joined before decoding: senders split them in mid-character.
    runs: list[tuple[bytes, bytearray]] = []
    position = 0
    for word in _ENCODED_WORD.finditer(value):
        between = value[position : word.start()]
        if between.strip():
            runs.append((b"", bytearray(between)))
        charset = word[1].lower()
        if not runs or runs[-1][0] != charset or b"2022" in charset:
            runs.append((charset, bytearray()))
        is_base64 = word[2] in b"bB"
        runs[-1][1].extend(
            _decode_base64(word[3]) if is_base64 else binascii.a2b_qp(word[3], header=True)
        )
        position = word.end()
    encoded = "".join(decode_text(bytes(data), charset) for charset, data in runs)
    return encoded + decode_text(value[position:])


def parameters(value: bytes) -> dict[bytes, bytes]:
    """Return the parameters of a Content-Type or Content-Disposition, RFC 2231 ones joined."""
    found: dict[bytes, bytes] = {}
    pieces: dict[bytes, list[tuple[bytes, bytes]]] = {}
    for name, quoted, bare in _PARAMETER.findall(value):
        stem, star, suffix = name.lower().partition(b"*")
        text = _ESCAPE.sub(rb"\1", quoted) if quoted else bare
        if star:
            pieces.setdefault(stem, []).append((suffix, text))
        else:
            found.setdefault(stem, text)
    return found | {name: _join_pieces(parts) for name, parts in pieces.items()}


def _join_pieces(pieces: list[tuple[bytes, bytes]]) -> bytes:
    from urllib.parse import unquote_to_bytes

    charset, joined = b"", bytearray()
    for suffix, text in sorted(pieces, key=lambda piece: piece[0].rstrip(b"*").zfill(9)):
        if suffix.isdigit():
            joined += text
            continue
        if not joined and text.count(b"'") >= 2:
            charset, _language, text = text.split(b"'", 2)
        joined += unquote_to_bytes(text)
    return decode_text(bytes(joined), charset).encode()
