"""A site model under the user's own, and sorting into folders."""

import json
import os
import stat

import numpy as np
import pytest

import spamnb
from tests.support import HAM, SPAM, demo_mail, error, mail, output, put, run


@pytest.fixture
def site(model, home):
    output("export", "--site", home / "site.npz")
    assert "site model site.npz" in output("train", "--base", "site.npz", "--model", "user.npz")
    return home / "site.npz"


def result(raw, model="user.npz"):
    return spamnb.Classifier.open(model).classify(raw)


def test_a_new_user_gets_the_sites_verdicts(site):
    for raw, verdict in ((SPAM, "spam"), (HAM, "ham")):
        assert result(raw).verdict == verdict
        assert result(raw, site).verdict == verdict


def test_a_site_does_not_junk_mail_unlike_its_own_until_corrected(site):
    unknown = " ".join(f"слово{chr(0x430 + n // 20)}{chr(0x430 + n % 20)}" for n in range(60))
    foreign = f"From: a@почта.example\nSubject: {unknown[:60]}\n\n{unknown}\n".encode()
    assert result(foreign).verdict == result(foreign, site).verdict == "unsure"
    why = json.loads(output("explain", "--json", "--model", "user.npz", stdin=foreign))
    assert sum(piece["log_odds"] for piece in why["evidence"]) == pytest.approx(why["log_odds"])
    assert spamnb.learn(foreign, "spam", model="user.npz").after.verdict == "spam"


def test_an_export_is_small_and_readable_by_all(model, home):
    output("export", "--site", "site.npz")
    assert len(np.load("site.npz")["keys"]) < len(np.load(model)["keys"]) / 3
    assert stat.S_IMODE(os.stat("site.npz").st_mode) == 0o644
    assert "of its own" in error("export", "--site", model)


def test_an_export_does_not_name_the_site_model_beneath_it(site, home):
    output("export", "--model", "user.npz", "--site", "shared.npz")
    assert bytes(site) not in (home / "shared.npz").read_bytes()


def test_one_correction_overrules_the_site_for_that_user_only(site):
    before = site.read_bytes()
    assert spamnb.learn(SPAM, "ham", model="user.npz").after.verdict == "ham"
    assert site.read_bytes() == before
    assert sum(result(raw).probability > 0.5 for raw in demo_mail()[1]) > 20
    why = json.loads(output("explain", "--json", "--model", "user.npz", stdin=SPAM))
    assert sum(piece["from_site"] for piece in why["evidence"]) > 0 > why["log_odds"]
    assert "from the site model" in output("explain", "--model", "user.npz", stdin=SPAM)


def test_a_user_with_only_ham_still_catches_spam(site, maildir):
    spamnb.train(ham=[maildir], model="user.npz")
    assert result(SPAM).verdict == "spam"


def test_a_retrained_site_takes_effect_by_itself(site, maildir):
    spamnb.train(ham=[maildir / ".Junk"], spam=[maildir], model="reversed.npz")
    output("export", "--model", "reversed.npz", "--site", site)
    assert result(SPAM).verdict == "ham"


def test_a_missing_site_is_named_and_mail_is_still_delivered(site):
    site.unlink()
    assert run("filter", "--model", "user.npz", stdin=SPAM).stdout.startswith(b"X-Spamnb: unsure")
    assert "NOT IN USE" in output("status", "--model", "user.npz")
    assert str(site).encode() in run("doctor", "--model", "user.npz", check=3).stdout
    output("train", "--no-base", "--model", "user.npz")
    assert "Site model" not in output("status", "--model", "user.npz")


TOPICS = {
    "": "dinner weekend garden photos",
    ".Lists.debian": "package upload kernel maintainer",
    ".Caf&AOk- club": "espresso beans roast grinder",
}


def lay_out_topics(maildir):
    for folder, words in TOPICS.items():
        for number in range(8):
            put(maildir / folder, f"cur/{number}:2,S", mail(f"{words} {number}", subject=words[:9]))
    put(maildir, ".Junk/cur/1", SPAM)
    put(maildir, ".`id`/cur/1", HAM)


@pytest.fixture
def sorting(home):
    lay_out_topics(home / "topics")
    output("train", "--folders", "topics", "--model", "sort.npz")
    return ("--model", "sort.npz")


def test_sort_prints_the_folder_as_named_on_disk(sorting):
    for folder, words in TOPICS.items():
        assert (
            output("sort", *sorting, stdin=mail(words, subject=words[:9]))
            == f"{folder or 'INBOX'}\n"
        )
    unsure = json.loads(output("sort", *sorting, "--json", stdin=mail("nothing known")))
    assert unsure["folder"] == "INBOX"
    assert set(unsure["probabilities"]) == {folder or "INBOX" for folder in TOPICS}
    assert sum(unsure["probabilities"].values()) == pytest.approx(1)


def test_explain_sets_the_winner_against_the_runner_up(sorting):
    why = json.loads(output("explain", *sorting, "--json", stdin=mail("kernel upload")))
    odds = why["probabilities"][".Lists.debian"] / why["probabilities"][why["runner_up"]]
    assert sum(piece["log_odds"] for piece in why["evidence"]) == pytest.approx(
        np.log(odds), abs=0.05
    )
    assert "kernel" in output("explain", *sorting, stdin=mail("kernel upload"))


def test_moving_a_message_retrains_it(sorting, home):
    moved = (home / "topics/cur/1:2,S").rename(home / "topics/.Lists.debian/cur/moved:2,S")
    assert "1 relabelled" in output("train", "--folders", "topics", *sorting)
    assert output("sort", *sorting, moved) == ".Lists.debian\n"


def test_a_model_whose_last_folder_was_forgotten_says_so(sorting, home):
    output("forget", *(home / "topics" / name for name in TOPICS if name), *sorting)
    assert output("sort", *sorting, stdin=HAM) == "INBOX\n"
    assert "no folder besides the Inbox" in error("explain", *sorting, stdin=HAM)
    assert "8 INBOX" in output("status", *sorting)


def test_the_two_kinds_of_model_are_not_confused(sorting, model, maildir):
    assert "is a sorting model" in error("classify", *sorting, stdin=HAM)
    assert "is a sorting model" in error("train", maildir, *sorting)
    assert "is a sorting model" in error("train", "--base", "sort.npz")
    assert "is a spam model" in error("sort", stdin=HAM)
    assert "is a spam model" in error("train", "--folders", "topics")
