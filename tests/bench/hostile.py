"""Looking for the message that costs the most time or memory."""

import base64
import random
import subprocess
import sys
from functools import cache
from itertools import product

import spamnb
from spamnb import limits
from tests.bench import browser, common
from tests.support import CASES, DEMO, SPAM

MEASURE = """import os, sys
usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2]
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)"""
HTML = b"Content-Type: text/html; charset=utf-8\n\n"
MIXED = b"Content-Type: multipart/mixed; boundary=b\n\n"
FRAGMENTS = {
    HTML: """<p>y|<b>|<b a={n}>|<a href="{long}">|<font color={n} a b c d e f>|<td>|</x>|<svg>|<table>|<div>|<li><dd>
        |</p>|</b>|<body a{n}>|<select><option>|<template>|<!--|-->|<p {attributes}>|<a/x=|<p a="|&#{n};|&amp
        |<style>p{{color:red}}|<style>a b c ~ d:has(e) .c{n}{{display:none}}</style>|<style>x * * * *{{color:#{n}}}
        |</style>|<p style="--a{n}:var(--a{m})var(--a{m});color:var(--a{n})">|@media all{{|{{|(|/*|url(|:not(
        |<a href=http://h{n}.t{n}/?u=http://a.b>w.t{n}.com</a>|<bdo dir=rtl>ab|<img src=//{n}>|<nobr>|<math>
        |<div style="color:hsl({n} 1% 1%)">x|<span style="background:{long}">|<p class=a>x</p>|<base href={long}>""",
    MIXED: """--b\n|--b\n\nx\n|--bx\n|--b--\n|Content-Type: message/rfc822\n\n|A{n}: b\n|\n|x{n} |=\n|YQ==
        |Content-Type: multipart/mixed; boundary=b{n}\n\n--b{n}\n|Content-Type: text/html\n\n<style>p{{color:red}}</style>
        |Content-Type: multipart/alternative; boundary=b\n\n|Content-Transfer-Encoding: base64\n|{long}
        |Content-Type: text/calendar\n\nSUMMARY;"|Content-Type: text/plain; a*{n}=b;|Content-Type: text/html\n\n<p>x""",
    b"Content-Type: text/plain; charset=utf-8\n\n": """w{n} |v1agr{n} |{chinese}|a|\n| |é́|\u202eab|ѕ{n}а |http://h{n}.example/ |
        |www.a{n}.de |a.b/|>From |\n>From |a.|𝐚|\u200b|{long}|:// |😀""",
    b"": """A{n}: b\n|Received: from a{n}.b{n} ([IPv6:1::{m}]) by c.d{n} for <a@b{n}.c>\n|To: a{n}@b.c,|From: (|"|\\| x\n
        |Subject: =?utf-8?q?{n}?= |=?x{n}?b?/w==?=|Authentication-Results: a; spf=fail (|DKIM-Signature: d=a.b{n};|<|a.""",
}


