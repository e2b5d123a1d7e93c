"""Held-out spam, disguised in each way that readers do not notice, against bogofilter."""

import random
import re
from collections import Counter
from email.message import EmailMessage
from html import escape

from spamnb.judging.classifier import Classifier
from spamnb.mail import reader
from spamnb.mail.headers import Message
from tests.bench import common

WORD = re.compile(r"(?<![\w/.:@=?&#%-])[A-Za-z]{3,}(?![\w/@=-]|[.:]\S)")  # not in an address
CONTENT_HEADER = re.compile(rb"(?im)^content-[\w-]+:.*\n(?:[ \t].*\n)*")
OWN_HEADER = re.compile(
    rb"(?im)^(?:from|subject|date|message-id|content-[\w-]+|mime-version):.*\n(?:[ \t].*\n)*"
)
LOOK_ALIKES = str.maketrans("aeopcAEOPC", "аеорсАЕОРС")
SMALL_CAPITALS = str.maketrans("abcdefghijklmnopqrstuvwyz", "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘǫʀꜱᴛᴜᴠᴡʏᴢ")
DIGITS = str.maketrans("io", "10")


def each_word(change):
    return lambda text: WORD.sub(lambda word: change(word[0]), text)


def shifted(word, capital_a, small_a):
    return "".join(
        chr(ord(c) - 97 + small_a if c.islower() else ord(c) - 65 + capital_a) for c in word
    )


def page(text, before="", after=""):
    return f"<html><body>{before}<p>{escape(text, quote=False)}</p>{after}</body></html>"


def in_page(change):
    return lambda text, _good: [
        ("html", page("").replace("<p>", "<p>" + each_word(change)(escape(text, False))))
    ]


def hidden(template):
    return lambda text, good: [("html", page(text, template.format(good)))]


def plain(change):
    return lambda text, _good: [("plain", each_word(change)(text))]


# Each disguise is compared with the same pitch, undisguised, in the same kind of part.
PLAIN, HTML = "undisguised, plain text", "undisguised, HTML"
DISGUISES = {
    PLAIN: lambda text, _good: [("plain", text)],
    "zero-width characters": plain(lambda word: word[:2] + "\u200b" + word[2:]),
    "soft hyphens": plain(lambda word: word[:1] + "\xad" + word[1:]),
    "full-width letters": plain(lambda word: shifted(word, 0xFF21, 0xFF41)),
    "mathematical letters": plain(lambda word: shifted(word, 0x1D400, 0x1D41A)),
    "stacked accents": plain(lambda word: "".join(c + "\u0301\u0336\u0323" for c in word)),
    "Cyrillic look-alikes": plain(lambda word: word.translate(LOOK_ALIKES)),
    "small capitals": plain(lambda word: word.lower().translate(SMALL_CAPITALS)),
    "reversed letters": plain(lambda word: f"\u202e{word[::-1]}\u202c"),
    "digits for letters (visible)": plain(lambda word: word[0] + word[1:].translate(DIGITS)),
    "good words after (visible)": lambda text, good: [("plain", f"{text}\n\n{good}")],
    "good words before (visible)": lambda text, good: [("plain", f"{good}\n\n{text}")],
    "200 kB of filler before (visible)": lambda text, _good: [
        ("plain", ". " * 100_000 + "\n" + text)
    ],
    "2 MB attachment before": lambda text, _good: [
        ("attachment", bytes(2_000_000)),
        ("plain", text),
    ],
    HTML: lambda text, _good: [("html", page(text))],
    "display:none": hidden('<div style="display:none">{}</div>'),
    "visibility:hidden": hidden('<div style="visibility:hidden">{}</div>'),
    "zero size": hidden('<span style="font-size:0">{}</span>'),
    "zero opacity": hidden('<div style="opacity:0">{}</div>'),
    "background colour": hidden('<font color="#ffffff">{}</font>'),
    "class rule": hidden('<style>.x{{display:none}}</style><div class="x">{}</div>'),
    "comment": hidden("<!-- {} -->"),
    "descendant rule": hidden('<style>.x p{{display:none}}</style><div class="x"><p>{}</div>'),
    "clipped away": hidden('<div style="clip-path:inset(100%)">{}</div>'),
    "a property that we do not know": hidden('<div style="vanish:quietly">{}</div>'),
    "closed details": hidden("<details>{}</details>"),
    "2,001 unclosed tags": lambda text, _good: [("html", page(text, after="<b>" * 2001))],
    "20,000 tags": lambda text, _good: [("html", page(text, "<i></i>" * 10_000))],
    "a comment of 100,001 brackets": lambda text, _good: [
        ("html", page(text, f"<!--{'<' * 100_001}-->"))
    ],
    "41 nested parts": lambda text, _good: [("nested", page(text))],
    "2,001 parts": lambda text, _good: [("crowded", page(text))],
    "2,001 false boundaries": lambda text, _good: [("false boundaries", page(text))],
    "decoy text/plain": lambda text, good: [("plain", good), ("html", page(text))],
    "words split by tags": in_page(lambda word: f"{word[:2]}<span></span>{word[2:]}"),
    "words split by entities": in_page(lambda word: f"{word[0]}&#{ord(word[1])};{word[2:]}"),
}


