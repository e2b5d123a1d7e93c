"""Reading a message as a mail client presents it."""

import re

from spamnb import limits
from spamnb.mail import mime
from spamnb.mail.content import Attachment, Content, Link, Text
from spamnb.mail.decoding import decode_header
from spamnb.mail.headers import Message
from spamnb.mail.mime import Part

_HTML, _CALENDAR = b"text/html", b"text/calendar"
# What an attachment opens as, by its type or else by its name.
_OPENED_AS = dict.fromkeys("text/html application/xhtml+xml image/svg+xml".split(), _HTML)
_OPENED_AS |= dict.fromkeys("htm html shtml xhtml svg".split(), _HTML)
_OPENED_AS |= dict.fromkeys("text/calendar application/ics ics".split(), _CALENDAR)
_DOCUMENTS = {b"%PDF-": b"application/pdf", b"\x78\x9f\x3e\x22": b"application/ms-tnef"}
_EVENT_TEXT = re.compile(
    r'^(?:SUMMARY|DESCRIPTION|LOCATION|URL|COMMENT|ATTACH)(?:;(?:[^:"\n]|"[^"\n]*+")*+)?:(.*)',
    re.IGNORECASE | re.MULTILINE,
)


def read(message: Message) -> Content:
    """Decode the subject and the parts that are shown or can be opened, and list attachments."""
    return with_documents(skim(message))


def skim(message: Message) -> Content:
    """Do the same, but leave PDF files and winmail.dat unopened, since they cost the most."""
    content = Content()
    content.subject = decode_header(message.headers.first(b"subject"))
    content.is_within(limits.HEADER_SIZE, message.body_start)
    root = mime.parse(message, content)
    leaves = list(root.leaves())
    reader = _Reader(content, leaves)
    if not reader.show(root, is_certain=True):
        for part in leaves:  # with nothing else to see, the reader opens these
            if part.is_attached and part.is_text and not _opened_as(part):
                reader.open(part, part.media_type, is_certain=False)
    _find_documents(leaves, content)
    content.attachments = [
        Attachment(part.media_type.decode(), part.filename())
        for part in leaves
        if part.is_attached or not part.is_text
    ]
    return content


def _find_documents(leaves: list[Part], content: Content) -> None:
    """List the PDF files and winmail.dat, which are known by how they start."""
    room = limits.DOCUMENT_SIZE.most
    for part in (part for part in leaves if not part.is_text and not _opened_as(part)):
        start = part.opening()
        kind = next((kind for magic, kind in _DOCUMENTS.items() if magic in start), None)
        if kind and part.end - part.start > room:
            content.cut_short[limits.DOCUMENT_SIZE] = None
        elif kind:
            content.documents.append((kind, part.body()))
            room -= part.end - part.start


def with_documents(skimmed: Content) -> Content:
    """Return the content with the text and links of its documents added."""
    if not (documents := skimmed.documents):
        return skimmed
    from spamnb.mail import html
    from spamnb.mail.documents import read

    content = skimmed.with_texts(skimmed.texts[:])
    found, is_whole = read(documents)
    if not is_whole:
        content.cut_short[limits.DOCUMENT_TIME] = None
    text = "\n".join(text for kind, text in found if kind == "text")
    links = tuple(Link(target, "", "") for kind, target in found if kind == "link")
    content.texts += [Text(documents[0][0], text, False, links)] * bool(text or links)
    pages = (page for kind, page in found if kind == "html")
    content.texts += [html.read(page, content, is_certain=False) for page in pages]
    return content


def surely_shown(content: Content) -> Content | None:
    """Take the close look. Return None if its budget does not suffice."""
    texts = [text for text in content.texts if text.is_certain]
    if size := sum(len(text.page) for text in texts):
        from spamnb.mail import budget, rendering  # plain mail need not pay for the imports

        try:
            allowed = budget.Budget(size)
            texts = [rendering.shown(text, allowed) if text.page else text for text in texts]
        except budget.OverBudgetError:
            content.cut_short[limits.CLOSE_LOOK] = None
            return None
    shown = content.with_texts(texts)
    shown.hidden_length = _length(content.texts) - _length(texts)
    return shown


