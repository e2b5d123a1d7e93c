"""An explanation as text that fits one screen, for `explain`, `review` and the server's REPORT."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice

from wcwidth import wcswidth

from spamnb.judging import classifier
from spamnb.judging.classifier import Explanation
from spamnb.judging.evidence import Evidence, Seen
from spamnb.judging.reasons import Reason, gathered, telling
from spamnb.judging.sorter import Contrast
from spamnb.labels import Verdict
from spamnb.settings import Settings
from spamnb.text import printable
from spamnb.tokens.fields import Kind

# Marks text as favouring the first of two classes, or the second.
Paint = Callable[[str, bool], str]

WIDTH, _HEIGHT = 79, 23  # one line is left for the prompt
_LEAST_WORDS, _MOST_LINKS, _MOST_TRICKS, _MARKED_WORDS = 7, 2, 2, 20
_NEGLIGIBLE = 0.005
_NAMES = {
    Kind.WORD: "its words",
    Kind.SENDER: "who sent it",
    Kind.LINK: "its links",
    Kind.TRICK: "signs of deceit",
    Kind.ATTACHMENT: "its attachments",
    Kind.ROUTE: "the way it came",
    Kind.STYLE: "its style",
    Kind.STRUCTURE: "its headers",
}
_DETAILS = {
    Kind.ROUTE: " (the servers that passed it on)",
    Kind.STYLE: " (layout, capitals and punctuation)",
    Kind.STRUCTURE: " (recipients, mailing list and mail program)",
}
_CHECKS = {
    "spf": "the check of the sending server",
    "dkim": "the check of its signature",
    "dmarc": "the check that the sender is genuine",
}
_TRICKS = {
    "link text names another host": "a link that goes elsewhere than it says",
    "display name names another domain": "a sender's name at odds with the address",
    "reply-to in another domain": "replies would go to another domain",
    "sender at an IDN host": "a sender's domain in unusual letters",
    "link to an IDN host": "a link to a domain in unusual letters",
    "link to an IP address": "a link to a bare number, not a name",
    "link with a disguised host": "a link that disguises where it goes",
    "letters written as entities": "letters written as codes",
    "words split by tags": "words broken up by unseen markup",
}


def unpainted(text: str, _is_positive: bool) -> str:
    """Leave text as it is."""
    return text


def for_verdict(
    why: Explanation,
    seen: Seen,
    settings: Settings,
    top: int | None = None,
    paint: Paint = unpainted,
    spare_lines: int = 0,
) -> list[str]:
    """Return the verdict, why it was given, and reasons that add up to its score."""
    reasons = gathered(why.evidence, seen.hosts)
    lines = [
        str(why.result),
        *heading(seen),
        *textwrap.wrap(printable(sentence(why, seen, reasons)), WIDTH, max_lines=2),
    ]
    if abs(why.prior) >= _NEGLIGIBLE:
        reasons.insert(0, Reason(Kind.RULE, "how common you have said that spam is", why.prior))
    ham, spam = settings.cutoff_log_odds()
    total = f"Score (good mail up to {ham:+.1f}, spam from {spam:+.1f})"
    if site := sum(piece.from_site for piece in why.evidence):
        total += f", {site:+.1f} from the site model"
    room = _HEIGHT - len(lines) - spare_lines
    return lines + _table(
        reasons, seen, ("spam", "good mail"), (total, why.result.log_odds), top, room, paint
    )


def for_folder(contrast: Contrast, seen: Seen, top: int | None, paint: Paint) -> list[str]:
    """Return the folder, and what sets the most probable one apart from the next."""
    result, winner, runner_up, log_odds, evidence = contrast
    odds = " against ".join(
        f"{name} {result.probabilities[name]:.4f}" for name in (winner, runner_up)
    )
    lines = [result.folder, *heading(seen), cell(odds, WIDTH).rstrip()]
    reasons, total = gathered(evidence, seen.hosts), ("Score", log_odds)
    return lines + _table(
        reasons, seen, (winner, runner_up), total, top, _HEIGHT - len(lines), paint
    )


def heading(seen: Seen) -> list[str]:
    """Return the sender and the subject."""
    lines = f"From:    {seen.sender}", f"Subject: {seen.subject}"
    return [cell(line, WIDTH).rstrip() for line in lines]


def sentence(why: Explanation, seen: Seen, reasons: list[Reason]) -> str:
    """Say in plain words why a message got its verdict."""
    verdict, named = why.result.verdict, {piece.field: piece for piece in why.evidence}
    if rule := named.get("allow") or named.get("deny"):
        return f"This is {'spam' if verdict == Verdict.SPAM else 'good mail'}: {rule.token}."
    totals: dict[Kind, float] = defaultdict(float)
    for reason in reasons:
        totals[reason.kind] += reason.log_odds * (reason.kind != Kind.RULE)

    def strongest(sign: int, count: int) -> str:
        kinds = sorted(
            (k for k in totals if totals[k] * sign > 0.1), key=lambda k: -totals[k] * sign
        )
        return " and ".join(_NAMES[kind] for kind in kinds[:count])

    if verdict != Verdict.UNSURE:
        name, sign = ("spam", 1) if verdict == Verdict.SPAM else ("good mail", -1)
        return f"This looks like {name}, mostly by {strongest(sign, 2) or 'your cut-offs'}."
    spam, ham = seen.learned
    if not ham or spam < classifier.LEAST_SPAM:
        return f"Unsure: too little is learned yet, only {ham:,} good messages and {spam:,} spam."
    if (rule := named.get("correspondent")) and rule.log_odds:
        return f"Unsure: it looks like spam, but {rule.token}, so it is not junked."
    if doubt := named.get("doubt"):
        return f"Unsure: it leans to spam, but is not junked, because {doubt.token}."
    if (against := strongest(1, 1)) and (favour := strongest(-1, 1)):
        return f"Unsure: the evidence is mixed. Against it: {against}. For it: {favour}."
    return "Unsure: the evidence is too weak either way, since little in it is familiar."


def _table(
    reasons: list[Reason],
    seen: Seen,
    classes: tuple[str, str],
    total: tuple[str, float],
    top: int | None,
    room: int,
    paint: Paint,
) -> list[str]:
    def row(text: str, share: float) -> str:
        return f"{cell(text, WIDTH - 8)} {paint(f'{share + 0.0:+7.2f}', share > 0)}"

    room -= 5  # three headings, the rest and the total
    others = list(islice(_others(reasons), room - _LEAST_WORDS))
    words = [
        list(islice(telling(reasons, sign, seen.learned), room if top is None else top))
        for sign in (1, -1)
    ]
    if top is None:  # the side that won gets most of the room
        room, won = room - len(others), total[1] < 0
        del words[not won][max(room // 3, room - len(words[won])) :]
        del words[won][room - len(words[not won]) :]
    lines, rest = [], round(total[1], 2)
    spam, ham = (name if len(name) < 10 else f"folder {n}" for n, name in enumerate(classes, 1))
    for name, found in zip(classes, words, strict=True):
        if found:
            counts = f"{'in ' + spam:>13}{'in ' + ham:>14}"
            lines.append(f"{cell('Towards ' + name, WIDTH - 35)}{counts}  weight")
        for reason in found:
            text = f"{reason.name} (written {reason.typed})" if reason.typed else reason.name
            counts = "{:13,}{:14,}".format(*reason.messages) if reason.messages else ""
            lines.append(row(f"  {cell(text, WIDTH - 37)}{counts}", reason.log_odds))
            rest -= round(reason.log_odds, 2)
    lines.append("Besides those")
    shown = len(others) + sum(map(len, words))
    for reason in others:
        lines.append(row("  " + described(reason), reason.log_odds))
        rest -= round(reason.log_odds, 2)
    return [
        *lines,
        row(
            f"  the rest: {len(reasons) - shown:,} more words, phrases and details", round(rest, 2)
        ),
        row(*total),
    ]


def _others(reasons: list[Reason]) -> Iterator[Reason]:
    """Yield what is not a word: first what a person can act on, then the rest by weight."""
    most = {Kind.RULE: None, Kind.SENDER: 1, Kind.TRICK: _MOST_TRICKS, Kind.LINK: 1}
    weighty = [
        r for r in reasons if r.kind in (Kind.RULE, Kind.TRICK) or abs(r.log_odds) >= _NEGLIGIBLE
    ]
    # That part of a message was not read matters, whatever it weighs.
    weighty.sort(key=lambda reason: not reason.name.startswith("cut short"))
    named = [r for r in weighty if r.kind != Kind.WORD and (r.name or r.kind != Kind.LINK)]
    first = [
        r for kind, count in most.items() for r in [r for r in named if r.kind == kind][:count]
    ]
    more_links = [r for r in named if r.kind == Kind.LINK][1:_MOST_LINKS]
    yield from first
    yield from (r for r in named if r.kind not in most or r in more_links)


def described(reason: Reason) -> str:
    """Name a reason that is not a word."""
    if reason.kind == Kind.LINK:
        return f"a link to {reason.name}"
    check, _, result = reason.name.partition("=")
    if reason.kind == Kind.TRICK and check in _CHECKS:
        return f"{_CHECKS[check]} {'failed' if 'fail' in result else 'gave no answer'}"
    name = reason.name.replace("cut short: over", "not read in full: it has over")
    if name in (classifier.THIN_HAM,):
        return f"caution, since {name}"
    return _TRICKS.get(name, name) or _NAMES[reason.kind] + _DETAILS.get(reason.kind, "")


def every_token(evidence: list[Evidence], paint: Paint) -> Iterator[str]:
    """Yield a line for each piece of evidence, with its weighted counts."""
    yield f"{'Token':41}{'found in':14}{'spam':>8}{'ham':>8}  weight"
    for piece in evidence:
        token = f"{piece.typed} -> {piece.token}" if piece.typed else piece.token
        share = paint(f"{piece.log_odds:+8.3f}", piece.log_odds > 0)
        counts = "{:8.2f}{:8.2f}".format(*piece.counts)
        yield f"{cell(token, 40)} {piece.field:14}{counts}{share}"


def marked_text(evidence: list[Evidence], seen: Seen, paint: Paint | None) -> Iterator[str]:
    """Yield the message as it was read, with its telling words coloured or else marked."""
    reasons = gathered(evidence, seen.hosts)
    signs = {
        (reason.typed or reason.name): sign > 0
        for sign in (1, -1)
        for reason in islice(telling(reasons, sign, seen.learned), _MARKED_WORDS)
    }
    patterns = [
        re.escape(name)
        if min(name) >= "\u0e00"
        else r"(?<!\w){}(?!\w)".format(r"\W+".join(map(re.escape, name.split())))
        for name in signs
    ]
    found, directions = (
        re.compile("|".join(f"({each})" for each in patterns) or "(?!)", re.I),
        list(signs.values()),
    )

    def mark(word: re.Match[str]) -> str:
        is_positive = directions[(word.lastindex or 1) - 1]
        return (
            paint(word[0], is_positive)
            if paint
            else "[{1}{0}{1}]".format(word[0], "-+"[is_positive])
        )

    yield f"From:    {printable(seen.sender)}"
    for line in (f"Subject: {seen.subject}", "", *lines_of(seen.text)):
        yield found.sub(mark, printable(line))


def lines_of(text: str) -> list[str]:
    """Return the lines of a text that hold anything, with single spaces."""
    return list(filter(None, (" ".join(line.split()) for line in text.splitlines())))


def cell(text: str, width: int) -> str:
    """Fit text from mail to so many terminal columns."""
    shown = printable(text[: 2 * width])
    while wcswidth(shown) > width:
        shown = shown[:-4] + "..."
    return shown + " " * (width - wcswidth(shown))
