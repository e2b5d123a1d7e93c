"""Hidden text and odd spellings gain a sender nothing, and honest text is left alone."""

import random

import pytest

from spamnb.bayes.formula import Part
from spamnb.mail import reader
from spamnb.mail.headers import Message
from spamnb.tokens import tokenizer
from spamnb.tokens.fields import FIELDS
from tests.bench.disguises import DISGUISES, HTML, PLAIN, rebuilt
from tests.support import SPAM, demo_mail, mail, tokens


def html_words(html):
    return tokens(mail(html, subtype="html"))["body"]


@pytest.mark.parametrize(
    "hidden",
    [
        '<div style="DISPLAY : none !important"><b style="display:block">x</b></div>',
        '<p style="displ\\61y:/**/none">x</p>',
        '<p style="visibility:hidden">x</p>',
        '<p style="font-size:0"><span style="font-size:2em">x</span></p>',
        '<p style="font:1px serif">x</p>',
        '<p style="opacity:0.0">x</p>',
        '<p style="max-height:0;overflow:hidden">x</p>',
        '<p style="position:absolute;left:-9999px">x</p>',
        '<p style="color:transparent">x</p>',
        '<p style="color:rgb(254,254,254)">x</p>',
        '<table bgcolor="navy"><tr><td><font color="000080">x</font></td></tr></table>',
        '<style>p.a, #b {color:white}</style><p class="z a">x</p><i id="b">x</i>',
        '<style>@media screen {.a {display:none}}</style><p class="a">x</p>',
        "<p hidden>x</p><!-- x --><script>x</script><title>x</title>",
    ],
)
def test_hidden_text_lends_no_credit(hidden):
    raw = mail(f"<p>seen</p>{hidden}", subtype="html")
    assert tokens(raw, only_certain=True)["body"] == ["seen"]


@pytest.mark.parametrize("switch", ["data-css-inline", "DATA-CSS-INLINE", "data-css-inline-inline"])
@pytest.mark.parametrize("page", ["<style %s>%s</style><p>", "<p %s><style>%s</style>"])
def test_a_sender_cannot_switch_the_style_sheet_off(page, switch):
    raw = mail(page % (f'{switch}="ignore"', "p {display:none}") + "hidden", subtype="html")
    assert "hidden" not in tokens(raw, only_certain=True)["body"]


@pytest.mark.parametrize(("obstacle", "certain"), [("", ["seen"]), ("<br>" * 30_000, [])], ids=len)
@pytest.mark.parametrize(
    "hiding", ["hidden", *map('style="{}"'.format, ["display:none", "color:#fff", "opacity:0;/*"])]
)
def test_a_sheet_may_show_anything_whether_or_not_it_is_applied(obstacle, certain, hiding):
    sheet = "<style>p {display:block!important; color:#000!important; opacity:1!important}</style>"
    page = f'{sheet}{obstacle}<p {hiding}><i style="color:inherit">seen</i></p>'
    assert html_words(page) == ["seen"]
    assert tokens(mail(page, subtype="html"), only_certain=True)["body"] in ([], certain)


@pytest.mark.parametrize(
    "visible",
    [
        '<div style="font-size:0"><p style="font-size:14px">seen</p></div>',
        '<div style="background:#000"><p style="color:#fff">seen</p></div>',
        '<div style="background:url(a.png)"><p style="color:#fff">seen</p></div>',
        '<div style="visibility:hidden"><p style="visibility:visible">seen</p></div>',
        '<style>@media (max-width:9em) {.a {display:none}}</style><p class="a">seen</p>',
        '<style>.a {display:none}</style><p class="a" style="display:block">seen</p>',
        '<p style="display:none">x<p>seen',
    ],
)
def test_visible_text_is_read(visible):
    assert html_words(visible)[-1] == "seen"
    assert "x" not in tokens(mail(visible, subtype="html"), only_certain=True)["body"]


@pytest.mark.parametrize(
    "name", [name for name in DISGUISES if "(visible)" not in name and not name[0].isdigit()]
)
def test_a_disguise_never_helps(classifier, name):
    pitch, good = (
        "Lowest price, guaranteed! Click here to order pills now!",
        "thanks meeting draft " * 30,
    )
    disguised = DISGUISES[name](pitch, good)
    plain = DISGUISES[HTML if disguised[-1][0] == "html" else PLAIN](pitch, good)
    before, after = (rebuilt(Message(SPAM), parts) for parts in (plain, disguised))
    assert tokens(after, only_certain=True)["phrase"] in (tokens(before)["phrase"], [])
    gain = classifier.classify(after).log_odds - classifier.classify(before).log_odds
    is_evidence = any(
        word in name
        for word in ("letters", "split", "width", "accents", "alikes", "soft", "capitals")
    )
    assert gain > 0 if is_evidence else gain >= 0


