"""A site model under a user's own, against their own alone."""

from itertools import permutations, product
from pathlib import Path
from statistics import mean

import spamnb
from spamnb.bayes.site import balanced
from spamnb.labels import SPAM_CLASSES
from spamnb.training.site_export import export
from tests.bench import common
from tests.support import put

OWN_SIZES = (0, 20, 100)
TEST_SIZE = 2000


def usable(mail):
    """Leave out the spam that enron-text shares with spamassassin."""
    return [item for item in mail.items if "SH__SA__" not in item.source]


def exported(items):
    with common.scratch() as folder:
        for number, item in enumerate(items):
            put(folder / SPAM_CLASSES[item.label], f"{number}.eml", Path(item.source).read_bytes())
        model = str(folder / "own/model.npz")
        spamnb.train(ham=[folder / "ham"], spam=[folder / "spam"], model=model, jobs=1)
        return export(model, folder / "site.npz")


def compare(names):
    with common.corpus(names[0]) as site_mail, common.corpus(names[1]) as mail:
        site_items, items = usable(site_mail), usable(mail)
        if names[0] == names[1]:
            site_items, items = items[: len(items) // 2], items[len(items) // 2 :]
        site = exported(site_items[:3000])
        test = items[max(OWN_SIZES) :][:TEST_SIZE]

        rows = []
        for size in OWN_SIZES:
            own = mail.fit(items[:size])
            bits, sample = own.history.data_bits, map(mail.example, items[:size])
            own = own._replace(model=balanced(own.model, bits, site.model, sample))
            paired = common.classify(mail, test, own, site)
            alone = common.classify(mail, test, own)
            rows.append([common.junked(test, *each) for each in product((paired, alone), (1, 0))])
        return rows


def main():
    names = common.available()
    sites = {"like": [(name, name) for name in names], "unlike": list(permutations(names, 2))}
    rows = []
    for kind, pairs in sites.items():
        for size, trials in zip(
            OWN_SIZES, zip(*common.parallel(compare, pairs), strict=True), strict=False
        ):
            caught, junked, caught_alone, junked_alone = zip(*trials, strict=True)
            shown = f"{mean(caught):.0f}% / {max(junked):.2f}%"
            rows.append(
                (kind, size, shown, f"{mean(caught_alone):.0f}% / {max(junked_alone):.2f}%")
            )
    common.table(("Site", "Own messages", "With the site", "Without"), rows)


if __name__ == "__main__":
    main()
