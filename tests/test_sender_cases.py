"""Who is protected, who only claims to be, and pitches in attachments, in one user's mailbox."""

import io
import json
import re
import shutil
import time
import zlib
from email.message import EmailMessage
from email.utils import formatdate, parsedate_to_datetime

import numpy as np
import pytest
from pypdf import PdfWriter
from pypdf.annotations import Link

import spamnb
from spamnb import limits
from spamnb.judging import claims
from spamnb.judging.claims import Proof
from spamnb.mail import documents
from spamnb.mail.headers import Message
from tests.bench import common
from tests.support import CASES, corpus, output, put, run, tokens

WRITTEN_ON = 1_798_880_000  # the day that is "today" in the cases
NEVER_JUNKED, NEVER_HAM = {"ham", "unsure"}, {"unsure", "spam"}
FOLDERS = {"sent": ".Sent", "inbox": "", "junk": ".Junk"}
ONE_HEADER = (
    b"Authentication-Results: mx.example.net; dkim=pass header.d=@; spf=pass smtp.mailfrom=@;"
    b" dmarc=pass header.from=@\n"
)
THREE_HEADERS = (
    b"Authentication-Results: dmarc.example.net; dmarc=pass header.from=@\n"
    b"Authentication-Results: dkim-verifier.example.net; dkim=pass header.d=@\n"
    b"Authentication-Results: spf.example.net; spf=pass smtp.mailfrom=@\n"
)