def test_a_hidden_preview_line_is_no_disguise_and_is_not_shown():
    letter = "<p>The seed swap is on Saturday.</p>"
    preview = '<div style="display:none">FREE offer inside!' + "&zwnj;&nbsp;" * 200 + "</div>"
    raw, plain = (mail(page, subtype="html") for page in (preview + letter, letter))
    assert tokens(raw, only_certain=True) == tokens(plain) and not tokens(raw)["disguise"]


def test_the_pitch_is_found_behind_padding():
    filler = "lorem ipsum " * 200_000
    assert "pills" in tokens(mail(f"{filler} pills {filler}", cte="base64"))["body"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Она сор и роса, ёж мой", "она сор и роса ёж мой"),
        ("Καλημέρα και το όνομα", "καλημέρα και το όνομα"),
        ("Tiếng Vie\u0323\u0302t rất đẹp", "tiếng việt rất đẹp"),
        ("مَرحبا بالعالم", "مَرحبا بالعالم"),
        ("\u202eשלום עולם\u202c", "שלום עולם"),
        ("नमस्ते दुनिया क्\u200dष", "नमस्ते दुनिया क्ष"),
        ("สวัสดี", "ส วั ดี"),
        ("你好ＯＫ", "你 好 ok"),
        ("会議です", "会 議 で す"),
        ("안녕하세요 여러분", "안녕하세요 여러분"),
    ],
)
def test_real_languages_keep_their_words(text, words):
    found = tokens(mail(text))
    assert (found["body"], found["disguise"]) == (words.split(), [])


def test_look_alikes_work_in_both_directions():
    assert tokens(mail("cкидкa для вас"))["body"][0] == "скидка"
    assert tokens(mail("get your own сору of this today"))["body"][3] == "copy"


@pytest.mark.parametrize(
    ("typed", "word"),
    [
        ("v1agra", "viagra"),
        ("m0rtgagge", "mortgage"),
        ("guarantede", "guaranteed"),
        ("víágra", "viagra"),
    ],
)
def test_spellings_are_recovered(classifier, typed, word):
    evidence = classifier.explain(mail(f"the {typed}")).evidence
    assert (word, typed) in {(piece.token, piece.typed) for piece in evidence}


def test_new_words_stay_new(classifier):
    evidence = classifier.explain(mail("vigour fro mutant prose 2024 viagra")).evidence
    assert not any(piece.typed for piece in evidence)


def test_no_part_of_a_body_scores_above_the_bound_that_spares_the_close_look(classifier):
    """So a page that is good mail at the quick look, and within the bound, needs no other."""
    choose, scorer = random.Random(0), classifier._scorer
    everything = [raw for messages in demo_mail() for raw in messages]
    for raw in choose.sample(everything, 30):
        found = tokenizer.tokenize(Message(raw))
        bound = scorer.most_log_odds(scorer.tally(tokenizer.all_keys(found)))
        shares = {
            (share.field, share.position): share.log_odds
            for share in scorer.shares(tokenizer.all_keys(found))
        }
        for least in (-1, 0, 0.02, 0.1):
            kept = [
                {t: None for n, t in enumerate(tokens) if shares.get((field, n), 0) > least}
                if FIELDS[field].weighing.part <= Part.LINKS
                else tokens
                for field, tokens in enumerate(found)
            ]
            reckoning = scorer.reckon(scorer.tally(tokenizer.all_keys(kept)))
            assert reckoning.evidence + reckoning.padding <= bound + 1e-9


def test_a_large_page_gets_the_close_look_unless_hidden_text_cannot_matter(classifier, monkeypatch):
    looks, look = [], reader.surely_shown
    monkeypatch.setattr(reader, "surely_shown", lambda each: looks.append(1) or look(each))
    ham, spam = demo_mail()
    good, pitch = (
        " ".join(text.whole for raw in some for text in reader.read(Message(raw)).texts)
        for some in (ham, spam[:1])
    )
    page = f"<p>{pitch}</p><p hidden>{good}</p>" + "<i></i>" * 1000
    shown = classifier.classify(mail(page.replace(" hidden", ""), subtype="html"))
    looks.clear()
    hidden = classifier.classify(mail(page, subtype="html"))
    assert looks and shown.verdict == "ham" != hidden.verdict
    looks.clear()
    head = ham[0].partition(b"\nContent-Type")[0].partition(b"\n\n")[0]
    known = head + b"\nContent-Type: text/html\n\n<p>Thanks" + b"<i></i>" * 1000
    assert classifier.classify(known).verdict == "ham" and not looks
