"""Every kind of mail store, and the roles of its folders."""

import bz2
import gzip
import io
import random
import struct
from importlib import import_module

import lz4.block
import lz4.frame
import pytest

import spamnb
from spamnb.mailboxes import mbox, names, opening
from tests.support import (
    ENVELOPE,
    HAM,
    SPAM,
    as_mbox,
    contents,
    demo_mail,
    error,
    mail,
    output,
    put,
    run,
)

zstd = import_module(opening._MODULES[b"\x28\xb5\x2f\xfd"])


def dovecot_lz4(raw):
    blocks = [
        lz4.block.compress(raw[i : i + 200], store_size=False) for i in range(0, len(raw), 200)
    ]
    framed = b"".join(struct.pack(">I", len(block)) + block for block in blocks)
    return b"Dovecot-LZ4\x0d\x2a\x9b\xc5" + struct.pack(">I", 200) + framed


PACKERS = (gzip.compress, bz2.compress, zstd.compress, lz4.frame.compress, dovecot_lz4, bytes)


def each(pattern, change=lambda raw, _number: raw):
    return lambda messages: {pattern.format(n): change(raw, n) for n, raw in enumerate(messages, 1)}


def emlx(raw, _number):
    return b"%d   \n%b<plist><key>flags</key><integer>1</integer></plist>" % (len(raw), raw)


STORES = {
    "nested Maildirs": (each("INBOX/cur/{}:2,S"), each("[Gmail]/Spam/new/{}")),
    "compressed": (
        each("cur/{},S=9:2,S", lambda raw, n: PACKERS[n % 6](raw)),
        each(".INBOX.Junk/cur/{}:2,", lambda raw, n: PACKERS[n % 6](raw)),
    ),
    "mbox": (
        lambda ham: {"work-2026": as_mbox(ham)},
        lambda spam: {"Junk.gz": gzip.compress(as_mbox(spam))},
    ),
    "Thunderbird": (
        lambda ham: (
            {"Inbox": as_mbox(ham[1:]).replace(b"\n", b"\r\n"), "Inbox.msf": b"//", "Trash": b""}
            | {"Inbox.sbd/Work": as_mbox(ham[:1]), "Inbox.sbd/Work.msf": b"//"}
        ),
        lambda spam: {
            "Junk": as_mbox([*spam, b"X-Mozilla-Status: 0009\n" + HAM]),
            "Junk.msf": b"//",
        },
    ),
    "MH": (lambda ham: each("inbox/{}")(ham) | {"inbox/,99": SPAM}, each("spam/{}")),
    "Apple": (each("INBOX.mbox/Messages/{}.emlx", emlx), each("Junk.mbox/Messages/{}.emlx", emlx)),
    "corpus": (each("ham/{}.eml"), each("spam/{}.EML", lambda raw, _number: ENVELOPE + raw)),
}


@pytest.mark.parametrize("store", STORES)
def test_the_same_mail_gives_the_same_model_from_any_store(model, home, store):
    for lay_out, messages in zip(STORES[store], demo_mail(), strict=True):
        for name, data in lay_out(messages).items():
            put(home / "store", name, data)
    summary = spamnb.train("store", model="other.npz")
    assert (summary.new, summary.problems) == (56, [])
    assert contents("other.npz") == contents(model)
    assert spamnb.train("store", model="other.npz").known == 56


def test_mbox_splits_alike_wherever_its_chunks_end(monkeypatch):
    choose = random.Random(3)
    lines = ["From here on, prose\n", "\n", "text " * 30 + "\n", "Note: x\n", ">From quoted\n"]
    for _ in range(100):
        messages = [ENVELOPE + mail("".join(choose.choices(lines, k=9))) for _ in range(5)]
        monkeypatch.setattr(mbox, "_CHUNK", choose.randint(1, 900))
        assert list(mbox.messages(io.BytesIO(b"".join(messages)))) == messages


def test_a_quoted_from_line_is_the_same_message(model, home):
    raw = mail("From the start\n")
    spamnb.learn(raw, "ham")
    put(home, "a.mbox", as_mbox([raw.replace(b"\nFrom the", b"\n>From the")]))
    assert spamnb.train(ham=["a.mbox"]).known == 1


@pytest.mark.parametrize(
    ("role", "folders"),
    [
        ("spam", ".JUNK|INBOX.Junk|Junk E-mail|.[Gmail].Spam|.Junk.Old|.&V4NXPpCuTvY-|迷惑メール"),
        ("spam", ".Courrier ind&AOk-sirable|Correo no deseado|.&BCEEPwQwBDw-|Spamverdacht"),
        ("trash", "Deleted Items|.Trash.Junk|Удалённые|ゴミ箱|Papelera"),
        ("skip", ".Junk.Unsure|.[Gmail].Important|All Mail|Outbox"),
        ("sent", "已发送|Éléments envoyés|.Sent.2025|[Gmail].Sent Mail"),
        ("skip", ".Entw&APw-rfe|Quarantine"),
        (None, ".Archive.2026|.Lists.spamassassin|Important|Sentinel|.R&-D|Junkyard"),
    ],
)
def test_roles_come_from_names(role, folders):
    assert {names.role_of(names.levels(name)) for name in folders.split("|")} == {role}


def roles(*arguments):
    lines = output("train", "--dry-run", *arguments).splitlines()
    return {path.removeprefix("Maildir/"): role for role, path in map(str.split, lines)}


def test_overrides_reach_subfolders_and_a_dry_run_learns_nothing(maildir, home):
    for name in (".Ads", ".Ads.Old", ".Archive.2025"):
        put(maildir, f"{name}/cur/1", HAM)
    assert roles("Maildir", "--spam", "Maildir/.Ads", "--skip", "Archive", "--ham", "Maildir/.Sent") == {
        "Maildir": "ham", ".Ads": "spam", ".Ads.Old": "spam", ".Archive": "skip",
        ".Archive.2025": "skip", ".Junk": "spam", ".Sent": "ham", ".Trash": "skip",
    }  # fmt: skip
    assert not (home / ".local").exists()


def test_junk_and_trash_are_not_ham_for_lying_below_a_ham_path(maildir):
    found = roles("--ham", "Maildir")
    assert (found["Maildir"], found[".Junk"], found[".Trash"]) == ("ham", "skip", "skip")
    assert roles("--ham", "Maildir", "--spam", "Maildir/.Junk")[".Junk"] == "spam"
    assert roles("Maildir/.Junk") == {".Junk": "spam"}


def test_what_is_not_live_mail_is_never_learned(model, maildir):
    for name in ("tmp/1", "dovecot.index", "cur/.hidden", "cur/2:2,ST", "cur/3:2,D", "sieve/4"):
        put(maildir, name, mail(name))
    put(maildir, "cur/5:2,S", b"\x89PNG not mail")
    put(maildir, "cur/6:2,S", gzip.compress(HAM)[:40])
    put(maildir, "cur/7:2,S", gzip.compress(HAM + bytes(65 << 20), 1))
    put(maildir, "cur/8,S=1:2,S", HAM)
    (maildir / "cur" / "9").symlink_to("gone")
    done = run("train", maildir, check=0)
    assert b"1 new, 0 relabelled, 56 already known, 6 skipped" in done.stdout
    for cause in (b"not mail", b"damaged", b"64 MiB", b"vanished"):
        assert cause in done.stdout and cause in done.stderr


def test_a_wrong_path_creates_nothing(home):
    put(home, "Maildir/cur/1", HAM)
    assert "no such file" in error("train", "Maildri")
    assert "--ham or --spam" in error("train", "Maildir/cur/1")
    assert not (home / ".local").exists()
