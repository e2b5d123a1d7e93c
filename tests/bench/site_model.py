"""A site model under a user's own, against each of the two alone."""

from itertools import permutations

from spamnb.bayes.site import balanced
from spamnb.training.site_export import shareable
from tests.bench import common

OWN_SIZES = (0, 20, 100, 1000)
TEST_SIZE = 3000


def usable(mail):
    """Leave out the spam that enron-text shares with spamassassin."""
    return [item for item in mail.items if "SH__SA__" not in item.source]


def compare(names):
    with common.corpus(names[0]) as site_mail, common.corpus(names[1]) as mail:
        site_items, items = usable(site_mail), usable(mail)
        if names[0] == names[1]:
            site_items, items = items[: len(items) // 2], items[len(items) // 2 :]
        site = shareable(site_mail.fit(site_items), map(site_mail.example, site_items))
        test = items[max(OWN_SIZES) :][:TEST_SIZE]

        def measure(*models):
            results = common.classify(mail, test, *models)
            area = common.roca([item.label for item in test], [r.log_odds for r in results])
            return area, common.junked(test, results, 0), common.junked(test, results, 1)

        rows, alone = [], measure(site)[0]
        for size in OWN_SIZES:
            own = mail.fit(items[:size])
            bits, sample = own.history.data_bits, map(mail.example, items[:size])
            own = own._replace(model=balanced(own.model, bits, site.model, sample))
            by_itself, (pair, ham, spam) = measure(own)[0], measure(own, site)
            met = pair <= 1.1 * min(alone, by_itself) and ham <= 0.5
            areas = (f"{area:.4f}" for area in (alone, by_itself, pair))
            verdicts = f"{ham:.2f}%", f"{spam:.0f}%"
            rows.append((*names, size, *areas, *verdicts, "yes" if met else "no"))
        return rows


def main():
    names = common.available()
    pairs = [*((name, name) for name in names), *permutations(names, 2)]
    header = ("Site", "User", "Own mail", "Site alone", "Own alone", "Pair")
    header += ("Ham junked", "Spam caught", "Met")
    common.table(header, (row for rows in common.parallel(compare, pairs) for row in rows))


if __name__ == "__main__":
    main()
