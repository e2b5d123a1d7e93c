"""Labels, corrections, forgetting, and the ledger's bound."""

import gc
import json
import random
import shlex

import pytest

import spamnb
from spamnb.bayes.model import Model
from spamnb.mailboxes.maildir import Maildir
from spamnb.tokens import tokenizer
from spamnb.tokens.vocabulary import Vocabulary
from tests.support import (
    HAM,
    SPAM,
    contents,
    demo_mail,
    error,
    mail,
    output,
    put,
    records,
    run,
    stamped,
)


def verdict(raw):
    return spamnb.Classifier.open().classify(raw).verdict


def test_the_order_of_training_does_not_matter(model, maildir):
    spamnb.train(ham=[maildir], model="days.npz")
    assert spamnb.Classifier.open("days.npz").classify(HAM).verdict == "unsure"
    spamnb.train(spam=[maildir / ".Junk"], model="days.npz", jobs=1)
    assert contents("days.npz") == contents(model)


def test_any_history_of_labelling_and_forgetting_gives_the_model_of_its_result(home):
    choose, messages, labels = random.Random(4), [raw for part in demo_mail() for raw in part], {}
    for round_number in range(12):
        chosen, label = choose.sample(range(56), 15), choose.choice(["ham", "spam", None])
        for number in chosen:
            put(home / f"{round_number}", str(number), messages[number])
        if label:
            spamnb.train(**{label: [f"{round_number}"]}, model="long.npz")
        elif labels:
            spamnb.forget(f"{round_number}", model="long.npz")
        labels |= dict.fromkeys(chosen, label)
    for number, label in labels.items():
        if label:
            put(home / "result" / label, str(number), messages[number])
    spamnb.train("result", model="short.npz")
    assert contents("long.npz") == contents("short.npz")


def test_a_nightly_run_reads_and_changes_nothing_that_it_knows(model, maildir, monkeypatch):
    first, second = sorted((maildir / "cur").iterdir())[:2]
    first = first.rename(f"{first}:2,S")
    spamnb.train(maildir)
    before = model.read_bytes()
    first.rename(str(first).replace(",S", ",RS"))
    second.unlink()
    monkeypatch.setattr(Maildir, "read", lambda _self, entry: pytest.fail(f"read {entry.source}"))
    assert spamnb.train(maildir).known == 55
    assert model.read_bytes() == before


def test_a_copy_with_more_headers_counts_once_whichever_comes_first(model, maildir, home):
    put(home, "copy/1", b"Received: from relay.example.org\n" + demo_mail()[0][0])
    spamnb.train(ham=["copy"], model="other.npz")
    spamnb.train(maildir, model="other.npz")
    assert spamnb.train(ham=["copy"], model="other.npz").known == 1
    assert contents("other.npz") == contents(model)


def test_moving_relabels_and_trash_changes_nothing(model, maildir):
    path = put(maildir, ".Junk/cur/1:2,S", SPAM)
    spamnb.train(maildir)
    for folder, relabelled, expected in (
        (".Archive", 1, "ham"),
        (".Trash", 0, "ham"),
        (".Junk", 1, "spam"),
    ):
        path = path.rename(maildir / folder / "cur" / path.name)
        assert spamnb.train(maildir).relabelled == relabelled
        assert verdict(SPAM) == expected


def test_a_renamed_folder_relabels_but_corrects_nothing(model, maildir):
    spamnb.train(maildir)
    (maildir / ".Archive").rename(maildir / ".Spam")
    assert spamnb.train(maildir).relabelled == 7
    assert not any(record.corrected for record in records(model).values())


def test_a_message_under_both_labels_is_ham(model, maildir):
    for folder in ("", ".Junk/"):
        put(maildir, folder + "cur/1:2,S", HAM)
    done = run("train", maildir, check=0)
    assert b"both labels" in done.stderr and b"29 ham, 28 spam" in done.stdout


@pytest.mark.parametrize(
    ("name", "header", "waits"),
    [
        (".Junk/new/1", "spam", True),
        ("cur/1:2,P", "ham", True),
        ("new/1", "unsure", True),
        (".Junk/new/1", "ham", False),
        (".Archive/cur/1:2,", "unsure", False),
        (".Junk/cur/1:2,S", "spam", False),
    ],
)
def test_the_filter_does_not_teach_itself(model, maildir, name, header, waits):
    path = put(maildir, name, stamped(header, HAM))
    summary = spamnb.train(maildir)
    assert (summary.waiting, summary.new) == (waits, not waits)
    path.rename(path.parent.parent / "cur" / "1:2,S")
    assert spamnb.train(maildir).new == waits


@pytest.mark.parametrize("seen_first", [True, False])
@pytest.mark.parametrize("nightly", [["Maildir"], ["--spam", "Maildir/.Junk"]])
def test_a_correction_sticks_while_the_file_lies_in_junk(model, maildir, nightly, seen_first):
    put(maildir, ".Junk/cur/1:2,S", SPAM)
    if seen_first:
        output("train", *nightly)
    shown = output("train", "--ham", "-", stdin=SPAM.replace(b"\n", b"\r\n"))
    assert "before: spam" in shown and "after:  ham" in shown
    for night in range(2):
        put(maildir, f".Junk/cur/new{night}:2,S", mail(f"cheap pills {night}"))
        assert "1 new, 0 relabelled" in output("train", *nightly)
        assert verdict(SPAM) == "ham"
        assert (
            verdict(SPAM.replace(b"Lowest", b"Best").replace(b"Message-ID: <", b"Message-ID: <9"))
            != "spam"
        )


