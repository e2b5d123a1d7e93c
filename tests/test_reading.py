"""Tokens follow what the reader sees."""

import json
import random
from email.message import EmailMessage

import chardet
import pytest

from spamnb.mail import reader
from spamnb.mail.decoding import decode_header
from spamnb.mail.headers import Message
from spamnb.mail.identity import identify
from spamnb.tokens import tokenizer
from tests.bench.disguises import DISGUISES, HTML, PLAIN, rebuilt, text_of
from tests.samples import expected_path, sample_tokens
from tests.support import CASES, ENVELOPE, HAM, SPAM, mail, tokens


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
        ("us-ascii", "utf-8", "größe"),
        ("iso-8859-1", "utf-8", "größe"),
        ("gb2312", "gbk", "联通"),
        ("hz-gb-2312", "hz", "你好 ok"),
        ("iso-2022-kr", "iso-2022-kr", "안녕 ok"),
        ("iso-2022-cn", "ascii", "plain words"),
        ("utf-16", "ascii", "plain words"),
        ("utf-16", "utf-16", "plain words"),
    ],
)
def test_real_world_charset_labels(label, codec, text):
    raw = b"Content-Type: text/plain; charset=%b\n\n%b" % (label.encode(), text.encode(codec))
    assert text_of(raw) == text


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
        assert text_of(build(3, texts).as_bytes()) == "\n".join(texts)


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
def test_hidden_text_lends_no_credit(hidden):
    raw = mail(f"<p>seen</p>{hidden}", subtype="html")
    assert tokens(raw, only_certain=True)["body"] == ["seen"]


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
    assert tokens(after, only_certain=True)["phrase"] == tokens(before)["phrase"]
    gain = classifier.classify(after).log_odds - classifier.classify(before).log_odds
    is_evidence = any(
        word in name
        for word in ("letters", "split", "width", "accents", "alikes", "soft", "capitals")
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


EXPECTED = [line.split("\t") for line in (CASES / "expected.tsv").read_text().splitlines()[1:]]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize(("name", "read", "unread"), EXPECTED)
def test_the_cases_are_read_as_a_client_shows_them(name, read, unread, ending):
    raw = (CASES / name).read_bytes().replace(b"\r\n", b"\n").replace(b"\n", ending)

    def found(wanted, fields):
        pairs = (
            each.split("=", 1) if "=" in each else ("body", each) for each in wanted.split(", ")
        )
        return {token in fields[field] for field, token in pairs}

    assert found(read, tokens(raw)) == {True}
    assert found(unread, tokens(raw, only_certain=True)) == {False}


def parts(kind, *bodies):
    joined = "".join(f"--b\nContent-Type: {body}\n" for body in bodies)
    return f"Subject: x\nContent-Type: multipart/{kind}; boundary=b\n\n{joined}--b--\n".encode()


@pytest.mark.parametrize(
    ("raw", "whole", "certain"),
    [
        (parts("alternative", "text/plain\n\none", "text/html\n\ntwo"), "two", "two"),
        (parts("alternative", "text/html\n\none", "text/plain\n\ntwo"), "two one", "two"),
        (parts("alternative", "text/plain\n\none", "text/html\n\n<p> </p>"), "one", ""),
        (
            parts("alternative", "text/html\n\none", "text/calendar\n\nSUMMARY:t\n wo"),
            "two one",
            "one",
        ),
        (parts("related", "text/html\n\n", "text/html\n\ntwo"), "two", ""),
        (
            parts("mixed", "text/plain\n\none", "message/rfc822\n\nSubject: two\n\nsix"),
            "one two six",
            "one",
        ),
        (parts("mixed", "text/plain\n\none", "x/y; name=A.HTM\n\n<b>two</b>"), "one two", "one"),
        (
            parts("mixed", "text/plain\n\none\n--b--x", "text/plain\n\ntwo"),
            "one b x two",
            "one b x two",
        ),
        (b"Content-Transfer-Encoding: base64\n\nb25l\n\n IHR3bw== \n", "one two", "one two"),
        (b"Content-Type: text/plain; delsp=yes\n\none \ntwo", "one two", "one two"),
        (
            mail(
                "<p style='direction:rtl;unicode-bidi:bidi-override'>owt <b>eno</b></p>six",
                subtype="html",
            ),
            "one two six",
            "one two six",
        ),
        (
            mail("<p dir=rtl>one two</p>\u202e\u202dsix", subtype="html"),
            "one two six",
            "one two six",
        ),
    ],
)
def test_parts_count_as_surely_as_a_client_shows_them(raw, whole, certain):
    assert tokens(raw)["body"] == whole.split()
    assert tokens(raw, only_certain=True)["body"] == certain.split()


def test_an_attachment_can_condemn_but_lends_no_cover(classifier):
    def score(shown, attached):
        attachment = f"text/html\nContent-Disposition: attachment\n\n{attached}"
        return classifier.classify(parts("mixed", f"text/plain\n\n{shown}", attachment)).log_odds

    pitch, good = text_of(SPAM), text_of(HAM)
    assert score(pitch, good) == score(pitch, good + " thanks for the meeting") > 4.6
    assert score("see", pitch) > score("see", "") + 2


@pytest.mark.parametrize(
    "target",
    [
        "HTTPS:\\\\loans.example.net\\a",
        " ht\ttp:/loans.example.net./a",
        "//loans%2Eexample.net",
        "loans.example.net/a",
        "https://urldefense.example/v3/__https://loans.example.net/a__;!!x$",
        "https://urldefense.example/v2/url?u=https-3A__loans.example.net_a&amp;d=1",
        "https://a.example/?url=https%3A%2F%2Fb.example%2F%3Fq%3Dhttps%253A%252F%252Floans.example.net",
    ],
)
def test_links_go_where_a_browser_takes_them(target):
    found = tokens(mail(f'<a href="{target}">www.example.net</a>', subtype="html", cte="base64"))
    assert "loans.example.net" in found["link"]
    assert "link text names another host" not in found["warning"]


@pytest.mark.parametrize(
    ("name", "text", "host", "warnings"),
    [
        ("john.smith", "report.pdf", "files.example", 0),
        ("anna.li", "www.gmx.de", "gmx.de", 0),
        ("x", "www.shop.co.uk", "login.shop.co.uk", 0),
        ("x", "shop.co.uk", "other.co.uk", 1),
        ("paypal.com", "one.github.io", "two.github.io", 2),
    ],
)
def test_owners_come_from_the_public_suffix_list(name, text, host, warnings):
    sender = {"From": f'"{name}" <anna.li@example.org>'}
    raw = mail(f'<a href="https://{host}/1">{text}</a>', subtype="html", headers=sender)
    assert len(tokens(raw)["warning"]) == warnings


def test_a_message_cannot_make_us_guess_charsets_without_end(monkeypatch):
    calls, detect = [], chardet.detect
    monkeypatch.setattr(chardet, "detect", lambda *a, **k: calls.append(a) or detect(*a, **k))
    text = "Здравствуйте, ваш заказ готов к отправке"
    words = b" ".join(b"=?x%d?q?\xe9%d?=" % (number % 2, number) for number in range(200))
    part = b"--b\nContent-Type: text/plain\n\n%b\n" % text.encode("cp1251")
    raw = b"To: %b\nContent-Type: multipart/mixed; boundary=b\n\n%b" % (words, part * 200)
    assert [each.whole.strip() for each in reader.read(Message(raw)).texts] == [text] * 200
    tokenizer.tokenize(Message(raw))
    assert 0 < len(calls) < 60