def case(name):
    """Return a case with its dates moved, so that it is as old today as when it was written."""

    def moved(date):
        then = parsedate_to_datetime(date[0].decode()).timestamp()
        return formatdate(then + time.time() // 86_400 * 86_400 - WRITTEN_ON).encode()

    raw = (CASES / "senders" / f"{name}.eml").read_bytes()
    # A Date is part of the identity, which sets the order of learning. Only sent mail is dated by it.
    start = b"" if name.startswith("sent-") else rb"(?<!\nDate: )"
    return re.sub(start + rb"\w{3}, \d\d \w{3} \d{4} [\d:]{8} \+0000", moved, raw)


def with_sender(raw, sender, *, is_proven=True):
    """Return a case as another sender would have sent it."""
    old, new = (
        re.search(rb"@([\w.-]+)>", each)[1] for each in (re.search(rb"\nFrom: .*", raw)[0], sender)
    )
    raw = re.sub(rb"\nFrom: .*", lambda _: b"\nFrom: " + sender, raw, count=1)
    head, _, rest = raw.partition(b"Received:")
    return (head.replace(old, new) if is_proven else head) + b"Received:" + rest


def build(folder, results):
    corpus("spamassassin")
    for is_spam, path in common.read_index("spamassassin")[:1200]:
        message = Message(path.read_bytes())
        host = b"".join(re.findall(rb"@([\w.-]+)", message.headers.first(b"from"))[-1:])
        hop = b"Received: from out.%b ([203.0.113.1]) by mx.example.net with ESMTPS\n" % host
        raw = results.replace(b"@", host) + hop + message.data
        put(folder / "Maildir" / (".Junk" * is_spam), f"cur/{path.name}:2,S", raw)
    for kind, name in FOLDERS.items():
        for path in (CASES / "senders").glob(f"{kind}-*"):
            put(folder / "Maildir" / name, f"cur/{path.stem}:2,S", case(path.stem))
    spamnb.train(folder / "Maildir", model=folder / "model.npz", settings=spamnb.Settings())
    return folder


@pytest.fixture(scope="module")
def mailbox(tmp_path_factory):
    return build(tmp_path_factory.mktemp("senders"), ONE_HEADER)


@pytest.fixture
def own_copy(mailbox, home):
    shutil.copytree(mailbox, home / ".local/share/spamnb", ignore=lambda *_: ["Maildir"])
    (home / "Maildir/cur").mkdir(parents=True)
    return home / "Maildir"


def why(raw, folder=None, **settings):
    classifier = spamnb.Classifier.open(
        folder and folder / "model.npz", spamnb.Settings(**settings)
    )
    result, _prior, evidence = classifier.explain(raw)
    rules = ("correspondent", "known-sender", "posing", "allow", "deny")
    return result.verdict, " ".join(piece.token for piece in evidence if piece.field in rules)


@pytest.mark.parametrize(
    ("name", "allow", "expected", "reason"),
    [
        ("own-address-forged", "@example.net", {"spam"}, ""),
        ("own-domain-forged", "@example.net", {"spam"}, ""),
        ("own-domain-honest", "@example.net", {"ham"}, "on your allow list"),
        ("allow-subdomain", "@example.org", {"ham"}, "on your allow list"),
        ("allow-lookalike", "@example.org", {"spam"}, ""),
        ("forged-other-dkim", "", {"spam"}, ""),
        ("forged-other-spf", "", {"spam"}, ""),
        ("forged-added-header", "", {"spam"}, ""),
        ("friend-forwarded", "", NEVER_JUNKED, "you have written to nora@example.com"),
        ("friend-forwarded-split", "", NEVER_JUNKED, "you have written to"),
        ("friend-through-list", "", NEVER_JUNKED, "you have written to"),
        ("after-auto-reply", "", {"spam"}, ""),
        ("after-unsubscribe", "", {"spam"}, ""),
        ("group-spam", "", {"spam"}, ""),
        ("cites-old", "", {"spam"}, ""),
        ("cites-recent", "", NEVER_JUNKED, "answers a message of yours"),
        ("poses-by-address", "", NEVER_HAM, "shows nora@example.com as its name"),
        ("poses-by-name", "", {"unsure"}, "uses Nora Vell's name"),
        ("poses-not", "", {"ham"}, ""),
        ("receipt-1", "", NEVER_JUNKED, ""),
        ("invoice-scam", "", NEVER_HAM, ""),
        ("bounce-whole", "", NEVER_JUNKED, "a message that you sent"),
        ("bounce-headers", "", NEVER_JUNKED, "a message that you sent"),
        ("backscatter", "", {"spam"}, ""),
        ("callback-body", "", {"spam"}, ""),
        ("callback-pdf", "", {"spam"}, ""),
        ("tnef-plain", "", {"spam"}, ""),
        ("tnef-rtf", "", {"spam"}, ""),
        ("harmless-pdf", "", NEVER_JUNKED, ""),
    ],
)
def test_each_case(mailbox, name, allow, expected, reason):
    verdict, said = why(case(name), mailbox, allow=(allow,))
    assert verdict in expected and reason in said


def test_a_pdf_is_opened_only_if_it_could_matter(mailbox, monkeypatch):
    opened, read = [], documents.read
    monkeypatch.setattr(documents, "read", lambda found: opened.append(1) or read(found))
    raw = case("callback-pdf")
    assert why(raw, mailbox)[0] == "spam" and opened
    opened.clear()
    pitch = Message(case("group-spam"))
    plain = raw.replace(b"See attached.", pitch.data[pitch.body_start :])
    assert why(plain, mailbox)[0] == "spam" and not opened


def test_a_server_that_writes_a_header_for_each_check(home):
    build(home, THREE_HEADERS)
    assert why(case("friend-forwarded-split-ids"), home)[0] in NEVER_JUNKED
    said = run("doctor", "--model", "model.npz").stdout.decode()
    assert "dkim-verifier.example.net, dmarc.example.net, spf.example.net, as your mail" in said


def test_a_setting_overrules_which_server_is_trusted(mailbox):
    raw = case("own-domain-honest")
    allowed = {"allow": ("@example.net",)}
    assert "allow" not in why(raw, mailbox, trusted_servers=("mx.other.example",), **allowed)[1]
    other = raw.replace(b"Results: mx.example.net", b"Results: in7.other.example")
    assert "allow" not in why(other, mailbox, **allowed)[1]
    assert "allow" in why(other, mailbox, trusted_servers=("other.example",), **allowed)[1]


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        (
            [b"spf=pass (IP is 1.2.3.4) smtp.mailfrom=a.test; dkim=none header.d=none;a.test;"],
            "PROVEN",
        ),
        ([b"mx; dkim=pass header.i=@news.a.test; spf=fail smtp.mailfrom=b.test"], "PROVEN"),
        ([b"mx; spf=fail smtp.mailfrom=b.test", b"mx; dkim=pass header.d=a.test"], "PROVEN"),
        ([b"mx/4F2A; DMARC=Pass (p=none) header.from=a.test"], "PROVEN"),
        ([b"mx; dkim=pass header.d=a.test.evil.test"], "UNPROVEN"),
        ([b"mx; dkim=none", b"mx; dkim=pass header.d=a.test"], "UNPROVEN"),
        ([b"mx; spf=none", b"mx; dmarc=pass header.from=a.test"], "UNPROVEN"),
        ([b'mx; spf=pass smtp.mailfrom="a.test"@evil.test'], "UNPROVEN"),
        ([b"mx; spf=pass smtp.mailfrom=a.test@evil.test"], "UNPROVEN"),
        ([b"mx; spf=none (x; dkim=pass header.d=a.test)"], "UNPROVEN"),
        ([b"mx; dkim=pass header.d=evil.test; spf=softfail smtp.mailfrom=a.test"], "FAILED"),
        ([b"evil; dkim=pass header.d=a.test"], "UNCHECKED"),
    ],
)
def test_only_a_trusted_aligned_pass_is_proof(results, expected):
    head = b"".join(b"Authentication-Results: %b\n" % each for each in results)
    claim = claims.claim_of(Message(head + b"From: a@a.test\n\nx"))
    trusted = ("mx", "mx dkim", "(no name)")
    assert claims.proof_of(claim, trusted, None, is_checked=False) == Proof[expected]


PITCH = "after-unsubscribe"  # proven spam, whose sender can be changed


