"""Good mail is never junked for being of a kind that training has not seen."""

import json
import random
import re

import numpy as np
import pytest

import spamnb
from spamnb import prior
from spamnb.mail.headers import Message
from tests.bench import additions, common, disguises, unfamiliar
from tests.bench.disguises import text_of
from tests.support import CASES, HAM, SPAM, corpus, mail, output, put, tokens


@pytest.fixture(scope="module")
def held_out():
    """A classifier of 70% of spamassassin, that mail, and the other spam."""
    corpus("spamassassin")
    train, test = common.split(common.read_index("spamassassin"))
    return common.trained_on(train), train, [path.read_bytes() for spam, path in test if spam]


@pytest.mark.parametrize(
    ("trial", "most", "least_caught"),
    [(unfamiliar.today, (3, 1, 0.5), 91), (unfamiliar.without_hard_ham, (4, 0.5), 91)],
)
def test_unseen_kinds_of_good_mail_stay_out_of_junk(trial, most, least_caught):
    for name in ("modern", "spam-2026", "spamassassin", "ccert-text"):
        corpus(name)
    train, tests = trial()
    classifier = common.trained_on(train)
    *good, spam = (
        unfamiliar.junked(classifier, [path.read_bytes() for path in paths[:1000]])
        for paths in tests.values()
    )
    assert all(share <= bound for share, bound in zip(good, most, strict=True)), good
    assert spam >= least_caught


@pytest.mark.parametrize("start", range(0, 5000, 1000))
def test_no_small_model_junks_the_honest_cases(start):
    corpus("spamassassin")
    classifier = common.trained_on(common.read_index("spamassassin")[start : start + 1000])
    honest = [path.read_bytes() for path in CASES.glob("honest-*")]
    assert (len(honest), unfamiliar.junked(classifier, honest)) == (3, 0)


@pytest.mark.parametrize("padding", ["good words", "the prior", "unknown words"])
def test_visible_padding_does_not_rescue_most_spam(held_out, padding):
    classifier, train, spam = held_out
    choose = random.Random(0)
    if padding == "good words":
        words = disguises.good_words((label, path.read_bytes()) for label, path in train)
    elif padding == "the prior":
        words = " ".join(text_of(raw) for raw in list(prior.messages())[:38]).split()
    else:
        words = ["".join(choose.choices("abcdefghijklmnop", k=8)) for _ in range(2000)]

    def padded(raw):
        start = choose.randrange(len(words) - 300)
        text = f"{text_of(raw)}\n\n{' '.join(words[start : start + 300])}"
        return disguises.rebuilt(Message(raw), [("plain", text)])

    assert unfamiliar.junked(classifier, list(map(padded, spam))) >= 80


@pytest.mark.parametrize(
    "name", [name for name in disguises.DISGUISES if name[0].isdigit() and "before" not in name]
)
def test_going_past_a_limit_gains_a_spam_nothing(held_out, name):
    classifier, _train, spam = held_out
    plain, evading = (
        unfamiliar.junked(
            classifier,
            [
                disguises.rebuilt(Message(raw), disguises.DISGUISES[each](text_of(raw), ""))
                for raw in spam[:150]
            ],
        )
        for each in (disguises.HTML, name)
    )
    assert evading >= plain - 2


def test_spam_that_comes_through_a_real_list_is_seldom_called_good(held_out):
    classifier, train, spam = held_out
    heads = disguises.list_heads(path.read_bytes() for is_spam, path in train if not is_spam)
    pasted = [head + Message(raw).data for head, raw in zip(heads, spam, strict=False)]
    verdicts = [classifier.classify(raw).verdict for raw in pasted]
    assert verdicts.count("ham") < 0.2 * len(pasted) < 0.3 * len(pasted) < verdicts.count("spam")


def test_what_a_sender_adds_costs_little(held_out):
    classifier, train, spam = held_out
    good = disguises.good_words((label, path.read_bytes()) for label, path in train)
    plain, *rest = (
        unfamiliar.junked(
            classifier, [add(raw, random.Random(n)) for n, raw in enumerate(spam[:200])]
        )
        for add in additions.additions(good).values()
    )
    assert plain > 85 and min(rest) > 75 and len(rest) > 5


def test_the_prior_is_in_no_count_audit_or_export(model, home):
    assert "28 ham, 28 spam" in output("status")
    assert not re.search("^(subtotal|bestellung)\t", output("export"), re.MULTILINE)
    assert "sender" not in output("audit")
    output("export", "--site", "site.npz")
    assert len(np.load(model)["prior_keys"]) > 1000 > 0 == len(np.load("site.npz")["prior_keys"])


