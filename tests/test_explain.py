"""`explain` and `review`, as a person reads them."""

import json
import re
import shlex
import subprocess
import time

import pytest
from wcwidth import wcswidth

import spamnb
from spamnb.cli import explanation
from spamnb.mail.headers import Message
from spamnb.mail.identity import identify
from tests.bench import common
from tests.support import (
    DEMO,
    HAM,
    SPAM,
    SPAMNB,
    UNSURE,
    corpus,
    demo_mail,
    error,
    mail,
    output,
    program,
    put,
    records,
    stamped,
    tokens,
)


def weights(lines):
    return [float(found[1]) for line in lines if (found := re.search(r" ([-+]\d+\.\d\d)$", line))]


@pytest.mark.parametrize("name", ["spamassassin", "ccert-text", "enron-text", "modern"])
def test_real_explanations_fit_the_screen_and_add_up(name):
    corpus(name)
    labelled = common.read_index(name)
    classifier = common.trained_on(labelled[:1000])
    for _label, path in labelled[-100:]:
        why, seen = classifier.examine(Message(path.read_bytes()))
        lines = explanation.for_verdict(why, seen, classifier.settings, spare_lines=2)
        assert len(lines) + 2 < 24 and max(map(wcswidth, lines)) < 80
        *shares, score = weights(lines)
        assert sum(shares) == pytest.approx(score) == round(why.result.log_odds, 2)
        words = [line.split("  ")[2] for line in lines if re.match(r"    \S", line)]
        assert len(set(words)) == len(words) and min(map(len, words), default=2) > 1
        rest = weights(line for line in lines if line.startswith("  the rest"))
        assert all(abs(each) < max(0.5, *map(abs, shares)) for each in rest)


def test_it_reads_from_the_top_and_its_command_corrects_the_verdict(model, home):
    lines = output("explain", put(home, "a b", SPAM).name).splitlines()
    assert [line.split()[0] for line in lines[:4]] == ["spam", "From:", "Subject:", "This"]
    assert sum("a link to promo74.example.net" in line for line in lines[5:]) == 1
    assert any(re.fullmatch(r"    viagra \(written v1agra\) +3 +0", line) for line in lines)
    assert "after:  ham" in output(*shlex.split(lines[-1].partition(": spamnb")[2]))


def test_a_word_has_its_shares_added_up_and_plain_counts(model):
    evidence = json.loads(output("explain", "--json", stdin=SPAM))["evidence"]
    pieces = [piece for piece in evidence if piece["token"].removeprefix("... ") == "viagra"]
    ham, spam = (
        sum("viagra" in tokens(raw)["body"] + tokens(raw)["subject"] for raw in each)
        for each in demo_mail()
    )
    assert len(pieces) > 2 and {tuple(piece["messages"]) for piece in pieces} == {(spam, ham)}
    share = sum(piece["log_odds"] for piece in pieces)
    shown = output("explain", "--top", "30", stdin=SPAM)
    assert re.search(rf"viagra \(written v1agra\) +{spam} +{ham} +\{share:+.2f}", shown)
    assert len(output("explain", "--all", stdin=SPAM).splitlines()) == len(evidence) + 4


def test_chinese_shows_as_words_with_counts(model):
    assert re.search(
        r"发票 +\d+ +0 ", output("explain", "--top", "20", DEMO / "unseen/spam-chinese.eml")
    )


def test_an_unsure_verdict_says_why(model):
    assert "Unsure: the evidence is" in output("explain", stdin=UNSURE)
    cautious = output("explain", "--spam-cutoff", "0.9999", stdin=SPAM)
    assert "because too little good mail" in " ".join(cautious.split())


def test_text_shows_the_message_as_it_was_read(model):
    raw = mail("<p>Fr\u200bee money, thanks</p><p hidden>zebrafish</p>", subtype="html")
    shown = output("explain", "--text", stdin=raw)
    assert (
        "[+money+]" in shown and "[-thanks-]" in shown and "Free" in shown and "zebra" not in shown
    )


def test_review_in_a_real_terminal(model, maildir, home, shallow_folder):
    put(maildir, "cur/1:2,S", SPAM)
    put(maildir, "new/2", stamped("unsure", HAM))
    tmux = [program("tmux"), "-S", shallow_folder / "tmux", "-f", "/dev/null"]

    def screen(keys, expected):
        subprocess.run([*tmux, "send-keys", *keys], check=True)
        for _ in range(600):
            text = subprocess.check_output([*tmux, "capture-pane", "-p"], text=True).rstrip()
            if re.search(expected + "$", text, re.DOTALL):
                return text
            time.sleep(0.05)
        pytest.fail(text)

    def corrections():
        found = [records(model).get(identify(Message(raw))) for raw in (SPAM, HAM)]
        return [record.label if record and record.corrected else None for record in found]

    start = [f"clear; {SPAMNB} review Maildir", "Enter"]
    subprocess.run([*tmux, "new-session", "-d", "-x", "80", "-y", "24", "sh"], check=True)
    try:
        first = screen(start, "1 of .*uit:")
        assert "Cheap v1agra" in first and "Lowest price" in first and "Learned as ham" in first
        screen("s", "2 of .*uit:")
        assert corrections() == ["spam", None]
        screen("u", "undo.*1 of .*uit:")
        assert corrections() == [None, None]
        screen("s", "undo.*2 of .*uit:")
        screen("q", r"Learned 1 as spam.*[#$]")
        shown, number = screen(start, r"\ALook[^\n]*\n. 1 of .*uit:"), 1
        while "Re: review of the draft" not in shown:
            assert "Cheap v1agra" not in shown
            shown = screen("k", f" {(number := number + 1)} of .*uit:")
        subprocess.run([*tmux, "send-keys", "h"], check=True)
        screen([], "uit: ham\n.*")
        screen("q", "1 as good mail.*")
        assert corrections() == ["spam", "ham"]
    finally:
        subprocess.run([*tmux, "kill-server"])
    assert "needs a terminal" in error("review")
    assert spamnb.Classifier.open().classify(SPAM).verdict == "spam"
