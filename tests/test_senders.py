"""Correspondents, the allow and deny lists, and sender checks."""

import json
import random

import numpy as np
import pytest

import spamnb
from spamnb.mail import addresses, authentication
from spamnb.mail.headers import Headers
from tests.support import CASES, HAM, contents, error, output, put, run, spam_from, tokens

SENT = (CASES / "correspondent-sent.eml").read_bytes()
DANA = b"dana@whitfield-mortgages.example"
FAILED = b"Authentication-Results: mx.home.example; dmarc=fail\n"


def verdict(raw):
    return spamnb.Classifier.open().classify(raw).verdict


@pytest.fixture
def sent(model, maildir):
    before = contents(model)
    assert verdict(spam_from(DANA)) == "spam"
    path = put(maildir, ".Sent/cur/1:2,S", SENT)
    spamnb.train(maildir)
    assert contents(model) == before
    return path


def test_a_recipient_or_a_reply_is_never_junked(sent):
    reply = spam_from(b"other@example.net", b"References: <x@y> <q1@home.example>\n")
    for raw in (spam_from(b"Dana <%b>" % DANA.upper()), reply):
        why = json.loads(output("explain", "--json", stdin=raw))
        assert (why["verdict"], why["evidence"][0]["field"]) == ("unsure", "correspondent")
        assert sum(piece["log_odds"] for piece in why["evidence"]) == pytest.approx(why["log_odds"])
    assert run("filter", "--spam-cutoff", "0.3", stdin=reply).stdout.startswith(b"X-Spamnb: ham")


@pytest.mark.parametrize(
    "raw",
    [
        spam_from(DANA, b"Delivered-To: %b\n" % DANA),
        spam_from(DANA, FAILED),
        spam_from(DANA, b"Authentication-Results: x; dmarc=pass; dkim=pass\n", FAILED),
        spam_from(b'"%b" <a@example.net>' % DANA),
        spam_from(b"a@example.net (<%b>)" % DANA),
        spam_from(b"a@example.net, " + DANA),
        spam_from(DANA + b".example.net"),
        spam_from(b"me@home.example", b"In-Reply-To: <q1@home.example>\n"),
    ],
    ids=["delivered to", "forged", "added pass", "name", "comment", "two", "longer", "own"],
)
def test_others_gain_nothing_by_a_correspondents_name(sent, raw):
    assert verdict(raw) == "spam"


def test_junking_a_correspondent_ends_the_protection_until_the_user_writes_again(sent, maildir):
    spamnb.learn(spam_from(DANA, FAILED) + b"forged\n", "spam")
    assert verdict(spam_from(DANA)) == "unsure"
    spamnb.learn(spam_from(DANA, b"Date: 29 Dec 2025 10:00 +0000\n") + b"more\n", "spam")
    assert verdict(spam_from(DANA)) == "spam"
    put(maildir, ".Sent/cur/2:2,S", SENT.replace(b"<q1", b"<q2"))
    spamnb.train(maildir)
    assert verdict(spam_from(DANA)) == "unsure"


def test_correspondents_stay_private_and_can_be_forgotten(sent, model, maildir):
    output("export", "--site", "site.npz")
    assert len(np.load(model)["sender_keys"]) > 0 == len(np.load("site.npz")["sender_keys"])
    assert not any(b"whitfield" in file.read_bytes() for file in model.parent.iterdir())
    sent.unlink()
    spamnb.train(maildir)
    assert verdict(spam_from(DANA)) == "unsure"
    assert output("forget", "-", stdin=SENT) == "1 forgotten, 0 not known\n"
    assert verdict(spam_from(DANA)) == "spam"


def test_allow_and_deny_match_the_address(model, home):
    config = b'allow = ["@Shop.example", "boss@bad.example"]\ndeny = ["@bad.example"]\n'
    put(home, ".config/spamnb/config.toml", config)
    for sender in (b"News <a@SHOP.example>", b"boss@bad.example"):
        assert verdict(spam_from(sender)) == "ham" != verdict(spam_from(sender, FAILED))
    for sender in (b"a@myshop.example", b"a@shop.example.net", b'"a@shop.example" <a@b.example>'):
        assert verdict(spam_from(sender)) == "spam"
    good = HAM.replace(b"From: ", b"From: x@bad.example\nOld-From: ")
    why = json.loads(output("explain", "--json", stdin=good))
    assert (why["verdict"], why["evidence"][0]["field"]) == ("spam", "deny")
    put(home, ".config/spamnb/config.toml", b'deny = ["bad.example"]')
    assert "@domains" in error("classify", stdin=HAM)


@pytest.mark.parametrize(
    ("results", "is_forged"),
    [
        ([b"mx; spf=fail; dkim=pass; dmarc=pass"], False),
        ([b"mx; spf=none; dkim=none"], False),
        ([b"mx; spf=pass (dmarc=fail) smtp.mailfrom=a@b"], False),
        ([b"spf=Fail (sender IP) smtp.mailfrom=a; dkim=none; dmarc=none"], True),
        ([b"mx; dkim=hardfail"], True),
        ([b"mx; spf=none (domain of a((@b); dmarc=fail"], True),
        ([b"mx; spf=fail", b"forged; dkim=pass"], True),
        ([b"forged; none"] * 500 + [b"mx; dmarc=fail"], True),
        ([b'mx; spf=fail smtp.mailfrom="a; dkim=pass"@b'], True),
    ],
)
def test_every_authentication_results_header_is_read(results, is_forged):
    block = b"".join(b"Authentication-Results: %b\n" % value for value in results)
    assert authentication.is_reported_forged(Headers(block)) == is_forged
    assert not is_forged or any("fail" in sign for sign in tokens(block + HAM)["warning"])


def test_addresses_are_found_as_the_email_package_writes_them():
    from email.headerregistry import Address

    choose = random.Random(11)
    for _ in range(500):
        names = ["".join(choose.choices('ab ,;<>@()"\\:.', k=8)) for _ in range(3)]
        written = [Address(name, f"u{n}", "example.org") for n, name in enumerate(names)]
        block = f"To: {', '.join(map(str, written))}".encode()
        assert addresses.addresses(Headers(block), b"to") == [a.addr_spec.encode() for a in written]
