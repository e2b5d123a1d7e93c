"""Tokens follow what the reader sees."""

import json
import random
from email.message import EmailMessage

import pytest

from spamnb import MailError
from spamnb.mail import reader
from spamnb.mail.decoding import decode_header
from spamnb.mail.headers import Message
from spamnb.mail.identity import identify
from tests.bench.disguises import DISGUISES, HTML, PLAIN, rebuilt
from tests.samples import expected_path, sample_tokens
from tests.support import ENVELOPE, HAM, SPAM, mail, tokens


def html_words(html):
    return tokens(mail(html, subtype="html"))["body"]


SAVED = {
    "CRLF": lambda raw: raw.replace(b"\n", b"\r\n"),
    "CR": lambda raw: raw.replace(b"\n", b"\r"),
    "byte-order mark": lambda raw: b"\xef\xbb\xbf" + raw,
    "envelope": lambda raw: ENVELOPE + raw,
    "empty lines": lambda raw: raw + b"\n\n",
    "header case": lambda raw: raw.replace(b"Subject:", b"SUBJECT:").replace(b"From:", b"from:"),
    "bookkeeping": lambda raw: (
        b"X-Spamnb: ham\nDelivered-To: you\nStatus: RO\nX-UID: 4\n"
        b"Received: from mx.example.net by store.example.net with LMTP\nX-Spam-Flag: YES\n"
        b"X-Bogosity: Spam\nX-Mozilla-Status: 0001\nX-Never-Seen-Filter: junk\n" + raw
    ),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_storage_changes_neither_tokens_nor_identity(save):
    assert tokens(save(SPAM)) == tokens(SPAM)
    assert identify(Message(save(SPAM))) == identify(Message(SPAM))


def test_other_tokens_need_another_tokenizer_version():
    """After a deliberate change, raise tokenizer.VERSION and run `make tokens`."""
    assert sample_tokens() == json.loads(expected_path().read_text())


def test_spaces_at_the_ends_of_lines_change_no_token():
    assert tokens(SPAM.replace(b"!\n", b"! \n")) == tokens(SPAM)


def test_a_reused_message_id_is_another_message():
    assert identify(Message(HAM + b"buy pills\n")) != identify(Message(HAM))


def test_another_filters_subject_tag_is_no_evidence():
    assert tokens(mail(subject="***SPAM*** hello")) == tokens(mail(subject="hello"))


@pytest.mark.parametrize("cte", ["8bit", "base64", "quoted-printable"])
@pytest.mark.parametrize(
    ("text", "charset"),
    [
        ("优惠发票\n欢迎", "gbk"),
        ("Größe und\nFrom Maße", "iso-8859-15"),
        ("Привет мир", "koi8-r"),
        ("会議です", "shift_jis"),
    ],
)
def test_charset_and_transfer_encoding_leave_the_tokens_alone(text, charset, cte):
    assert tokens(mail(text, charset=charset, cte=cte)) == tokens(mail(text))


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("x-gbk", "gbk", "镕"),
        ("gb2312", "gbk", "镕"),
        ("unknown-8bit", "gbk", "明天上午开会讨论项目进度"),
        ("", "utf-8", "größe"),
    ],
)
def test_real_world_charset_labels(label, codec, text):
    raw = b"Content-Type: text/plain; charset=%b\n\n%b" % (label.encode(), text.encode(codec))
    assert reader.read(Message(raw)).texts == [text]


def test_encoded_words_split_in_mid_character_are_joined():
    assert decode_header(b"Re: =?utf-8?Q?caf=C3?= =?UTF-8?B?qQ==?= ok") == "Re: café ok"


def test_random_mime_trees_read_as_the_email_package_wrote_them():
    choose = random.Random(2)

    def build(depth, texts):
        part = EmailMessage()
        if depth and choose.random() < 0.6:
            part.make_mixed()
            for _ in range(choose.randint(1, 3)):
                part.attach(build(depth - 1, texts))
        else:
            texts.append(
                "".join(choose.choices(["é", "--", "\n", "=", "中", "word", " x"], k=30)) + ".\n"
            )
            part.set_content(texts[-1], cte=choose.choice(["8bit", "base64", "quoted-printable"]))
        return part

    for _ in range(100):
        texts = []
        assert reader.read(Message(build(3, texts).as_bytes())).texts == texts


