"""One server with a model for each user, and a site model that leaks nothing."""

import os
import pwd
import subprocess

import numpy as np
import pytest

import spamnb
from spamnb.errors import SpamnbError
from spamnb.server.accounts import ModelForEach, Peer
from spamnb.server.protocol import RefusalError
from spamnb.storage.users import Models
from spamnb.tokens.fields import BODY
from spamnb.tokens.tokenizer import keys_of
from spamnb.training import users
from tests.support import HAM, SPAM, demo_mail, error, output, put, require, run, state
from tests.test_server import serving, spamc

NAMES = ("ann", "bob", "cat")
TRAIN = ("train", "--models", "models", "--users", "vmail/%d/%n/Maildir")


def newsletter(number):
    head = b"From: Kite Club <news@kites.example>\nMessage-ID: <%d@kites.example>\n" % number
    text = (
        b"Subject: Kite news %d\n\nBreezy weekend ahead: box kites, reels and tails at the beach.\n"
    )
    return head + text % number


def letter(text, sender, subject, number, more=b""):
    head = b"From: %b\nSubject: %b\nMessage-ID: <%d@a.example>\n" % (sender, subject, number)
    return head + more + b"\nThanks for the meeting. %b\n" % text


def lay_out(root):
    """Ann keeps the newsletter, Bob junks it, and Cat has never had it."""
    for name in NAMES:
        store = root / "example.net" / name / "Maildir"
        for folder, messages in zip(("", ".Junk"), demo_mail(), strict=True):
            extra = range(6) if (name, folder) in (("ann", ""), ("bob", ".Junk")) else ()
            for number, raw in enumerate([*messages, *map(newsletter, extra)]):
                put(store / folder, f"cur/{number}:2,S", raw)


@pytest.fixture
def vmail(home):
    lay_out(home / "vmail")
    return home / "vmail/example.net"


def verdict(path, user, raw):
    return spamc(path, "-y", "-u", user, stdin=raw).stdout.decode().removeprefix("SPAMNB_").lower()


def test_users_are_found_by_dovecots_variables(vmail):
    assert list(users.stores("vmail/%d/%n/Maildir")) == [f"{n}@example.net" for n in NAMES]
    assert list(users.stores("vmail/example.net/%u/Maildir")) == list(NAMES)
    for pattern in ("vmail/%d", "nowhere/%u"):
        with pytest.raises(SpamnbError):
            users.stores(pattern)


def test_each_user_gets_their_own_verdicts_and_teaches_only_themselves(vmail, home, shallow_folder):
    assert output(*TRAIN).count(" new") == 3
    site = (home / "models/site.npz").read_bytes()
    assert "0 new" in output(*TRAIN)
    with serving("--models", "models", "--socket", shallow_folder / "socket") as (_server, path):
        ann, bob, cat, new = (
            verdict(path, f"{name}@example.net", newsletter(9))
            for name in ("ANN", "bob", "cat", "new")
        )
        assert (ann, bob) == ("ham", "spam") and "spam" not in (cat, new)
        assert verdict(path, "new@example.net", SPAM) == verdict(path, "../..", SPAM) == "spam"
        spamc(path, "-L", "ham", "-u", "new@example.net", stdin=SPAM)
        assert [verdict(path, f"{n}@example.net", SPAM) for n in ("new", "cat")] == ["ham", "spam"]
        assert spamc(path, "-L", "ham", "-u", "../x", stdin=SPAM).returncode
    assert (home / "models/site.npz").read_bytes() == site
    assert sorted(os.listdir("models")) == ["site.npz", "users"]
    for command in ("status", "doctor"):
        assert output(command, "--models", "models").count("@example.net: ") == 4


def test_a_damaged_store_stops_nobody_else(vmail, home):
    output(*TRAIN)
    put(home, "models/users/ann@example.net/model.ledger", b"nonsense" * 999)
    put(vmail, "cat/Maildir/cur/new:2,S", HAM)
    assert b"ann@example.net: " in run(*TRAIN, check=3).stderr
    assert state(HAM, "models/users/cat@example.net/model.npz") == "ham"
    assert b"PROBLEM ann@" in run("doctor", "--models", "models", check=3).stdout


def test_only_trusted_peers_may_speak_for_others(vmail):
    output(*TRAIN)
    nobody, ann = pwd.getpwnam("nobody").pw_uid, "ann@example.net"
    models = ModelForEach("models", spamnb.Settings(), [])
    assert models.choose(ann, Peer(True, os.geteuid())) == Models("models").path_of(ann)
    for stranger in (Peer(True, nobody), Peer(True, None)):
        assert models.choose(ann, stranger) is None
        with pytest.raises(RefusalError):
            models.choose_to_teach(ann, stranger)
    assert ModelForEach("models", spamnb.Settings(), ["nobody"]).choose(ann, Peer(True, nobody))
    with serving("--models", "models", "--port", 0, "--allow-tell") as (_server, address):
        tcp = ["spamc", "-x", "-d", "127.0.0.1", "-p", address.partition(":")[2], "-u"]
        asked = subprocess.run([*tcp, "bob@example.net", "-c"], input=newsletter(9))
        told = subprocess.run([*tcp, ann, "-L", "spam"], input=HAM)
        assert asked.returncode == 0 != told.returncode


