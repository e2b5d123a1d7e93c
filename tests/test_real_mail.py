"""The outside corpora."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import spamnb
from spamnb.judging import delivery
from spamnb.mail import mime, reader
from spamnb.mail.content import Content
from spamnb.mail.headers import Message
from tests.bench import common
from tests.bench.durability import is_intact
from tests.delivery_agents import delivered, documented_recipe, procmail
from tests.support import corpus, output, put


def test_procmail_sorts_real_mail(home):
    """Delivers a sample of the held-out mail, or all of it with SPAMNB_FULL=1."""
    corpus("spamassassin")
    train, test = common.split(common.read_index("spamassassin"))
    for is_spam, path in train:
        put(home / "Maildir" / (".Junk" * is_spam), f"cur/{path.name}:2,S", path.read_bytes())
    output("train", "Maildir")
    sent = {
        path.read_bytes(): is_spam
        for is_spam, path in test[: None if os.environ.get("SPAMNB_FULL") else 500]
    }
    with ThreadPoolExecutor(2) as agents:
        list(agents.map(procmail(home, documented_recipe("README.md", "filter")), sent))

    def as_delivered(raw):  # procmail drops the envelope, and ends the mail with an empty line
        return (raw.partition(b"\n")[2] if raw.startswith(b"From ") else raw).rstrip(b"\n")

    labels = {as_delivered(raw): is_spam for raw, is_spam in sent.items()}
    inbox, junk = (
        [raw.partition(b"\n")[2].rstrip(b"\n") for raw in delivered(home / "Maildir" / name)]
        for name in ("", ".Junk")
    )
    assert sorted(inbox + junk) == sorted(labels)
    spam, caught = sum(labels.values()), sum(labels[raw] for raw in junk)
    print(f"{len(junk) - caught} of {len(labels) - spam} ham and {caught} of {spam} spam in Junk")
    assert len(junk) - caught <= max(1, 0.002 * (len(labels) - spam))
    assert caught >= 0.85 * spam


@pytest.mark.parametrize(
    ("name", "order", "most"),
    [
        ("spamassassin", "time", 0.1),
        ("ccert-text", "shuffled", 0.025),
        ("enron-text", "shuffled", 0.015),
    ],
)
def test_accuracy_from_an_empty_model(name, order, most):
    figures = json.loads(output("eval", "--json", "--index", corpus(name) / f"{order}.index"))
    assert figures["messages"]["ham"] + figures["messages"]["spam"] == len(common.read_index(name))
    assert figures["one_minus_roca_percent"] <= most


def test_the_model_of_all_spamassassin_is_under_2_mb(model):
    spamnb.train(corpus("spamassassin"), model="all.npz")
    assert os.path.getsize("all.npz") <= 2_000_000


@pytest.mark.parametrize("name", ["mime-samples", "spam-2026"])
def test_every_message_gets_a_verdict_and_passes_intact(classifier, name):
    paths = list(corpus(name).rglob("*.eml"))
    assert len(paths) > 100
    for raw in (path.read_bytes() for path in paths):
        marked, cause = delivery.stamped(raw, lambda: classifier)
        assert not cause and is_intact(raw, marked)


def test_decoded_text_agrees_with_mail_parsers():
    def words(text):
        return " ".join(text.split())

    differing = set()
    for path in corpus("mime-samples").rglob("*.json"):
        message, parts = (
            Message(path.with_suffix(".eml").read_bytes()),
            json.loads(path.read_text())["parts"],
        )
        subjects = [
            h["value"]["Text"]
            for h in parts[0]["headers"]
            if h["name"] == "subject" and h["value"] != "Empty"
        ]
        assert words(reader.read(message).subject) == words("".join(subjects))
        ours = {
            "",
            *(
                words(part.text())
                for part in mime.parse(message, Content()).leaves()
                if part.is_text
            ),
        }
        if (
            not {
                words(part["body"].get("Text") or part["body"].get("Html") or "") for part in parts
            }
            <= ours
        ):
            differing.add(f"{path.parent.name}/{path.stem}")
    # Invalid base64, and the reasons are in docs/reading.md.
    assert differing == {"rfc/000", "thirdparty/002", "thirdparty/005"}
