"""A server with many users: what a newcomer gets, and what a thousand users cost."""

import random
import re
import subprocess
import sys
import time
from pathlib import Path

import spamnb
from tests.bench import common, household
from tests.bench.month import resident_megabytes
from tests.support import put
from tests.test_server import ask, request, serving


def lay_out(folder, mail, users):
    for number, (label, path) in enumerate(mail):
        store = folder / f"mail/u{number % users}" / (".Junk" if label else "")
        put(store, f"cur/{number}:2,S", path.read_bytes())


def trained(folder):
    """Return the seconds that training everyone takes."""
    began = time.perf_counter()
    pattern = folder / "mail/%u"
    command = [common.SPAMNB, "train", "--quiet", "--models", folder / "models", "--users", pattern]
    subprocess.run(command, stderr=subprocess.DEVNULL)
    return time.perf_counter() - began


def newcomer(name, mail, users):
    learned, tested = common.split(mail, seed=1)
    with common.scratch() as folder:
        lay_out(folder, learned, users)
        trained(folder)
        spamnb.train(model=folder / "new.npz", base=folder / "models/site.npz")
        classifier = spamnb.Classifier.open(folder / "new.npz", spamnb.Settings())
    found = [(label, classifier.classify(path.read_bytes()).verdict) for label, path in tested]
    caught, junked = (
        found.count((label, "spam")) / sum(each[0] == label for each in found) for label in (1, 0)
    )
    return name, users, f"{caught:.0%} / {junked:.2%}"


def costs(users=1000, requests=18_000):
    mail = common.read_index("spamassassin")
    with common.scratch() as folder:
        lay_out(folder, mail, users)
        yield f"First training of {users:,} users with 6 messages each", f"{trained(folder):.1f} s"
        yield "With nothing new, for each user", f"{1000 * trained(folder) / users:.1f} ms"
        where = ("--models", folder / "models", "--socket", folder / "socket", "--jobs", 1)
        with serving(*where) as (server, path):
            choose, sizes, began = random.Random(0), [], time.perf_counter()
            mail += common.read_index("modern") + common.read_index("enron-text")
            for number, (_label, file) in enumerate(choose.sample(mail, requests), 1):
                user = b"User: u%d" % choose.randrange(users)
                assert b"EX_OK" in ask(path, request(b"CHECK", file.read_bytes(), user))
                if number % (requests // 6) == 0:
                    children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text()
                    sizes.append(f"{resident_megabytes(re.search(r'[0-9]+', children)[0]):.0f}")
            each = 1000 * (time.perf_counter() - began) / requests
        yield "A request for a user chosen at random", f"{each:.1f} ms"
        yield f"The worker's MB after each {requests // 6:,} requests", ", ".join(sizes)


def main(parts):
    corpora = {name: common.read_index(name) for name in ("spamassassin", "modern")}
    if (common.CORPORA / "household").exists():
        corpora["household"] = household.mail()
    if "newcomer" in parts:
        rows = (newcomer(name, mail, users) for name, mail in corpora.items() for users in (1, 5))
        common.table(("Mail", "Users who share it", "A newcomer: caught / junked"), rows)
    if "costs" in parts:
        common.table(("Work", "Cost"), costs())


if __name__ == "__main__":
    main(sys.argv[1:] or ("newcomer", "costs"))
