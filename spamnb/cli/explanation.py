"""An explanation as lines of text, for `explain` and for the server's REPORT."""

from collections.abc import Callable, Iterator

from wcwidth import wcswidth

from spamnb.bayes.formula import sigmoid
from spamnb.classifier import Explanation
from spamnb.evidence import Evidence, totals_by_field, totals_by_word
from spamnb.sorter import Contrast
from spamnb.text import printable

# Colours a bar, given whether it favours the first of the two classes.
Paint = Callable[[str, bool], str]

_TOKEN_WIDTH, _BAR_WIDTH = 28, 16


def _unpainted(bar: str, _is_positive: bool) -> str:
    return bar


def for_verdict(explanation: Explanation, top: int = 5, paint: Paint = _unpainted) -> Iterator[str]:
    """Yield the verdict, the strongest evidence each way, and the sums."""
    result, prior, evidence = explanation
    with_site = any(piece.from_site for piece in evidence)
    total = result.log_odds - prior
    yield str(result)
    yield (
        f"log-odds: prior {prior:+.2f} (p={sigmoid(prior):.4g}), evidence {total:+.2f}, "
        f"posterior {result.log_odds:+.2f}"
    )
    if with_site:
        site = sum(piece.from_site for piece in evidence)
        yield f"evidence: {site:+.2f} from the site model, {total - site:+.2f} from your own mail"
    yield from _tables(evidence, ("spam", "ham"), top, with_site, paint)


def for_folder(contrast: Contrast, top: int, paint: Paint = _unpainted) -> Iterator[str]:
    """Yield the folder, and what sets the most probable one apart from the next."""
    result, winner, runner_up, log_odds, evidence = contrast
    yield result.folder
    yield (
        f"{winner} {result.probabilities[winner]:.4f} against {runner_up} "
        f"{result.probabilities[runner_up]:.4f}: log-odds {log_odds:+.2f}"
    )
    yield from _tables(evidence, (winner, runner_up), top, False, paint)


def _tables(
    evidence: list[Evidence], classes: tuple[str, str], top: int, with_site: bool, paint: Paint
) -> Iterator[str]:
    def bar(share: float, largest: float) -> str:
        length = round(_BAR_WIDTH * abs(share) / largest) if largest else 0
        return paint(("+" if share > 0 else "-") * length, share > 0) if length else ""

    words = totals_by_word(evidence)
    largest = abs(evidence[0].log_odds) if evidence else 0.0
    heads = classes if max(map(len, classes)) <= 6 else ("first", "second")
    columns = "".join(f"{name:>7}" for name in heads) + ("   site" if with_site else "")
    for name, sign in zip(classes, (1, -1), strict=True):
        pieces = [piece for piece in evidence if piece.log_odds * sign > 0][:top]
        if pieces:
            yield ""
            yield f"{_cell('Towards ' + name, _TOKEN_WIDTH + 2)} {'found in':13}{columns}  share"
        for piece in pieces:
            token = f"{piece.typed} -> {piece.token}" if piece.typed else piece.token
            counts = "".join(f"{count:7.2f}" for count in piece.counts)
            site = f"{piece.from_site:+7.2f}" if with_site else ""
            share = f"{piece.log_odds:+7.2f} {bar(piece.log_odds, largest)}"
            yield f"  {_cell(token, _TOKEN_WIDTH)} {piece.field:13}{counts}{site}{share}".rstrip()
        strongest = [
            f"{w[:_TOKEN_WIDTH]} {sum_:+.2f}" for w, sum_ in words.items() if sum_ * sign > 0
        ]
        if pieces and strongest:
            yield "  strongest words: " + printable(", ".join(strongest[:top]))
    totals = {field: total for field, total in totals_by_field(evidence).items() if total}
    if totals:
        yield ""
        yield "Total by field"
    for field, total in totals.items():
        yield f"  {field:13}{total:+7.2f} {bar(total, max(map(abs, totals.values())))}".rstrip()
    if respelt := [f"{piece.typed} -> {piece.token}" for piece in evidence if piece.typed]:
        yield ""
        yield "Spellings recovered: " + printable(", ".join(list(dict.fromkeys(respelt))[:top]))


def _cell(text: str, width: int) -> str:
    """Fit text from mail to so many terminal columns."""
    shown = printable(text[: 2 * width])
    while wcswidth(shown) > width:
        shown = shown[:-4] + "..."
    return shown + " " * (width - wcswidth(shown))
