"""Reading a message as a mail client presents it."""

from spamnb.mail import mime
from spamnb.mail.content import Attachment, Content
from spamnb.mail.decoding import decode_header
from spamnb.mail.headers import Message


def read(message: Message) -> Content:
    """Decode the subject and the parts that are shown, and list those that are attached."""
    content = Content()
    content.subject = decode_header(message.headers.first(b"subject"))
    root = mime.parse(message)
    leaves = list(root.leaves())
    shown = root.shown() or [part for part in leaves if part.is_text]
    content.text_types = [part.media_type for part in shown]
    html_reader = None
    for part in shown:
        if part.media_type == b"text/html":
            from spamnb.mail.html import HtmlReader  # plain mail need not pay for the import

            html_reader = html_reader or HtmlReader(content)
            html_reader.read(part.text())
        else:
            content.texts.append(part.text())
    content.attachments = [
        Attachment(part.media_type.decode(), part.filename())
        for part in leaves
        if part.is_attached or not part.is_text
    ]
    return content