def test_a_correction_survives_two_copies_trained_in_separate_runs(model, home):
    for folder in ("good", "bad"):
        put(home / folder, "1", SPAM)
    spamnb.train(spam=["bad"])
    spamnb.learn(SPAM, "ham")
    spamnb.train(ham=["good"])
    assert spamnb.train(spam=["bad"]).corrections_kept == 1


def test_a_later_move_overrules_a_correction(model, maildir):
    path = put(maildir, "cur/1:2,S", SPAM)
    spamnb.learn(SPAM, "ham")
    spamnb.train(maildir)
    path.rename(maildir / ".Junk/cur/1:2,S")
    assert spamnb.train(maildir).relabelled == 1
    assert verdict(SPAM) == "spam"


@pytest.mark.parametrize("options", [{"spam_cutoff": 0.999}, {"ham_cutoff": 1e-4}, {"prior": 0.05}])
def test_a_correction_passes_the_users_own_cutoff(model, maildir, options):
    settings = spamnb.Settings(**options)
    assert spamnb.learn(HAM, "spam", settings=settings).after.verdict == "spam"
    assert spamnb.learn(SPAM, "ham", settings=settings).after.verdict == "ham"
    for chosen in (spamnb.Settings(), settings):  # a new cut-off reaches old corrections too
        spamnb.train(maildir, settings=chosen)
    classifier = spamnb.Classifier.open(settings=settings)
    assert [classifier.classify(raw).verdict for raw in (HAM, SPAM)] == ["spam", "ham"]


def test_a_used_classifier_frees_its_model_without_the_collector(model):
    def alive():
        return sum(isinstance(each, Model | Vocabulary) for each in gc.get_objects())

    gc.disable()
    try:
        before = alive()
        classifier = spamnb.Classifier.open()
        classifier.preload()
        classifier.explain(SPAM)
        del classifier
        assert alive() == before
    finally:
        gc.enable()


def test_learning_one_message_twice_changes_nothing(model):
    assert spamnb.learn(HAM, "spam").after.verdict == "spam"
    once = model.read_bytes()
    assert spamnb.learn(HAM, "spam").known == 1
    assert model.read_bytes() == once


def test_single_messages_alone_make_a_working_model():
    for ham, spam in zip(*demo_mail(), strict=True):
        spamnb.learn(ham, "ham")
        spamnb.learn(spam, "spam")
    assert (verdict(HAM), verdict(SPAM)) == ("ham", "spam")


@pytest.mark.parametrize(
    ("folder", "sizes"),
    [("Archive", "29 ham"), ("INBOX.Junk", "29 spam"), ("Papierkorb", "28 ham, 28 spam")],
)
def test_moved_to_follows_the_folders_name(model, folder, sizes):
    output("train", "--moved-to", folder, stdin=HAM)
    assert sizes in output("status")


def test_forget_leaves_no_word_behind(model, maildir):
    before, secrets = contents(model), [f"zebra{number}quartz" for number in range(900)]
    path = put(maildir, ".Junk/cur/secret:2,S", mail("\n".join(secrets), subject="zebrasubject"))
    spamnb.train(maildir)
    assert all(b"zebra1" in file.read_bytes() for file in model.parent.iterdir())
    assert output("forget", "-", stdin=path.read_bytes()) == "1 forgotten, 0 not known\n"
    assert not any(b"zebra" in file.read_bytes() for file in model.parent.iterdir())
    assert contents(model) == before
    assert output("forget", path) == "0 forgotten, 1 not known\n"


def test_the_oldest_mail_leaves_first_and_stays_out(model, maildir):
    spamnb.learn(mail("old", headers={"Date": "1 Jan 2001 00:00 +0000"}), "ham")
    arrivals = sorted(r.arrived for r in records(model).values() if r.label == "ham")
    assert "10 ham, 10 spam" in output("train", maildir, "--ledger-limit", "10")
    kept = sorted(r.arrived for r in records(model).values() if r.label == "ham")
    assert kept == arrivals[:1] + arrivals[-9:]
    before = model.read_bytes()
    assert "0 new" in output("train", maildir, "--ledger-limit", "10")
    assert model.read_bytes() == before


def test_a_new_tokenizer_rereads_what_exists_and_keeps_the_rest(model, maildir, monkeypatch):
    spamnb.train(maildir)
    next((maildir / "cur").iterdir()).unlink()
    monkeypatch.setattr(tokenizer, "VERSION", tokenizer.VERSION + 1)
    assert verdict(SPAM) == "spam"
    spamnb.train(maildir)
    versions = sorted(record.tokenizer for record in records(model).values())
    assert versions == [tokenizer.VERSION - 1] + [tokenizer.VERSION] * 55


def test_audit_finds_a_wrong_label_and_its_command_mends_it(model, maildir):
    path = put(maildir, "cur/it's 1:2,S", SPAM)
    spamnb.train(maildir)
    assert json.loads(output("audit", "--json", "--top", "1"))["source"] == str(path)
    lines = output("audit", "--top", "1").splitlines()
    assert "Cheap v1agra" in lines[3]
    assert "1 relabelled" in output(*shlex.split(lines[4])[1:])


def test_one_file_that_is_not_mail_is_an_error(model):
    assert "not mail" in error("train", "--spam", "-", stdin=b"just words")
