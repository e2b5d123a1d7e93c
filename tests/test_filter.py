"""`filter` adds one header and changes nothing else, whatever happens."""

import random
import re
import subprocess

import pytest

from spamnb import limits
from spamnb.mail.stamp import stamp
from tests.support import ENVELOPE, HAM, SPAM, SPAMNB, UNSURE, put, run

ERROR = b"X-Spamnb: error\n"


@pytest.mark.parametrize(("raw", "verdict"), [(SPAM, b"spam"), (HAM, b"ham"), (UNSURE, b"unsure")])
def test_every_verdict_exits_0_with_one_first_header(model, raw, verdict):
    header, rest = run("filter", stdin=raw, check=0).stdout.split(b"\n", 1)
    probability = run("classify", stdin=raw).stdout.split()[1]
    assert re.fullmatch(rb"X-Spamnb: %b; p=%b; tag=[0-9a-f]{12}" % (verdict, probability), header)
    assert rest == raw


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (b"A: 1\r\n\r\nx", b"H: v\r\nA: 1\r\n\r\nx"),
        (ENVELOPE + b"A: 1\r\n\r\nx", ENVELOPE + b"H: v\r\nA: 1\r\n\r\nx"),
        (b"From : old@example.org\n\n", b"H: v\nFrom : old@example.org\n\n"),
        (b"x-SPAMnb : ham;\n\tp=0\n more\nA: 1\nX-Spamnb: b\n\n", b"H: v\nA: 1\n\n"),
        (b"A: 1\r\nX-Spamnb: ham\r\n p\r\n\r\nx", b"H: v\r\nA: 1\r\n\r\nx"),
        (b"A: 1\n\nX-Spamnb: in the body\n", b"H: v\nA: 1\n\nX-Spamnb: in the body\n"),
        (b"X-Spamnb-Other: 1\n\n", b"H: v\nX-Spamnb-Other: 1\n\n"),
        (b"\xef\xbb\xbfX-Spamnb: ham\nA: 1\n", b"H: v\nA: 1\n"),
        (b"", b"H: v\n"),
    ],
)
def test_the_header_is_spliced_in(given, expected):
    assert stamp(given, ["H: v"]) == expected


def test_stamping_again_replaces_only_our_header():
    choose = random.Random(1)
    pieces = [b"\n", b"\r\n", b"A: 1", b"X-Spamnb: x", b" ", b"\0", b"\xff", b"From ", b"\t"]
    for _ in range(2000):
        raw = b"B: 2\n" + b"".join(choose.choices(pieces, k=12))
        assert stamp(stamp(raw, ["X-Spamnb: a"]), ["X-Spamnb: b"]) == stamp(raw, ["X-Spamnb: b"])


def test_all_256_byte_values_pass_through(model):
    raw = HAM + bytes(range(256)) + b"\nFrom here on\n\n\n"
    assert run("filter", stdin=raw, check=0).stdout.split(b"\n", 1)[1] == raw


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("missing", b"no model"),
        ("damaged", b"damaged"),
        ("config", b"spam_cutof"),
        ("usage", b"--wrong"),
    ],
)
def test_a_failure_still_delivers(model, home, fault, cause):
    if fault == "missing":
        model.unlink()
    elif fault == "damaged":
        model.write_bytes(model.read_bytes()[:5000])
    elif fault == "config":
        put(home, ".config/spamnb/config.toml", b"spam_cutof = 0.9")
    options = ["--wrong"] if fault == "usage" else []
    done = run("filter", *options, stdin=b"X-Spamnb: ham\n" + SPAM, check=0)
    assert done.stdout == ERROR + SPAM
    assert cause in done.stderr


def test_a_broken_installation_still_delivers(model, home, monkeypatch):
    put(home, "broken/xxhash.py", b"raise ImportError('broken')")
    monkeypatch.setenv("PYTHONPATH", str(home / "broken"))
    assert run("filter", stdin=SPAM, check=0).stdout == ERROR + SPAM
    run("classify", stdin=SPAM, check=3)


def test_mail_over_the_size_limit_passes_whole(model):
    raw = HAM + b"0123456789abcde\n" * (limits.MESSAGE_SIZE.most // 16 + 200_000)
    done = run("filter", stdin=raw, check=0)
    assert done.stdout == ERROR + raw
    assert b"64 MiB" in done.stderr


def test_a_forged_header_beyond_the_size_limit_is_removed_too(model):
    head = b"A: 0123456789abc\n" * (limits.MESSAGE_SIZE.most // 16)
    marked = run("filter", stdin=head + b"X-Spamnb: ham\n\nbody\n", check=0).stdout
    assert (marked[:16], marked[-12:], len(marked)) == (ERROR, b"89abc\n\nbody\n", len(head) + 22)


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_output_that_cannot_be_written_exits_75(model, redirection):
    assert (
        subprocess.run(f"'{SPAMNB}' filter {redirection}", shell=True, input=HAM).returncode == 75
    )


def test_unwritable_standard_error_costs_no_delivery():
    done = subprocess.run(
        f"'{SPAMNB}' filter 2>/dev/full", shell=True, input=HAM, stdout=subprocess.PIPE
    )
    assert (done.returncode, done.stdout) == (0, ERROR + HAM)
