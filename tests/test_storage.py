"""Files that are private, checked, atomic, and open in every later release."""

import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import stat
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest

import spamnb
from spamnb.storage import model_file
from tests.bench import durability
from tests.support import (
    FIXTURES,
    HAM,
    SPAM,
    SPAMNB,
    contents,
    error,
    mail,
    output,
    put,
    records,
    require,
    run,
)


def rewrite(model, save=np.savez, **changes):
    arrays = dict(np.load(model))
    header = json.loads(arrays["header"].tobytes()) | changes
    save(model, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def test_both_files_are_private_and_numpy_opens_the_model(maildir, home):
    output("train", maildir, umask=0)
    folder = home / ".local/share/spamnb"
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}
    assert modes == {"spamnb": 0o700, "model.npz": 0o600, "model.ledger": 0o600}
    with np.load(folder / "model.npz", allow_pickle=False) as arrays:
        assert arrays["counts"].shape == (len(arrays["keys"]), 2)


def test_without_its_ledger_a_model_serves_but_is_not_overwritten(model, maildir):
    model.with_suffix(".ledger").unlink()
    before = model.read_bytes()
    assert "viagra" in output("explain", stdin=SPAM)
    for arguments in (["train", maildir], ["train", "--ham", "-"], ["forget", "-"], ["rebuild"]):
        assert "is gone" in error(*arguments, stdin=HAM)
    assert (model.read_bytes(), os.listdir(model.parent)) == (before, ["model.npz"])


def test_newer_files_are_refused_and_left_alone(model, maildir):
    good = model.read_bytes()
    rewrite(model, format=model_file.FORMAT + 1)
    newer = model.read_bytes()
    for arguments in (["classify"], ["train", maildir], ["rebuild"]):
        assert "upgrade" in error(*arguments, stdin=HAM)
    assert model.read_bytes() == newer
    model.write_bytes(good)
    with closing(sqlite3.connect(model.with_suffix(".ledger"))) as database:
        database.execute("PRAGMA user_version = 99")
    assert "upgrade" in error("train", maildir)


def test_rebuild_restores_a_damaged_or_missing_model(model, maildir):
    good = contents(model)
    model.write_bytes(b"junk")
    assert "spamnb rebuild" in error("train", maildir)
    output("rebuild")
    assert contents(model) == good
    model.unlink()
    assert "spamnb rebuild" in error("classify", stdin=HAM)


@pytest.mark.parametrize("single", [True, False])
def test_a_ledger_restored_from_an_older_backup_is_noticed(model, home, single):
    ledger = model.with_suffix(".ledger")
    backup = ledger.read_bytes()
    spamnb.train(ham=[put(home, "lost/1", mail("since the backup")).parent])
    ledger.write_bytes(backup)
    assert b"restored from a backup" in run("doctor", check=3).stdout
    path = put(home, "new/1", mail("zebrafish zebrafish"))
    output("train", "--spam", path if single else path.parent)
    assert "28 ham, 29 spam" in output("status") and "zebrafish" in output("export")
    assert b"backup" not in run("doctor").stdout


def test_a_damaged_ledger_is_named(model, maildir):
    model.with_suffix(".ledger").write_bytes(b"junk" * 2000)
    assert "model.ledger is damaged" in error("train", maildir)


def test_damage_gives_an_error_or_the_true_score(model):
    choose, good, errors = random.Random(8), model.read_bytes(), 0
    expected = spamnb.Classifier.open(model).classify(SPAM)
    for _ in range(300):
        place = choose.choice(
            [
                choose.randrange(len(good)),
                choose.randrange(1500),
                len(good) - choose.randint(1, 500),
            ]
        )
        rest = choose.choice(
            [b"", bytes([good[place] ^ 1 << choose.randrange(8)]) + good[place + 1 :]]
        )
        model.unlink()
        model.write_bytes(good[:place] + rest)
        try:
            assert spamnb.Classifier.open(model).classify(SPAM) == expected
        except spamnb.ModelError:
            errors += 1
    assert errors > 200