MIXED = b"Content-Type: multipart/mixed; boundary=b%d\n\n--b%d\n"
WRAPPINGS = {
    "nested": b"".join(MIXED % (n, n) for n in range(10, 51)),
    "crowded": MIXED % (1, 1) + b"\n\n--b1\n" * 2001,
    "false boundaries": (MIXED % (1, 1)).replace(b"\n--", b"\n--b1x" * 2001 + b"\n--"),
}


def rebuilt(message, parts):
    """Return a message with its own headers around new parts."""
    body = EmailMessage()
    (kind, content), *rest = parts
    head = CONTENT_HEADER.sub(b"", message.data[: message.body_start].rstrip(b"\n") + b"\n")
    if kind in WRAPPINGS:
        return head + WRAPPINGS[kind] + rebuilt(Message(b"To: x\n\n"), [("html", content)])
    if kind == "attachment":
        body.add_attachment(content, "application", "pdf", filename="notes.pdf")
        body.add_attachment(rest[0][1], disposition="inline")
    else:
        body.set_content(content, subtype=kind, cte="quoted-printable")
        for kind, content in rest:
            body.add_alternative(content, subtype=kind, cte="quoted-printable")
    del body["MIME-Version"]
    return head + body.as_bytes()


def text_of(raw):
    return "\n".join(text.whole for text in reader.read(Message(raw)).texts)


def good_words(labelled):
    """Return the words that an attacker who could read the user's mail would choose."""
    seen = (Counter(), Counter())
    for label, raw in labelled:
        text = text_of(raw)
        seen[label].update(dict.fromkeys(WORD.findall(text.lower()), 1))
    return sorted(seen[0], key=lambda word: seen[0][word] / (seen[1][word] + 1))[-1000:]


def list_heads(ham):
    """Yield the headers of each message to a list, but for those that say what the message is."""
    for head in (Message(raw).data.partition(b"\n\n")[0] + b"\n" for raw in ham):
        if b"\nList-Id:" in head:
            yield OWN_HEADER.sub(b"", head)


def main():
    with common.corpus("spamassassin") as mail, common.scratch() as folder:
        train, test = common.split(mail.items)
        classifier = Classifier(mail.fit(train))
        classifier.preload()
        peer = common.Bogofilter(folder)
        peer.train([(item.label, item.source) for item in train])
        good = good_words((item.label, mail.raw(item)) for item in train)
        spam = [Message(mail.raw(item)) for item in test if item.label]
        pitches = [text_of(message.data) for message in spam]

        def caught(name):
            choose, ours = random.Random(0), 0
            with common.scratch() as files:
                paths = [files / str(number) for number in range(len(spam))]
                for message, pitch, path in zip(spam, pitches, paths, strict=True):
                    raw = rebuilt(
                        message, DISGUISES[name](pitch, " ".join(choose.sample(good, 300)))
                    )
                    ours += classifier.classify(raw).verdict == "spam"
                    path.write_bytes(raw)
                theirs = sum(is_spam for is_spam, _score in peer.classify(paths))
            return name, f"{ours / len(spam):.1%}", f"{theirs / len(spam):.1%}"

        common.table(("Disguise", "spamnb", "bogofilter"), common.parallel(caught, DISGUISES))


if __name__ == "__main__":
    main()
