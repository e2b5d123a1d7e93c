"""Every message gets a verdict, at a bounded cost. A limit refuses only the part."""

import base64
import os
import resource
import signal
import tracemalloc

import pytest

import spamnb
from spamnb import limits
from spamnb.judging import bulk
from spamnb.mailboxes.discovery import discover
from spamnb.memo import Memo
from tests.bench import browser, hostile
from tests.bench.hostile import HTML, MIXED, each
from tests.support import HAM, corpus, output, put, run, tokens

PITCH = b"Content-Transfer-Encoding: base64\n\n" + base64.b64encode(b"cheap mortgage") + b"\n"
SHOWN = b"<p>cheap mort<i>g</i>age</p>"
PAST = {
    limits.HEADER_SIZE: lambda: b"A: b\n" * 300_000 + PITCH,
    limits.MIME_DEPTH: lambda: b"Content-Type: message/rfc822\n\n" * 100 + PITCH,
    limits.MIME_PARTS: lambda: MIXED + b"--b\n\nx\n" * 3000 + b"--b\n" + PITCH,
    limits.ENCODED_SIZE: lambda: MIXED + b"--b\n\n%b\n--b\n%b" % (b" " * 9_000_000, PITCH),
    limits.TEXT_SIZE: lambda: b"\n" + each(b"w# ", 100_000) + b"mortgage",
    limits.CHARACTERS: lambda: hostile.KNOWN["distinct characters"]() + b" mortgage",
    limits.LINKS: lambda: b"\n" + each(b"http://a.example/# ", 3000) + b"mortgage",
}
COSTLY = {
    "many tags": lambda: b"<br>" * 300_000,
    "bare attributes": lambda: b"<p %b>" % each(b"a# ", 300) * 3000,
    "merged attributes": lambda: each(b"<body a#>", 30_000),
    "copied elements": lambda: b"<p><b a=%b>" % (b"x" * 100_000) + b"<p>x" * 2000,
    "many rules": lambda: b"<style>%b</style>" % (b"a{color:red}" * 400_000),
    "many classes": lambda: (
        b"<style>%b</style>" % each(b".a#{color:red}", 8000)
        + b'<p class="%b">x' % each(b"a# ", 8000) * 50
    ),
}


@pytest.mark.parametrize("name", COSTLY)
def test_past_the_budget_the_quick_reading_stands_and_good_words_earn_nothing(classifier, name):
    good = b"<p>thanks for the meeting on thursday, the draft is attached</p>"
    evidence = classifier.explain(b"Subject: x\n" + HTML + COSTLY[name]() + good).evidence
    assert f"cut short: {limits.CLOSE_LOOK}" in {piece.token for piece in evidence}
    assert "thanks" in {piece.token for piece in evidence}
    words = ("body", "phrase", "edges", "padding")
    assert sum(piece.log_odds for piece in evidence if piece.field in words) > -1e-9


@pytest.mark.parametrize("limit", PAST, ids=str)
def test_past_a_limit_the_text_is_still_read_and_learned_and_explain_says_so(model, limit):
    raw = b"Subject: x\n" + PAST[limit]()
    assert "mortgage" in tokens(raw)["body"]
    assert f"cut short: {limit}" in {
        e.token for e in spamnb.Classifier.open().explain(raw).evidence
    }
    assert spamnb.learn(raw, "spam").after.verdict == "spam"


@pytest.mark.parametrize(
    "html",
    [
        b"<table>"
        + b"<tr><td><font size=2>Green tea, 250 g<td><font size=2>In stock<td>4.50</tr>" * 700
        + b"</table>",
        b"<svg>" + b"<path d='M0 0'/>" * 2001 + b"</svg>",
        b"<style>@font-face{src:url(data:font/woff;base64,%b)}p{color:red}</style>"
        % (b"A" * 1_100_000),
    ],
    ids=["table", "drawing", "font"],
)
def test_large_honest_html_is_read_in_full(html):
    found = tokens(HTML + html + SHOWN, only_certain=True)
    assert "mortgage" in found["body"] and not found["warning"]


def test_a_flood_of_distinct_characters_leaves_those_in_real_use():
    flood = "".join(map(chr, range(0x20000, 0x2A000)))  # each of them a word
    found = tokens(f"Subject: x\n\n{flood} 发票 发票 mortgage".encode())["body"]
    assert {"发", "票", "mortgage"} <= set(found) and len(found) <= limits.CHARACTERS.most


def test_hostile_mail_gets_a_verdict_under_a_memory_cap(model, home):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (700 << 20,) * 2)

    messages = [make() for make in hostile.KNOWN.values()]
    messages += [hostile.hostile(seed, 300_000) for seed in range(60)]
    messages += [hostile.pumped(seed, 300_000) for seed in range(60)]
    for number, raw in enumerate(messages):
        put(home, f"Junk/cur/{number}:2,S", b"Subject: %d\n" % number + raw)
    assert len(output("classify", "Junk", preexec_fn=cap).splitlines()) == len(messages)
    assert f"{len(messages)} new".encode() in run("train", "Junk", check=0, preexec_fn=cap).stdout


def test_a_rule_is_not_copied_for_each_selector_before_its_cost_is_known():
    raw = hostile.KNOWN["long rules for many selectors"]()
    tokens(HTML + SHOWN, only_certain=True)
    tracemalloc.start()
    try:
        assert tokens(raw, only_certain=True)["body"] in (["x"], [])
        assert tracemalloc.get_traced_memory()[1] < 50 * len(raw)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("length", [0, 100_000])
def test_mail_cannot_fill_memory_through_a_memo(length):
    upper = Memo(str.upper)
    for key in (f"k{number}" + "x" * length for number in range(100 if length else 100_000)):
        assert upper[key] == key.upper()
    assert 0 < len(upper) < 40_000 and sum(map(len, upper)) < 2 << 20


@pytest.mark.parametrize("fault", ["out of memory", "ended the process"])
def test_whatever_one_message_does_a_bulk_run_names_it_and_goes_on(classifier, home, fault):
    def classify(raw):
        if raw == b"bad":
            if "process" in fault:
                os.kill(os.getpid(), signal.SIGKILL)
            raise MemoryError
        return spamnb.Classifier.classify(classifier, raw)

    for number in range(1500):
        put(home, f"many/{number:04}", b"bad" if number == 200 else HAM)
    classifier.classify = classify
    outcomes = list(bulk.classify_all(classifier, discover("many"), 2))
    assert [source for source, _result in outcomes] == [f"many/{n:04}" for n in range(1500)]
    assert [source for source, result in outcomes if fault in str(result)] == ["many/0200"]


def test_the_reader_sees_what_chromium_shows():
    corpus("modern")
    for shown, read, hidden, believed in (
        browser.compare(browser.templates()),
        browser.by_pixels(browser.generated(200, seed=1)),
    ):
        assert read >= 0.99 * shown > 0 and believed <= 0.01 * hidden > 0