def test_the_users_labels_overrule_the_prior(model, maildir):
    sale = next(raw for raw in prior.messages() if b"spring sale" in raw)
    assert spamnb.Classifier.open().classify(sale).verdict != "spam"
    assert spamnb.learn(sale, "spam").after.verdict == "spam"
    assert spamnb.Classifier.open().classify(sale.replace(b"spring", b"summer")).verdict == "spam"


def test_nonsense_leaves_a_spam_its_evidence_and_the_doubt_is_a_share(model):
    strange = " ".join(f"слово{chr(0x430 + n // 20)}{chr(0x430 + n % 20)}" for n in range(90))
    raw = re.sub(rb"Subject:.*", rb"\g<0> " + strange.encode(), SPAM) + strange.encode()
    why = json.loads(output("explain", "--json", stdin=raw))
    (doubt,) = (piece for piece in why["evidence"] if piece["field"] == "doubt")
    assert why["probability"] > 0.98 and doubt["log_odds"] < 0
    assert sum(piece["log_odds"] for piece in why["evidence"]) == pytest.approx(why["log_odds"])


def test_deleted_mail_is_no_label_but_shows_what_is_no_sign_of_spam(model, maildir):
    def offer(number):
        text = f"Free shipping on your order today! Click here to claim offer {number}."
        return b"Message-ID: <%d@shop.example>\n" % number + mail(text)

    def score():
        return spamnb.Classifier.open().classify(offer(9)).log_odds

    before = score()
    deleted = [put(maildir, f".Trash/cur/{number}:2,S", offer(number)) for number in range(4)]
    spamnb.train(maildir)
    after = score()
    assert after < before - 0.5 and "28 ham, 28 spam" in output("status")
    for path in deleted:
        path.unlink()
    spamnb.train(maildir)
    output("rebuild")
    assert score() == pytest.approx(after)


def hops(*lines):
    return b"".join(b"Received: %b; Mon, 2 Mar 2026 10:00:02 +0000\n" % line for line in lines)


SOURCE = b"from out.sender.example ([192.0.2.25]) by mx.%b with ESMTP id 15.1.225.42 for <me@%b>"


@pytest.mark.parametrize(
    "route",
    [
        hops(SOURCE % (b"provider.example", b"home.example")),
        hops(
            b"from mx.provider.example ([10.0.0.1]) by store.provider.example with LMTP",
            b"from mx.provider.example ([198.51.100.1]) by in.provider.example for <me@home.example>",
            b"from out.sender.example ([192.0.2.25]) by mx.provider.example with ESMTP",
        ),
        hops(
            b"from relay.cloud.example ([203.0.113.9]) by mx.home.example for <me@home.example>",
            b"from localhost ([127.0.0.1]) by relay.cloud.example with SMTP",
            SOURCE % (b"cloud.example", b"alumni.example"),
        ),
    ],
    ids=["direct", "inner hops", "forwarded"],
)
def test_own_hosts_and_forwarders_are_no_evidence(route):
    assert tokens(route + mail())["route"] == [
        *("out.sender.example", "sender.example", "example"),
        *("192.0.2.25", "192.0.2", "192.0", "192", "with esmtp"),
    ]


def test_a_forwarders_signature_is_no_evidence_but_the_senders_is():
    head = hops(SOURCE % (b"forwarder.example", b"alumni.example"))
    head += b"Return-Path: <SRS0=a@forwarder.example>\nDKIM-Signature: v=1; d=forwarder.example\n"
    head += b"DKIM-Signature: v=1; D=example.org\nList-Unsubscribe: <https://u.bulk.example/1>\n"
    assert tokens(head + mail())["signer"] == [
        *("dkim-signature:example.org", "dkim-signature agrees"),
        *("list-unsubscribe:u.bulk.example", "list-unsubscribe:bulk.example"),
        "list-unsubscribe differs",
    ]


def test_ipv6_relays_come_with_their_networks():
    assert tokens((CASES / "ipv6-relay.eml").read_bytes())["route"][:4] == [
        *("2001:db8:5:6::25", "2001:db8:5:6::/64", "2001:db8:5::/48", "2001:db8::/32")
    ]


def test_a_release_model_keeps_the_words_of_mail_that_is_gone(released):
    before = output("export", "--model", released)
    put(released.parent, "new/1", HAM + b"zebrafish\n")
    spamnb.train(ham=[released.parent / "new"], model=released)
    assert "30 ham, 28 spam" in output("status", "--model", released)
    words = [
        set(re.findall(r"^\S+", text, re.M))
        for text in (before, output("export", "--model", released))
    ]
    assert len(words[0] & words[1]) > 0.8 * len(words[0])
    classifier = spamnb.Classifier.open(released)
    fields = {piece.field for piece in classifier.explain(SPAM).evidence}
    assert classifier.classify(SPAM).verdict == "spam" and {"layout", "link", "structure"} <= fields
