"""Tokens follow what the reader sees."""

import json
import random
from email.message import EmailMessage

import pytest

from spamnb.mail import reader
from spamnb.mail.decoding import decode_header, decode_text
from spamnb.mail.headers import Message
from spamnb.mail.identity import identify
from tests.bench.disguises import text_of
from tests.samples import expected_path, sample_tokens
from tests.support import CASES, ENVELOPE, HAM, SPAM, mail, tokens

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

    assert {True} in (found(read, tokens(raw)), found(read, tokens(raw, only_certain=True)))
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
            "owt eno six",  # only the close look knows the style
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


def test_each_unlabelled_part_is_read_in_its_own_charset():
    text = "Здравствуйте, ваш заказ готов к отправке"
    words = b" ".join(b"=?x%d?q?\xe9%d?=" % (number % 2, number) for number in range(200))
    part = b"--b\nContent-Type: text/plain\n\n%b\n" % text.encode("cp1251")
    raw = b"To: %b\nContent-Type: multipart/mixed; boundary=b\n\n%b" % (words, part * 200)
    assert [each.whole.strip() for each in reader.read(Message(raw)).texts] == [text] * 200


def test_unlabelled_text_in_any_charset_is_read():
    thai = "สวัสดีครับ สินค้าของคุณพร้อมจัดส่งแล้ว"
    assert decode_text(thai.encode("cp874")) == decode_text(thai.encode("utf-16")) == thai
    choose = random.Random(3)
    for _ in range(2000):
        low = choose.randrange(128, 240)
        assert decode_text(bytes(choose.choices([32, 97, *range(low, low + 16)], k=30)))