@pytest.mark.parametrize("trick", ["compressed", "pickle", "classes", "totals", "fifo"])
def test_a_strangers_file_is_refused(model, trick):
    if trick == "compressed":
        rewrite(model, np.savez_compressed)
    elif trick == "pickle":
        np.savez(model, header=np.array([print], object))
    elif trick == "fifo":
        model.unlink()
        os.mkfifo(model)
    else:
        rewrite(model, **{trick: ["a"] * 5000 if trick == "classes" else [float("nan"), -1]})
    assert "damaged" in error("classify", stdin=HAM)


def test_a_link_stays_a_link_and_the_mode_stays(model, home):
    (home / "link.npz").symlink_to(model)
    model.chmod(0o640)
    spamnb.learn(HAM, "spam", model="link.npz")
    assert (home / "link.npz").is_symlink() and len(records(model)) == 57
    assert stat.S_IMODE(model.stat().st_mode) == 0o640


def test_root_leaves_the_files_with_their_user(maildir, home):
    require(os.geteuid() == 0, "root")
    (home / "user").mkdir()
    os.chown(home / "user", 1234, 1234)
    model = home / "user/data/model.npz"
    spamnb.train(maildir, model=model)
    spamnb.forget(maildir / ".Archive", model=model)
    assert {(p.stat().st_uid, p.stat().st_gid) for p in (home / "user").rglob("*")} == {
        (1234, 1234)
    }


@pytest.mark.parametrize("kilobytes", [0, 20, 70, 200])
def test_a_full_disk_loses_nothing(model, maildir, kilobytes):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (kilobytes << 10,) * 2)

    for number in range(60):
        put(maildir, f"cur/{number}", HAM + b" ".join(b"w%d" % (number * n) for n in range(90)))
    before = model.read_bytes()
    error("train", maildir, preexec_fn=fill_disk)
    assert model.read_bytes() == before
    assert "88 ham" in output("train", maildir)
    assert sorted(os.listdir(model.parent)) == ["model.ledger", "model.npz"]


def test_the_model_and_its_folder_are_synced_around_the_rename(model, monkeypatch):
    events, fsync, replace = [], os.fsync, os.replace
    monkeypatch.setattr(
        os, "fsync", lambda fd: events.append(stat.S_ISDIR(os.fstat(fd).st_mode)) or fsync(fd)
    )
    monkeypatch.setattr(os, "replace", lambda *paths: events.append("rename") or replace(*paths))
    spamnb.learn(HAM, "spam")
    assert events == [False, "rename", True]


def test_ctrl_c_stops_the_workers_cleanly(home):
    for number in range(4000):
        put(home / "many", str(number), HAM + b"word%d " % number * 400)
    command = [SPAMNB, "train", "--ham", "many", "--model", "m.npz", "--jobs", "2"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True)
    while not os.path.exists("m.ledger") or os.path.getsize("m.ledger") < 100_000:
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == (b"spamnb: interrupted\n", 130)
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    assert spamnb.train(ham=["many"], model="m.npz").class_sizes == {"ham": 4000}


def test_a_large_message_is_read_under_a_memory_cap(model):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (700 << 20,) * 2)

    raw = SPAM + b"lorem ipsum dolor sit amet, consectetur adipiscing\n" * 1_200_000
    assert run("classify", stdin=raw, preexec_fn=cap).returncode in (0, 2)


def test_kills_concurrent_learns_and_mutations_lose_nothing():
    assert durability.kills(12, seed=1)["failures"] == 0
    assert durability.concurrent_learns(32)["failures"] == 0
    assert durability.mutations(3000, seed=1)["failures"] == 0


@pytest.mark.parametrize("version", sorted(os.listdir(FIXTURES)))
def test_released_formats_open_whole(home, version):
    model = shutil.copytree(FIXTURES / version, home / "old") / "model.npz"
    classifier = spamnb.Classifier.open(model)
    assert (classifier.classify(SPAM).verdict, classifier.classify(HAM).verdict) == ("spam", "ham")
    assert sum(bool(record.corrected) for record in records(model).values()) == 1
    assert "29 ham, 28 spam" in output("rebuild", "--model", model)
    assert spamnb.learn(mail(), "spam", model=model).class_sizes == {"ham": 29, "spam": 29}
