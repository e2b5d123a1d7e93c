"""An explanation as text that fits one screen, for `explain`, `review` and the server's REPORT."""

import re
import textwrap
from collections.abc import Callable, Iterator
from itertools import islice

from spamnb.cli.columns import WIDTH, cell
from spamnb.cli.describing import described
from spamnb.judging import classifier
from spamnb.judging.classifier import Explanation
from spamnb.judging.evidence import Evidence, Seen
from spamnb.judging.reasons import Reason, gathered, in_brief, telling
from spamnb.judging.sorter import Contrast
from spamnb.labels import Verdict
from spamnb.settings import Settings
from spamnb.text import printable
from spamnb.tokens.fields import Kind

# Marks text as favouring the first of two classes, or the second.
Paint = Callable[[str, bool], str]

_HEIGHT = 23  # one line is left for the prompt
_MOST_REASONS, _MOST_WORDS, _MARKED_WORDS = 9, 8, 20
_NEGLIGIBLE, _SLIGHT = 0.005, 0.1
_OVERRULING = ("allow", "deny", "correction")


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
    name, sign = ("spam", 1) if verdict == Verdict.SPAM else ("good mail", -1)
    for rule in filter(None, map(named.get, _OVERRULING)):
        return f"This is {name}: {rule.token}."
    if posing := named.get("posing"):
        return f"{'Spam' if verdict == Verdict.SPAM else 'Unsure'}: it {posing.token}."
    brief = [described(reason, seen) for reason in in_brief(reasons) if reason.kind != Kind.RULE]

    def strongest(sign: int, count: int) -> str:
        return " and ".join([r.name for r in brief if r.log_odds * sign > _SLIGHT][:count])

    if verdict != Verdict.UNSURE:
        return f"This looks like {name}, mostly by {strongest(sign, 2) or 'your cut-offs'}."
    spam, ham = seen.learned
    if not ham or spam < classifier.LEAST_SPAM:
        return f"Unsure: too little is learned yet, only {ham:,} good messages and {spam:,} spam."
    if (known := named.get("correspondent") or named.get("known-sender")) and known.log_odds:
        return f"Unsure: it leans to spam, but is never junked: {known.token}."
    if (doubt := named.get("doubt")) and doubt.log_odds < -_SLIGHT:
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
    """Return rows whose weights add up to the total. With `top`, each word has its own weight."""

    def row(reason: Reason, indent: str = "  ", *, is_weighed: bool = True) -> str:
        text = indent + (f"{reason.name} (written {reason.typed})" if reason.typed else reason.name)
        if reason.messages:
            text = cell(text, WIDTH - 30) + "{:11,}{:11,}".format(*reason.messages)
        weight = paint(f"{round(reason.log_odds, 2) + 0.0:+7.2f}", reason.log_odds > 0)
        return f"{cell(text, WIDTH - 8)} {weight}" if is_weighed else text

    def words(sign: int, count: int) -> list[Reason]:
        return list(islice(telling(reasons, sign, seen.learned), count))

    others = in_brief(reasons) if top is None else [r for r in reasons if r.kind != Kind.WORD]
    # Rules, limits and a spam's tricks are worth knowing of, whatever they weigh.
    others.sort(key=lambda r: r.kind not in (Kind.RULE, Kind.WORD) and "cut short" not in r.name)
    notable = (Kind.RULE, Kind.TRICK) if total[1] > 0 else (Kind.RULE,)
    shown = [
        r
        for r in others
        if r.kind in notable or "cut short" in r.name or abs(r.log_odds) >= _SLIGHT
    ]
    shown = [described(reason, seen) for reason in shown[:_MOST_REASONS]]
    if top is not None:
        shown += words(1, top) + words(-1, top)
    names = (name if len(name) < 10 else f"folder {n}" for n, name in enumerate(classes, 1))
    lines = [
        cell("Reasons, each by its strongest part", WIDTH - 30)
        + "{:>11}{:>11}  weight".format(*names),
        cell("  messages learned", WIDTH - 30) + "{:11,}{:11,}".format(*seen.learned),
    ]
    for reason in sorted(shown, key=lambda reason: -abs(reason.log_odds)):
        lines.append(row(reason))
        if top is None and reason.kind == Kind.WORD:
            most = min(room - len(shown) - 4, _MOST_WORDS)
            sign = 1 if reason.log_odds > 0 else -1
            against = words(-sign, most // 4)
            for word in words(sign, most - len(against)) + against:
                lines.append(row(word, "    ", is_weighed=False))
    rest = round(total[1], 2) - sum(round(reason.log_odds, 2) for reason in shown)
    if abs(rest) >= _NEGLIGIBLE:
        lines.append(row(Reason(Kind.RULE, "the rest", rest)))
    return [*lines, row(Reason(Kind.RULE, *total), "")]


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
    found = re.compile("|".join(f"({each})" for each in patterns) or "(?!)", re.I)
    directions = list(signs.values())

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
