"""Three months of a careless user's mail, beside those of one who labels everything rightly."""

import random
from collections import Counter

import spamnb
from spamnb.judging import delivery
from tests.bench import common, unfamiliar
from tests.support import put

DAYS, LAST_MONTH = 90, 30
SETTINGS = spamnb.Settings()


def fill(maildir, labelled):
    for is_spam, path in labelled:
        put(maildir / (".Junk" * is_spam), f"cur/{path.name}:2,S", path.read_bytes())


def trained(folder):
    spamnb.train(folder / "Maildir", model=folder / "model.npz", settings=SETTINGS, jobs=1)
    classifier = spamnb.Classifier.open(folder / "model.npz", SETTINGS)
    classifier.preload()
    return classifier


def live(task):
    """Start from a tenth of the mail, rightly filed. The rest arrives day by day."""
    name, is_careless = task
    mail, choose = common.read_index(name), random.Random(1)
    overall, lately = Counter(), Counter()
    start = len(mail) // 10
    with common.scratch() as folder:
        inbox, junk, doomed = folder / "Maildir", folder / "Maildir/.Junk", []
        fill(inbox, mail[:start])
        for day in range(DAYS):
            classifier = trained(folder)
            for path in doomed:
                path.unlink()
            doomed = list(junk.glob("*/*")) if is_careless and day % 7 == 6 else []
            for is_spam, path in mail[start + day :: DAYS]:
                marked, _cause = delivery.stamped(path.read_bytes(), lambda c=classifier: c)
                is_junked = b"X-Spamnb: spam" in marked[:400]
                overall.update([is_spam, (is_spam, is_junked)])
                if day >= DAYS - LAST_MONTH:
                    lately.update([is_spam, (is_spam, is_junked)])
                read, unread = f"cur/{path.name}:2,S", f"new/{path.name}"
                if not is_careless:
                    put(junk if is_spam else inbox, read, marked)
                elif is_junked:
                    put(*((junk, unread) if is_spam else (inbox, read)), marked)
                elif choose.random() < 1 / 3:
                    put(inbox, unread, marked)
                elif is_spam and choose.random() < 1 / 2:
                    doomed.append(put(inbox, read, marked))  # read today, deleted tomorrow
                else:
                    put(junk if is_spam else inbox, read, marked)
    return name, "careless" if is_careless else "careful", outcome(overall), outcome(lately)


def outcome(tally):
    return f"{tally[1, True] / tally[1]:.1%} / {tally[0, True]} of {tally[0]:,}"


def unread_spam(task):
    """Leave some of the training spam unread in the Inbox, whose good mail is read or not."""
    count, flags = task
    train, test = common.split(common.read_index("spamassassin"))
    spam = [each for each in train if each[0]]
    with common.scratch() as folder:
        fill(folder / "Maildir", spam[500:])
        for is_spam, path in [each for each in train if not each[0]] + spam[:count]:
            put(
                folder / "Maildir",
                f"cur/{path.name}:2,{'' if is_spam else flags}",
                path.read_bytes(),
            )
        classifier = trained(folder)
    shares = (
        unfamiliar.junked(
            classifier, [path.read_bytes() for label, path in test if label == wanted]
        )
        for wanted in (1, 0)
    )
    return count, "read" if flags else "unread", *map("{:.1f}%".format, shares)


def main():
    header = ("Unread spams in the Inbox", "Good mail", "Spam caught", "Ham junked")
    common.table(header, common.parallel(unread_spam, [(0, "S"), (500, "S"), (0, ""), (500, "")]))
    lives = [(name, careless) for name in ("modern", "spamassassin") for careless in (False, True)]
    header = ("Mail", "User", "Three months: caught / junked", "The last month")
    common.table(header, common.parallel(live, lives))


if __name__ == "__main__":
    main()
