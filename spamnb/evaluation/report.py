"""One self-contained HTML page about a replay."""

import base64
import io
import os
from collections.abc import Callable, Sequence
from html import escape
from importlib import resources
from string import Template
from typing import TYPE_CHECKING

import numpy as np

from spamnb.errors import SpamnbError
from spamnb.evaluation import metrics
from spamnb.evaluation.replay import Item
from spamnb.judging.classifier import Result
from spamnb.labels import SPAM_CLASSES, Verdict
from spamnb.storage import files
from spamnb.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HAM_COLOUR, _SPAM_COLOUR = "#2166ac", "#d6604d"
_WORST = 10


def check_can_write(path: str) -> None:
    """Fail before a long replay, not after it."""
    if not os.access(os.path.dirname(os.path.abspath(path)), os.W_OK):
        raise SpamnbError(f"cannot write {path}; give --report a file in a folder of yours")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        remedy = 'run `pip install ".[plot]"` in the spamnb folder'
        raise SpamnbError(f"--report needs matplotlib; {remedy}") from None


def write(
    path: str,
    items: Sequence[Item],
    results: Sequence[Result],
    summary: str,
    cutoffs: tuple[float, float],
) -> None:
    """Write the page, for its owner's eyes only, since it shows senders and subjects."""
    labels = [item.label for item in items]
    scores = metrics.Scores(labels, [result.log_odds for result in results])
    bins = metrics.calibration_bins(labels, [result.probability for result in results])
    plots = (
        _image("What other cut-offs would catch and junk", lambda axes: _roc(axes, scores)),
        _image("Mistakes as it learns", lambda axes: _learning(axes, labels, results)),
        _image("Do its probabilities come true?", lambda axes: _calibration(axes, bins)),
        _image("Scores and cut-offs", lambda axes: _histogram(axes, scores, cutoffs)),
    )
    mistakes = "\n".join(_worst(items, results, label) for label in (0, 1))
    page = resources.files(__package__).joinpath("report.html").read_text()
    with open(path, "w", encoding="utf-8", opener=files.open_private) as file:
        file.write(
            Template(page).substitute(
                headline=escape(summary.partition("\n")[0]),
                summary=escape(summary.partition("\n")[2]),
                plots="\n".join(plots),
                mistakes=mistakes,
            )
        )


def _image(title: str, draw: Callable[["Axes"], None]) -> str:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.2, 3.7), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title)
    axes.grid(alpha=0.3)
    draw(axes)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    encoded = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{encoded}">'


def _roc(axes: "Axes", scores: metrics.Scores) -> None:
    junked = 100 * np.arange(1, len(scores.ham) + 1) / len(scores.ham)
    caught = 100 * (1 - scores.spam.searchsorted(scores.ham[::-1]) / len(scores.spam))
    axes.semilogx(junked, caught, color=_SPAM_COLOUR, drawstyle="steps-pre")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="good mail junked (%)", ylabel="spam caught (%)")


def _learning(axes: "Axes", labels: Sequence[int], results: Sequence[Result]) -> None:
    is_spam = np.array(labels, bool)
    junked = np.array([result.verdict == Verdict.SPAM for result in results])
    stretches = np.array_split(np.arange(len(labels)), min(12, len(labels)))
    for name, members, wrong, colour in (
        ("spam missed", is_spam, ~junked, _SPAM_COLOUR),
        ("good mail junked", ~is_spam, junked, _HAM_COLOUR),
    ):
        chosen = [rows[members[rows]] for rows in stretches if members[rows].any()]
        rates = [100 * wrong[rows].mean() for rows in chosen]
        axes.plot([rows.mean() for rows in chosen], rates, "o-", color=colour, label=name)
    axes.set(xlabel="messages learned so far", ylabel="%")
    axes.figure.legend(loc="outside lower center", ncols=2, fontsize="small")


def _calibration(axes: "Axes", bins: list[metrics.Bin]) -> None:
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot([each.probability for each in bins], [each.spam_share for each in bins], "o-")
    for each in bins:
        place = (each.probability, each.spam_share)
        axes.annotate(
            str(each.messages), place, (0, 6), textcoords="offset points", ha="center", size=8
        )
    axes.set(
        xlabel="probability given (numbers: messages)",
        ylabel="share that was spam",
        ylim=(-0.05, 1.1),
    )


def _histogram(axes: "Axes", scores: metrics.Scores, cutoffs: tuple[float, float]) -> None:
    edges = np.histogram_bin_edges(np.concatenate([scores.ham, scores.spam]), 50).tolist()
    axes.hist(scores.ham, edges, color=_HAM_COLOUR, alpha=0.7, label="good mail", log=True)
    axes.hist(scores.spam, edges, color=_SPAM_COLOUR, alpha=0.7, label="spam", log=True)
    axes.axvspan(*cutoffs, color="grey", alpha=0.15, label="unsure, between the cut-offs")
    for cutoff in cutoffs:
        axes.axvline(cutoff, color="black", linestyle="--", linewidth=1)
    axes.set(xlabel="score (0 is even odds; higher is more like spam)", ylabel="messages")
    axes.figure.legend(loc="outside lower center", ncols=3, fontsize="small")


def _worst(items: Sequence[Item], results: Sequence[Result], label: int) -> str:
    name = str(SPAM_CLASSES[label])
    wrong = [
        pair
        for pair in zip(results, items, strict=True)
        if pair[1].label == label and pair[0].verdict != name
    ]
    wrong.sort(key=lambda pair: pair[0].log_odds, reverse=label == 0)
    rows = "".join(
        "<tr>" + "".join(f"<td>{escape(printable(cell))}</td>" for cell in cells) + "</tr>\n"
        for cells in (
            (str(result), item.sender, item.subject, item.source) for result, item in wrong[:_WORST]
        )
    )
    head = "<tr><th>Verdict</th><th>Sender</th><th>Subject</th><th>File</th></tr>"
    table = f"<table>{head}\n{rows}</table>" if rows else "<p>None.</p>"
    return f"<h3>Labelled {name}</h3>{table}"