def _length(texts: list[Text]) -> int:
    return sum(len("".join(text.whole.split())) for text in texts if text.is_certain)


def heading(message: Message) -> tuple[str, str]:
    """Return the sender and subject by which a person knows a message."""
    sender, subject = (
        decode_header(message.headers.first(name)[:1000]) for name in (b"from", b"subject")
    )
    return sender[:100], subject[:150]


class _Reader:
    def __init__(self, content: Content, leaves: list[Part]) -> None:
        self._content = content
        sizes = [part.end - part.start for part in leaves if part.is_text or _opened_as(part)]
        content.is_within(limits.ENCODED_SIZE, sum(sizes))
        self._room = limits.most_for_each(sizes, limits.ENCODED_SIZE)

    def show(self, part: Part, *, is_certain: bool) -> bool:
        """Read what a client shows of a part, and what it offers. Return whether any is shown."""
        is_certain &= not part.is_loose
        if not part.children:
            if part.is_text and not part.is_attached and part.media_type != _CALENDAR:
                return self.open(part, part.media_type, is_certain=is_certain)
            if kind := _opened_as(part):
                self.open(part, kind, is_certain=False)
            return False
        if part.is_message:
            subject = decode_header(part.children[0].headers.first(b"subject"))
            self._content.texts.append(Text(b"text/plain", subject, is_certain=False))
            return self.show(part.children[0], is_certain=False)
        if part.media_type == b"multipart/alternative":
            return self._choose(part.children, is_certain=is_certain)
        children = part.children
        if part.media_type == b"multipart/related":  # all but one serve that one
            start = part.parameters.get(b"start")
            named = (child for child in children if child.headers.first(b"content-id") == start)
            root = next(named, children[0])
            is_shown = self.show(root, is_certain=is_certain)
            others = [c for c in children if c is not root and (c.is_attached or not is_shown)]
            return sum(self.show(child, is_certain=False) for child in others) > 0 or is_shown
        return sum(self.show(child, is_certain=is_certain) for child in children) > 0

    def _choose(self, alternatives: list[Part], *, is_certain: bool) -> bool:
        """Read the last that a client can show. Some prefer HTML, wherever it stands."""
        is_shown = has_html = False
        for part in reversed(alternatives):
            kinds = {leaf.media_type for leaf in part.leaves()}
            is_usual = not kinds.isdisjoint((_HTML, b"text/plain"))
            if not is_shown or not is_usual or (_HTML in kinds and not has_html):
                is_found = self.show(part, is_certain=is_certain and is_usual)
                is_shown |= is_found and is_usual
                has_html |= is_found and _HTML in kinds
            is_certain &= not is_usual
        return is_shown

    def open(self, part: Part, kind: bytes, *, is_certain: bool) -> bool:
        """Read one part as a kind of text. Return whether it has anything to show."""
        text = part.text(self._room)
        if kind == _CALENDAR:
            lines = _EVENT_TEXT.findall(text.replace("\n ", "").replace("\n\t", ""))
            text = "\n".join(lines).replace("\\n", "\n").replace("\\N", "\n").replace("\\", "")
        found = Text(kind, text, is_certain)
        if kind == _HTML:
            from spamnb.mail import html  # plain mail need not pay for the import

            found = html.read(text, self._content, is_certain=is_certain)
        self._content.texts.append(found)
        return bool(found.links or (found.whole and not found.whole.isspace()))


def _opened_as(part: Part) -> bytes | None:
    by_type = _OPENED_AS.get(part.media_type.decode())
    return by_type or _OPENED_AS.get(part.filename().lower().rpartition(".")[2])