def hostile(seed, size):
    """Return runs of a few fragments of one kind, repeated up to a size."""
    choose = random.Random(seed)
    head = choose.choice([HTML, HTML, *FRAGMENTS])
    fragments = [each.removesuffix("\n        ") for each in FRAGMENTS[head].split("|")]
    fixed = {
        "long": "x" * choose.choice([300, 100_000]),
        "attributes": " ".join(f"a{n}" for n in range(choose.choice([50, 400, 30_000]))),
    }
    pieces, left = [b"From: a@example.org\n" + head], size - 200
    runs = choose.randint(1, 4)
    for run in range(runs):
        unit = "".join(choose.choices(fragments, k=choose.randint(1, 3)))
        times = choose.choice(
            [1, 100, 2000, 5000, 11_000, 10**9] if run < runs - 1 else [3000, 10**9]
        )
        made, share = [], left // choose.choice([1, 2])
        for n in range(min(times, 100_000)):
            chinese = "".join(
                chr(0x4E00 + choose.randrange(9000)) for _ in range(40 * ("{c" in unit))
            )
            made.append(unit.format(n=n, m=n - 1, chinese=chinese, **fixed).encode())
            if (share := share - len(made[-1])) < 0:
                break
        text = b"".join(made)
        pieces.append((text * (1 + (times > 10**6) * (max(share, 0) // max(len(text), 1))))[:left])
        left -= len(pieces[-1])
    return b"".join(pieces)


def pumped(seed, size):
    """Return an honest message in which a few random stretches are repeated up to a size."""
    choose = random.Random(seed)
    raw = choose.choice(choose.choice(honest()))
    for _ in range(runs := choose.randint(1, 3)):
        start = choose.randrange(len(raw) if choose.random() < 0.8 else min(len(raw), 1500))
        piece = raw[start : start + choose.choice([1, 1, 2, 3, 5, 8, 20, 60, 200])]
        # Many limits cut a part off at some length, and the worst case lies just under that.
        length = choose.choice([450, 1900, 4900, 19_000, 150_000, size, size]) // runs
        raw = raw[:start] + piece * (length // len(piece)) + raw[start:]
    return raw[:size]


@cache
def honest():
    """Return some mail of every kind, and some pages that are full of CSS."""
    files = (path for folder in (DEMO, CASES) for path in sorted(folder.rglob("*.eml")))
    pages = [b"Subject: x\n" + HTML + page.encode() for page in browser.generated(200, seed=2)]
    return [path.read_bytes() for path in files], pages


def each(pattern, count):
    return b"".join(pattern.replace(b"#", b"%x" % number) for number in range(count))


KNOWN = {
    "millions of text nodes": lambda: (
        HTML + b"<style>p{color:red}</style><p>x" + b"a<?>" * 1_900_000
    ),
    "a style full of dashes": lambda: HTML + b"<p style='color:var(--a);%b'>x" % (b" --a" * 40_000),
    "many parts in no charset": lambda: (
        b"Subject: a\nContent-Type: multipart/mixed; boundary=b\n\n"
        + b"".join(
            b"--b\n\n%b\n" % bytes(random.Random(n).choices(range(0xB0, 0xF7), k=900))
            for n in range(990)
        )
    ),
    "selectors that walk far": lambda: (
        HTML
        + b"<style>%b</style>" % each(b"x# * > * * > * *{color:red}", 50)
        + b"<div>" * 110
        + b"<p>x" * 11_000
    ),
    "many selectors": lambda: (
        HTML
        + b"<style>%b</style>" % each(b".c# *{color:red}", 4000)
        + b"<div>" * 110
        + b"<p>x" * 30
    ),
    "long rules for many selectors": lambda: (
        HTML
        + b"<style>%b</style><p>x"
        % each(b"a," * 990 + b"c#{%b}" % each(b"--a#:" + b"x" * 190 + b";", 24), 42)
    ),
    "copies under a sheet": lambda: (
        HTML + b"<style>*{color:red}</style><p>" + each(b"<b a#>", 9) + b"<p>y" * 9000
    ),
    "long copies under a sheet": lambda: (
        HTML + b"<style>*{color:red}</style><p><a title='" + b'"' * 9000 + b"'>" + b"<p>y" * 3000
    ),
    "variables for every tag": lambda: (
        HTML + b"<style>*{%b}</style>" % each(b"--a#:" + b"x" * 150 + b";", 11) + b"<p>x" * 11_000
    ),
    "distinct styles": lambda: (
        HTML
        + each(
            b"<p style='color:hsl(0 1% 1%);margin:#px;font:1#px a;background:red url(#)'>w# ",
            11_000,
        )
    ),
    "attributes without values": lambda: HTML + b"<p %b>" % each(b"a# ", 380) * 4500,
    "the same, within the budget": lambda: HTML + b"<p %b>" % each(b"a#=1 ", 280) * 900,
    "one tag full of slashes": lambda: HTML + b"<b " + b"tt/" * 2_600_000,
    "two readings": lambda: HTML + each(b"w# v1a#gra ", 55_000) + b"<video>x",
    "small HTML parts": lambda: (
        MIXED + each(b"--b\nContent-Type: text/html\n\n<style>p{color:#}</style><p>x\n", 3000)
    ),
    "escaped brackets": lambda: (
        b"Authentication-Results: " + b"\\(" * 200_000 + b"\nFrom: " + b"\\(" * 9000 + b"\n\nx"
    ),
    "IPv6 relays": lambda: each(b"Received: from %b by a.b\n" % each(b"1::# ", 150), 60) + b"\nx",
    "links to every suffix": lambda: HTML + each(b"<a href=http://a.b.t#/>www.b.t#</a>", 5000),
    "look-alikes": lambda: b"Subject: x\n\n" + each("ѕ#а𝐚é́ ".encode(), 55_000),
    "distinct characters": lambda: b"\n" + "".join(map(chr, range(0x10000, 0x4C000))).encode(),
    "a long link, reopened": lambda: (
        HTML + b'<p><a href="' + b"x" * 100_000 + b'">' + b"<p>y" * 20_000
    ),
    "the same, under the tag limit": lambda: (
        HTML + b'<p><a href="' + b"x" * 100_000 + b'">' + b"<p>y" * 9000
    ),
    "cells in SVG": lambda: HTML + b"<svg>" + b"<td>" * 50_000 + b"</x>" * 49_000,
    "the same, within the limit": lambda: HTML + b"<svg>" + b"<td>" * 6000 + b"</x>" * 5900,
    "63 MB of Chinese": lambda: (
        b"Subject: x\n\n" + "".join(map(chr, range(0x4E00, 0x9E00))).encode() * 1020
    ),
    "parts with 1 MB of headers": lambda: MIXED + (b"--b\n" + b"A: b\n" * 200_000 + b"\nx\n") * 60,
    "base64 of distinct words": lambda: (
        b"Content-Transfer-Encoding: base64\n\n"
        + base64.encodebytes(b" ".join(b"%x" % n for n in range(6_000_000)))
    ),
}


def cost(raw, folder):
    """Return the seconds and megabytes of a cold `classify`, which must give a verdict."""
    (folder / "message").write_bytes(raw)
    command = [common.SPAMNB, "classify", "--model", folder / "model.npz"]
    # A child starts with its parent's peak, so a small process stands between.
    with open(folder / "message", "rb") as message:
        done = subprocess.run(
            [sys.executable, "-Sc", MEASURE, *command], stdin=message, capture_output=True
        )
    assert not done.stderr, (done.stderr, raw[:200])
    verdict, _probability, seconds, kilobytes = done.stdout.split()
    assert verdict in (b"ham", b"unsure", b"spam")
    return float(seconds), int(kilobytes) / 1024


def main(count):
    with common.scratch() as folder:
        spamnb.train(DEMO / "Maildir", model=folder / "model.npz", settings=spamnb.Settings())
        usual = cost(SPAM, folder)
        rows = [("an ordinary message", usual)]
        rows += [(name, cost(make(), folder)) for name, make in KNOWN.items()]
        sizes = (
            (1_000_000, count),
            (10_000_000, count // 5),
            (limits.MESSAGE_SIZE.most, count // 20),
        )
        for make, (size, many) in product((hostile, pumped), sizes):
            costs = [cost(make(seed, size), folder) for seed in range(many)]
            name = f"the worst of {many} {make.__name__}, of up to {size:,} bytes"
            rows.append((name, tuple(map(max, zip(*costs, strict=True)))))
    common.table(
        ("Message", "CPU seconds", "Times an ordinary one", "Peak MB"),
        ((name, f"{s:.2f}", f"{s / usual[0]:.0f}", f"{mb:.0f}") for name, (s, mb) in rows),
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 600)
