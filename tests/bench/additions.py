"""Held-out spam with additions that cost its sender nothing, against bogofilter."""

import random
import re
from collections import Counter

from spamnb import prior
from spamnb.mail.headers import Message
from tests.bench import common, disguises
from tests.bench.disguises import text_of

UNCHANGED = "nothing"


def made_up(choose, count, pattern="{0}"):
    def word():
        return "".join(choose.choices("abcdefghijklmnopqrstuvwxyz", k=choose.randint(6, 10)))

    def number():
        return choose.randrange(1, 255)

    return [
        pattern.format(word(), word(), word(), ip=f"{number()}.{number()}.{number()}.{number()}")
        for _ in range(count)
    ]


def with_headers(raw, lines):
    """Add header lines below all others, which is where a sender can put them."""
    head, _, body = Message(raw).data.partition(b"\n\n")
    return b"\n".join([head, *map(str.encode, lines), b"", body])


def with_hops(raw, choose, count):
    hop = (
        "Received: from {0}.{1}.com ([{ip}]) by mx.{2}.net with ESMTP for <{0}@{2}.net>; 1 Jan 2002"
    )
    return with_headers(raw, made_up(choose, count, hop))


def with_text(raw, words):
    """Add to the end of the text, in the kind of part that the message already has."""
    message = Message(raw)
    kind = message.headers.first(b"content-type").lower()
    encoding = message.headers.first(b"content-transfer-encoding").lower()
    if kind.startswith(b"multipart") or encoding == b"base64":
        return disguises.rebuilt(message, [("plain", f"{text_of(raw)}\n\n{' '.join(words)}")])
    return message.data + b"\n" + " ".join(words).encode() + b"\n"


def extended(raw, name, words):
    data, more = Message(raw).data, " ".join(words).encode()
    field = re.compile(rb"(?im)^%b:.*(?:\n[ \t].*)*" % name.encode())
    if not field.search(data.partition(b"\n\n")[0]):
        return with_headers(raw, [f"{name}: {more.decode()}"])
    return field.sub(lambda found: found[0] + b" " + more, data, count=1)


def additions(good):
    """Return each addition by name, given words that the user's good mail has."""
    built_in = " ".join(text_of(raw) for raw in list(prior.messages())[:38]).split()

    def stretch(choose):
        start = choose.randrange(len(built_in) - 300)
        return built_in[start : start + 300]

    return {
        UNCHANGED: lambda raw, _: raw,
        "40 made-up Received lines": lambda raw, c: with_hops(raw, c, 40),
        "20 of them and 300 made-up words": lambda raw, c: with_text(
            with_hops(raw, c, 20), made_up(c, 300)
        ),
        "50 made-up links": lambda raw, c: with_text(raw, made_up(c, 50, "http://{0}.com/{1}/{2}")),
        "60 made-up Cc addresses": lambda raw, c: extended(
            raw, "Cc", made_up(c, 60, ",{0}@{1}.com")
        ),
        "80 made-up words in the subject": lambda raw, c: extended(raw, "Subject", made_up(c, 80)),
        "300 words of the built-in good mail": lambda raw, c: with_text(raw, stretch(c)),
        "300 words of the user's good mail": lambda raw, c: with_text(raw, c.sample(good, 300)),
    }


def main():
    train, test = common.split(common.read_index("spamassassin"))
    classifier, spam = (
        common.trained_on(train),
        [path.read_bytes() for is_spam, path in test if is_spam],
    )
    changes = additions(disguises.good_words((label, path.read_bytes()) for label, path in train))
    with common.scratch() as folder:
        peer = common.Bogofilter(folder)
        peer.train(train)

        def row(name):
            choose = random.Random(0)
            changed = [changes[name](raw, choose) for raw in spam]
            ours = sum(classifier.classify(raw).verdict == "spam" for raw in changed)
            theirs = sum(is_spam for is_spam, _score in peer.classify_bytes(changed))
            return name, f"{ours / len(spam):.1%}", f"{theirs / len(spam):.1%}"

        common.table(("Added", "spamnb", "bogofilter"), common.parallel(row, changes))
    heads = disguises.list_heads(path.read_bytes() for is_spam, path in train if not is_spam)
    pasted = (head + Message(raw).data for head, raw in zip(heads, spam, strict=False))
    verdicts = Counter(classifier.classify(raw).verdict for raw in pasted)
    shares = (f"{verdicts[name] / verdicts.total():.0%} {name}" for name in ("spam", "ham"))
    print("Spam under the headers of a list that the user reads:", ", ".join(shares))


if __name__ == "__main__":
    main()
