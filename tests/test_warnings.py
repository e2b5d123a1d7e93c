"""Where links lead, and the signs of deceit in links and headers."""

import pytest

from tests.support import HAM, SPAM, mail, tokens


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