@pytest.mark.parametrize(
    "command", [TRAIN, ("serve", "--models", "m"), ("status", "--models", "m")]
)
def test_models_and_model_exclude_each_other(command):
    assert "exclude each other" in error(*command, "--model", "a.npz")


@pytest.mark.parametrize("through", ["models", "export"])
def test_nothing_particular_is_in_a_site_model(vmail, home, through):
    for n in range(9):
        anyone, subject = b"p%d@h%d.example" % (n, n), b"matter %d" % n
        ann = [
            letter(b"oneuser", anyone, subject, n),
            letter(b"onethread", anyone, subject, 10 + n, b"References: <root@a.example>\n"),
            letter(b"onesubject", anyone, b"Re: " * n + b"plans", 20 + n),
            letter(b"onesender", b"doctor@clinic.example", subject, 30 + n),
            letter(b"everyone planted", anyone, subject, 40 + n),
        ]
        others = [*ann[1:4], letter(b"everyone", anyone, subject, 50 + n)]
        planted = [letter(b"oneuser onesender onethread", anyone, subject, 60 + n)]
        for name, found in zip(NAMES, (ann, others + planted, others), strict=True):
            for number, raw in enumerate(found):
                put(vmail / name, f"Maildir/cur/s{n}-{number}:2,S", raw)
    if through == "models":
        output(*TRAIN)
    else:
        output("train", *vmail.glob("*/Maildir"))
        (home / "models").mkdir()
        output("export", "--site", "models/site.npz")
    site = home / "models/site.npz"
    secrets = [b"oneuser", b"onethread", b"onesubject", b"onesender", b"planted", b"kites"]
    assert not any(secret in site.read_bytes() for secret in secrets)
    assert not np.isin(keys_of(secrets, BODY), np.load(site)["keys"]).any()
    assert np.isin(keys_of([b"everyone"], BODY), np.load(site)["keys"]).all() or through == "export"
    assert "claim" in output("export", "--model", site)


def test_one_users_odd_labels_junk_nobody_elses_mail(vmail):
    for number, raw in enumerate(demo_mail()[0] * 3):
        odd = raw.replace(b"From: ", b"From: u%d@x%d.example\nOld: " % (number, number), 1)
        put(vmail, f"dan/Maildir/.Junk/cur/{number}:2,S", odd)
    output(*TRAIN)
    assert np.load("models/site.npz")["frequencies"][:, 1].max() <= 30
    spamnb.train(model="new.npz", base="models/site.npz")
    assert spamnb.Classifier.open("new.npz").classify(HAM).verdict == "ham"


def test_an_encrypted_maildir_is_named_with_the_way_that_works(home):
    for number in range(2):
        put(home, f"Maildir/cur/{number}:2,S", b"CRYPTED\x03\x07\x02" + bytes(range(256)))
    said = run("train", "Maildir").stderr
    assert b"mail_crypt" in said and b"IMAP" in said and b"not mail" not in said


@pytest.mark.parametrize("name", [".Linked", "cur/linked:2,S", "cur/hard:2,S"])
def test_nothing_is_learned_through_a_link_inside_a_store(vmail, name):
    require(os.geteuid() == 0, "root, to give a store away")
    own = put(vmail / "eve/Maildir", "cur/own:2,S", HAM)
    for path in (own, vmail / "eve/Maildir"):
        os.chown(path, pwd.getpwnam("nobody").pw_uid, -1)
    link, target = vmail / "eve/Maildir" / name, vmail / "ann/Maildir"
    target = target if name == ".Linked" else target / "cur/1:2,S"
    link.hardlink_to(target) if "hard" in name else link.symlink_to(target)
    assert b"belongs to another user" in run(*TRAIN, check=3).stderr
    assert "eve@example.net: 1 ham" in output("status", "--models", "models")


def test_a_user_cannot_link_to_anothers_mail(vmail):
    require(os.geteuid() == 0, "root, to give a link away")
    (vmail / "eve").mkdir()
    (link := vmail / "eve/Maildir").symlink_to(vmail / "ann/Maildir")
    os.lchown(link, pwd.getpwnam("nobody").pw_uid, -1)
    assert b"another user's mail" in run(*TRAIN, check=3).stderr
    assert "eve@example.net: 0 ham" in output("status", "--models", "models")
