"""Sorting mailing lists into folders, against scikit-learn on the same tokens."""

import email
import re
from collections import Counter

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import ComplementNB, MultinomialNB

import spamnb
from spamnb.mail.headers import Message
from spamnb.tokens import tokenizer
from tests.bench import common
from tests.support import put

# Everything that a list's software adds or routes by.
LIST_HEADER = re.compile(
    rb"^(list-.*?|x-.*?list.*?|x-beenthere|x-mailman.*?|x-loop|x-egroups.*?|x-apparently-to|to|cc"
    rb"|mailing-list|sender|errors-to|reply-to|return-path|delivered-to|received|precedence"
    rb"|mail-followup-to):.*\n(?:[ \t].*\n)*",
    re.IGNORECASE | re.MULTILINE,
)


def list_of(raw):
    identifier = email.message_from_bytes(raw).get("List-Id", "")
    match = re.search(r"<([\w.-]+)>", str(identifier))
    return match and match[1].lower()


def without_list_marks(raw, names):
    head, _, body = raw.partition(b"\n\n")
    head = LIST_HEADER.sub(b"", head[head.index(b"\n") + 1 :] + b"\n")
    head = re.sub(rb"(?im)^subject:.*", lambda line: re.sub(rb"\[[^]]*\] ?", b"", line[0]), head)
    # Footers and quoted headers name the list's address or its page.
    return (
        head
        + b"\n"
        + re.sub(rb"(?im)^.*(?:(?:%b)[\w-]*@|listinfo|mailing list).*\n" % names, b"", body)
    )


def keys(raw):
    return list(tokenizer.all_keys(tokenizer.tokenize(Message(raw))).values)


def main():
    ham = [path.read_bytes() for is_spam, path in common.read_index("spamassassin") if not is_spam]
    filed = [(list_of(raw), raw) for raw in ham]
    largest = dict(Counter(name for name, _ in filed if name).most_common(8))
    names = "|".join(re.escape(name.partition(".")[0]) for name in largest).encode()
    mail = [
        (".Lists." + name.partition(".")[0], without_list_marks(raw, names))
        for name, raw in filed
        if name in largest
    ]
    train, test = common.split(mail)
    with common.scratch() as folder:
        for number, (name, raw) in enumerate(train):
            put(folder / "mail" / name, f"cur/{number}:2,S", raw)
        spamnb.train(folder / "mail", model=folder / "sort.npz", sorts=True)
        sorter = spamnb.Sorter.open(folder / "sort.npz")
        results = [sorter.sort(raw) for _, raw in test]
    answers = {
        "spamnb, most probable folder": [next(iter(result.probabilities)) for result in results],
        "spamnb, INBOX when unsure": [result.folder for result in results],
    }
    vectorizer = CountVectorizer(analyzer=list)
    known = vectorizer.fit_transform(keys(raw) for _, raw in train)
    unseen = vectorizer.transform(keys(raw) for _, raw in test)
    for peer in (MultinomialNB, ComplementNB):
        for alpha in (1.0, 0.01):
            fitted = peer(alpha=alpha).fit(known, [name for name, _ in train])
            answers[f"{peer.__name__}, alpha {alpha}"] = fitted.predict(unseen)
    print(f"{len(train)} messages learned, {len(test)} sorted, {len(largest)} lists\n")
    rows = []
    for sorter_name, given in answers.items():
        right = sum(answer == name for answer, (name, _) in zip(given, test, strict=True))
        wrong = len(test) - right - list(given).count("INBOX")
        rows.append((sorter_name, f"{right / len(test):.1%}", f"{wrong / len(test):.1%}"))
    common.table(("Sorter", "Right folder", "Wrong folder"), rows)


if __name__ == "__main__":
    main()
