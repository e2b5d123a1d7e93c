"""The reader against Chromium, with no network: are the same words visible?"""

import json
import os
import random
import re
import subprocess
from html import escape, unescape

import numpy as np
from matplotlib.image import imread

from spamnb.mail import mime, reader
from spamnb.mail.content import Content
from spamnb.mail.headers import Message
from spamnb.tokens import words
from tests.bench import common
from tests.support import CASES, mail, program

WIDTH, HEIGHT, COLUMNS, ROWS = 1000, 120, 4, 50
POLICY = """<meta http-equiv="Content-Security-Policy"
    content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">"""
# Sorts each frame's text by whether it has a box on the page, unclipped, in a colour of its own.
MEASURE = """<script>onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const style = element => page.defaultView.getComputedStyle(element), sides = ["", ""];
    const walk = page.createTreeWalker(page.body, NodeFilter.SHOW_TEXT);
    for (let node; node = walk.nextNode();) {
      const range = page.createRange(), parent = node.parentElement, own = style(parent);
      if (/^(STYLE|SCRIPT|TITLE)$/.test(parent.tagName)) continue;
      range.selectNode(node);
      const box = range.getBoundingClientRect();
      let shown = parent.checkVisibility({opacityProperty: true, visibilityProperty: true})
        && box.width > 0 && box.right > 0 && box.bottom > 0 && parseFloat(own.fontSize) >= 3;
      let behind = null;
      for (let up = parent; up; up = up.parentElement) {
        const outer = style(up), frame = up.getBoundingClientRect();
        if (outer.overflow != "visible" && Math.min(frame.width, frame.height) <= 1) shown = false;
        if (outer.backgroundImage != "none") behind ??= "an image";
        if (outer.backgroundColor != "rgba(0, 0, 0, 0)") behind ??= outer.backgroundColor;
      }
      if ([behind ?? "rgb(255, 255, 255)", "rgba(0, 0, 0, 0)"].includes(own.color)) shown = false;
      sides[+shown] += " " + node.data;
    }
    return sides;
  });
  document.documentElement.innerHTML = "<pre></pre>";
  document.querySelector("pre").textContent = JSON.stringify(found);
}</script>"""


def chromium(folder, page, *options):
    (folder / "page.html").write_text(f"<!DOCTYPE html><meta charset=utf-8>{POLICY}{page}")
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--disable-quic"]
    offline += [
        f"--disable-{name}" for name in ("background-networking", "component-update", "sync")
    ]
    command = [program("chromium"), "--headless", "--disable-gpu", "--no-first-run", *offline]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={folder}/profile"]
    command += [*options, (folder / "page.html").as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, check=True).stdout


def frame(html, style):
    return f'<iframe sandbox=allow-same-origin style="{style}" srcdoc="{escape(html)}"></iframe>'


def our_words(html):
    """Return the words that are read at all, and those that can count towards ham."""
    content = reader.read(Message(mail(html, subtype="html", cte="base64")))
    whole, certain = (
        {word for text in each.texts for word in words.of(text.whole)} if each else set()
        for each in (content, reader.surely_shown(content))
    )
    return whole | certain, certain


def html_of(path):
    leaves = mime.parse(Message(path.read_bytes()), Content()).leaves()
    return next((part.text() for part in leaves if part.media_type == b"text/html"), "")


def compare(pages):
    """Return the words that Chromium shows and we read, and those it hides and we believe."""
    with common.scratch() as folder:
        frames = "".join(frame(page, f"width:{WIDTH}px;height:800px") for page in pages)
        dump = chromium(folder, frames + MEASURE, "--dump-dom")
    tally = np.zeros(4, int)
    for page, sides in zip(
        pages, json.loads(unescape(re.search("<pre>(.*)</pre>", dump, re.S)[1])), strict=True
    ):
        hidden, shown = (set(words.of(side)) for side in sides)
        read, believed = our_words(page)
        hidden -= shown
        tally += len(shown), len(shown & read), len(hidden), len(hidden & believed)
    return tally.tolist()


DECLARATIONS = """display:none|display:block|display:x|display:none!important|display:contents
    |visibility:hidden|visibility:visible|opacity:0|opacity:.5|opacity:1e-3|font-size:0|font-size:16px
    |font-size:2vw|font-size:calc(0px)|font-size:0zz|font-size:1%|font:0/0 monospace|font-size:2em
    |color:#fff|color:black|color:rgb(255 255 255)|color:hsl(0 0% 100%)|color:oklch(1 0 0)|color:#0000
    |color:nothing|color:currentcolor|background:#000|background:white|background-color:rgb(0,0,0)
    |background:linear-gradient(#000,#000)|background:var(--c)|--c:#000|--h:none;display:var(--h)
    |color:var(--none,#fff)|position:absolute;clip:rect(0,0,0,0)|clip:rect(0,0,0,0)|clip-path:inset(100%)
    |transform:scale(0)|scale:0|zoom:.01|position:fixed;right:-9999px|position:relative;top:-999px
    |left:-9999px|margin-left:-9999px|text-indent:-9999px|height:0;overflow:hidden|height:0|overflow:hidden
    |width:0;overflow:hidden|filter:opacity(0)|content-visibility:hidden|-webkit-text-fill-color:#fff
    |mask:linear-gradient(#0000,#0000)|mix-blend-mode:lighten|all:initial|padding:4px|font-weight:bold
    |d\\69splay:none|display:/**/none|text-shadow:1px 1px #000|color:inherit|background:inherit"""