def keep(maildir, *senders):
    for number, sender in enumerate(senders):
        raw = with_sender(case("poses-not"), sender) + b"%d\n" % number
        put(maildir, f"cur/{number}:2,S", raw)
    spamnb.train(maildir)


def test_a_proven_sender_is_protected_until_the_user_junks_them(own_copy):
    keep(own_copy, *[b"Fenn Cycles <orders@fenncycles.example>"] * 3)
    news = with_sender(case(PITCH), b"Fenn <news@mail.fenncycles.example>")
    assert why(news) == (
        "unsure",
        "signed by fenncycles.example, from which you have kept 3 messages",
    )
    forged = with_sender(case(PITCH), b"Fenn <news@fenncycles.example>", is_proven=False)
    assert why(forged)[0] == "spam"
    spamnb.learn(forged + b"one\n", "spam")
    assert why(news)[0] == "unsure"
    spamnb.learn(news + b"two\n", "spam")
    assert why(news) == ("spam", "")


def test_at_a_shared_provider_only_the_address_is_protected(own_copy):
    keep(own_copy, b"Ada Finch <ada@freepost.example>", b"Bo Lund <bo@freepost.example>")
    assert why(with_sender(case(PITCH), b"Ada <ada@freepost.example>"))[0] == "unsure"
    assert why(with_sender(case(PITCH), b"Cy <cy@freepost.example>")) == ("spam", "")


def test_a_correspondent_whose_domain_never_proves_anything_stays_protected(own_copy):
    put(own_copy, ".Sent/cur/1:2,S", case("sent-friend").replace(b"example.com", b"old.example"))
    spamnb.train(own_copy)
    unproven = with_sender(case(PITCH), b"Nora <nora@old.example>", is_proven=False)
    assert why(unproven)[0] == "unsure"


@pytest.mark.parametrize(
    ("sender", "reason"),
    [
        (b"Fenn Cycles Support <a@parcel-desk.example>", "calls itself"),
        ("Fеnn Cyc1es <a@parcel-desk.example>".encode(), "calls itself"),
        (b"Orders <a@fenncyc1es.example>", "imitates"),
        (b"Orders <a@fenncycels.example>", "imitates"),
        (b"Orders <a@fenncycles-billing.example>", "imitates"),
        (b"Orders <a@fenncycles.example.desk.example>", "imitates"),
        (b"Orders <a@eu.fenncycles.example>", "signed by"),
        (b"Fenn Bakery <a@fennbakery.example>", ""),
    ],
)
def test_a_known_brand_over_another_domain_is_never_ham(own_copy, sender, reason):
    keep(own_copy, b"Fenn Cycles <orders@fenncycles.example>")
    verdict, said = why(with_sender(case("poses-not"), sender))
    assert reason in said and (verdict == "ham") == (reason in ("", "signed by"))


def test_what_is_known_of_senders_is_private_and_can_be_forgotten(own_copy, home):
    keep(own_copy, b"Fenn Cycles <orders@fenncycles.example>")
    output("export", "--site", "site.npz")
    with np.load("site.npz") as site:
        assert not len(site["sender_keys"])
        assert not json.loads(site["header"].tobytes())["reporters"]
    imitation = with_sender(case("poses-not"), b"Orders <a@fenncyc1es.example>")
    assert "imitates" in why(imitation)[1]
    spamnb.forget(own_copy)
    assert why(imitation)[1] == ""


def attached(data):
    message = EmailMessage()
    message["From"] = "a@example.org"
    message.add_attachment(data, "application", "octet-stream", filename="a.bin")
    return message.as_bytes()


def test_the_links_of_a_pdf_are_read_and_lend_no_credit():
    writer, file = PdfWriter(), io.BytesIO()
    writer.add_blank_page(99, 99)
    writer.add_annotation(0, Link(rect=(0, 0, 9, 9), url="https://loans.example.net/a"))
    writer.write(file)
    assert "loans.example.net" in tokens(attached(file.getvalue()))["link"]
    assert not tokens(attached(file.getvalue()), only_certain=True)["link"]
    assert "renewed" not in tokens(case("callback-pdf"), only_certain=True)["body"]


def test_a_damaged_or_endless_pdf_still_gets_a_verdict(classifier):
    stream = zlib.compress(b"BT (a) Tj ET " * 4_000_000)
    endless = (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Resources<</Font<<>>>>/Contents 4 0 R>>endobj\n"
        b"4 0 obj<</Filter/FlateDecode/Length %d>>stream\n%b\nendstream endobj\n"
        b"trailer<</Root 1 0 R>>\nstartxref\n0\n%%%%EOF" % (len(stream), stream)
    )
    assert tokens(attached(endless))["warning"] == [f"cut short: {limits.DOCUMENT_TIME}"]
    for damaged in (b"%PDF-1.4 and no more", b"\x78\x9f\x3e\x22" + b"\xff" * 99):
        assert classifier.classify(attached(damaged)).verdict == "unsure"