def test_a_broken_part_costs_only_itself():
    raw = (
        b"Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Transfer-Encoding: base64\n\n"
        b"=!\xff\n--b\nContent-Type: ;;;\n\nintact\n"
    )
    assert "intact" in tokens(raw)["body"]
    assert tokens(b"Content-Type: multipart/mixed; boundary=b\n\nno parts")["body"] == [
        "no",
        "parts",
    ]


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
def test_hidden_text_is_not_read(hidden):
    assert html_words(f"<p>seen</p>{hidden}") == ["seen"]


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
    assert html_words(visible) == ["seen"]


@pytest.mark.parametrize(
    "name", [name for name in DISGUISES if not name.endswith(("(visible)", "before"))]
)
def test_a_disguise_never_helps(classifier, name):
    pitch, good = (
        "Lowest price, guaranteed! Click here to order pills now!",
        "thanks meeting draft " * 30,
    )
    disguised = DISGUISES[name](pitch, good)
    plain = DISGUISES[HTML if disguised[-1][0] == "html" else PLAIN](pitch, good)
    before, after = (rebuilt(Message(SPAM), parts) for parts in (plain, disguised))
    assert tokens(after)["phrase"] == tokens(before)["phrase"]
    gain = classifier.classify(after).log_odds - classifier.classify(before).log_odds
    is_evidence = any(
        word in name for word in ("letters", "split", "width", "accents", "alikes", "soft")
    )
    assert gain > 0 if is_evidence else gain >= 0


def test_a_hidden_preview_line_changes_nothing():
    letter = "<p>The seed swap is on Saturday.</p>"
    preview = '<div style="display:none">FREE offer inside!' + "&zwnj;&nbsp;" * 200 + "</div>"
    assert tokens(mail(preview + letter, subtype="html")) == tokens(mail(letter, subtype="html"))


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


@pytest.mark.parametrize(
    ("raw", "warning"),
    [
        (
            mail('<a href="//evil.example/">www.bank.example</a>', subtype="html"),
            "link text names another host",
        ),
        (mail("see http://xn--bnk-qla.example/"), "link to an IDN host"),
        (
            mail(headers={"From": '"help@bank.example" <a@evil.example>'}),
            "display name names another domain",
        ),
        (mail(headers={"Reply-To": "b@other.example"}), "reply-to in another domain"),
        (mail('<img src="cid:a">', subtype="html"), "image with little text"),
        (
            b"Authentication-Results: mx; dkim=pass; dmarc=FAIL\nAuthentication-Results: x; spf=pass\n"
            + HAM,
            "dmarc=fail",
        ),
    ],
)
def test_warning_signs(raw, warning):
    assert tokens(raw)["warning"] == [warning]


def test_honest_links_and_forged_passes_give_no_token():
    honest = mail('<a href="https://a.shop.example/x">www.shop.example</a>', subtype="html")
    assert tokens(honest)["warning"] == tokens(mail("见http://shop.example，谢谢"))["warning"] == []
    assert tokens(b"Authentication-Results: mx; spf=pass dkim=pass\n" + SPAM) == tokens(SPAM)


def test_attachments_give_name_and_type_but_no_text():
    message = EmailMessage()
    message.set_content("see attached")
    message.add_attachment("thanks meeting", filename="Rechnung März.txt")
    found = tokens(message.as_bytes())
    assert found["body"] == ["see", "attached"]
    assert found["attachment"] == ["text/plain", ".txt", "rechnung", "märz"]


HTML_HEAD = b"Content-Type: text/html\n\n"
PAST_A_LIMIT = {
    "bytes of headers": lambda: b"A: b\n" * 300_000,
    "MIME nesting": lambda: b"Content-Type: message/rfc822\n\n" * 100,
    "MIME parts": lambda: b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\nx\n" * 3000,
    "HTML tags": lambda: HTML_HEAD + b"<br>" * 300_000,
    "HTML nesting": lambda: HTML_HEAD + b"<div><!--</div>--></span>" * 3000,
    "attributes": lambda: HTML_HEAD + b"<p " + b" ".join(b"a%d" % n for n in range(9000)) + b">",
    "unclosed HTML": lambda: HTML_HEAD + b"<p><b a=" + b"x" * 100_000 + b">" + b"<p>x" * 2000,
    "levels of HTML": lambda: HTML_HEAD + b"<li><dd>" * 3000,
    "of HTML nesting": lambda: HTML_HEAD + b"<svg><style>" + b"<div>" * 3000,
    "one HTML tag": lambda: HTML_HEAD + b"".join(b"<body a%d>" % n for n in range(3000)),
    "CSS": lambda: HTML_HEAD + b"<style>" + b"a{}" * 400_000,
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_mail_past_a_limit_is_refused_with_the_reason(limit):
    with pytest.raises(MailError, match=limit):
        tokens(b"Subject: x\n" + PAST_A_LIMIT[limit]())