SELECTORS = """p|.a|.a.b|#c|div p|.w > p|.w .a|div|.w|*|body|p:not(.z)|p:first-child|[class~=a]|.z|p, .z|p, !x
    |:is(.a)|.w:has(p)|p:nth-child(1)|i + .w|i ~ .w p|p:hover|p::first-line|p:lang(en)|:root|.w .z"""
BLOCKS = """{}|{}|{}|{}|{}|@media screen{{{}}}|@media print{{{}}}|@media (min-width:1px){{{}}}
    |@media (max-width:480px){{{}}}|@media not print{{{}}}|@media (min-width:900px){{{}}}
    |@supports (color:red){{{}}}|@supports (a:b){{{}}}|@layer x{{{}}}|.w{{{}}}|/*{}*/|junk;{}"""
WRAPPERS = """{}|{}|{}|{}|{}|{}|<details>{}</details>|<details open>{}</details>|<dialog>{}</dialog>
    |<video>{}</video>|<div hidden>{}</div>|<font color=white>{}</font>|<object>{}</object>
    |<table><tr><td bgcolor=black>{}</table>|<div popover>{}</div>|<div data-css-inline=ignore>{}</div>"""


def generated(count, seed=0):
    """Return pages that each put the word PROBE under some rules."""
    choose = random.Random(seed)

    def any_of(choices):
        return choose.choice(choices.split("|")).strip()

    def style(most):
        return ";".join(any_of(DECLARATIONS) for _ in range(choose.randint(0, most)))

    def page():
        rules = (
            any_of(BLOCKS).format(f"{any_of(SELECTORS)}{{{style(2)}}}")
            for _ in range(choose.randint(0, 3))
        )
        probe = f'<i></i><div class=w style="{style(1)}"><p id=c class="b a" style="{style(1)}">PROBE</p></div>'
        sheet = f"<style{choose.choice(['', '', '', ' media=print'])}>{''.join(rules)}</style>"
        return f"<!DOCTYPE html><html lang=en>{sheet}<tt>{any_of(WRAPPERS).format(probe)}</tt>"

    return [page() for _ in range(count)]


def by_pixels(pages):
    """As `compare`, but a word is shown if another in its place changes what is on the screen."""
    tally = np.zeros(4, int)
    for start in range(0, len(pages), COLUMNS * ROWS):
        batch, pictures = pages[start : start + COLUMNS * ROWS], []
        for word in ("MMMMM", "iiiii"):
            place = "position:absolute;border:0;left:{}px;top:{}px;width:{}px;height:{}px"
            frames = (
                frame(
                    page.replace("PROBE", word),
                    place.format(n % COLUMNS * WIDTH, n // COLUMNS * HEIGHT, WIDTH, HEIGHT),
                )
                for n, page in enumerate(batch)
            )
            with common.scratch() as folder:
                size = f"--window-size={COLUMNS * WIDTH},{ROWS * HEIGHT + 200}"
                chromium(
                    folder,
                    "".join(frames),
                    size,
                    "--hide-scrollbars",
                    f"--screenshot={folder}/shot.png",
                )
                pictures.append(imread(folder / "shot.png")[:, :, 1].copy())
        changed = abs(pictures[0] - pictures[1]) > 0.05
        for number, page in enumerate(batch):
            top, left = number // COLUMNS * HEIGHT, number % COLUMNS * WIDTH
            is_shown = changed[top : top + HEIGHT, left : left + WIDTH].sum() > 20
            is_read, is_believed = (b"probe" in found for found in our_words(page))
            tally += is_shown, is_shown and is_read, not is_shown, is_believed and not is_shown
            if is_believed > is_shown or is_shown > is_read:
                print("shown" if is_shown else "hidden", page)
    return tally.tolist()


def templates():
    return [
        html_of(path) for path in sorted((common.CORPORA / "modern/unfamiliar/templates").iterdir())
    ]


def main():
    cases = [html_of(path) for path in sorted([*CASES.glob("css-*"), *CASES.glob("html-[cd]*")])]
    trials = {
        "templates": compare(templates()),
        "cases": compare(cases),
        "generated rules": by_pixels(generated(2000)),
    }
    common.table(
        ("Pages", "Words shown", "of them read", "Words hidden", "of them counted towards ham"),
        (
            (name, f"{shown:,}", f"{read / shown:.2%}", f"{hidden:,}", f"{believed / hidden:.2%}")
            for name, (shown, read, hidden, believed) in trials.items()
        ),
    )


if __name__ == "__main__":
    main()
