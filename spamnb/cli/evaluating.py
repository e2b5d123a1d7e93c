"""The command that measures accuracy."""

from collections.abc import Iterator
from typing import Any

import click

from spamnb import settings
from spamnb.cli import options
from spamnb.cli.output import say, say_json, warn
from spamnb.evaluation import metrics, replay
from spamnb.evaluation import report as page
from spamnb.mailboxes.discovery import Finder
from spamnb.training import runs

_PRECISION = (
    "  precision        {precision:.2%} (at least {precision_at_least:.2%})"
    " at a base rate of {share:g}% spam"
)
_RATE = "  {name:17}{mistakes:,} of {of:,} = {rate:.2%} ({low:.2%} to {high:.2%})"


@options.command("eval ~/Maildir --report report.html", "eval --index corpus/time.index")
@click.argument("stores", nargs=-1, type=options.PATH, metavar="[MAILDIR]...")
@options.path("--index FILE", "Replay this TREC index, in its order.")
@options.labelled
@options.model
@options.verdicts
@options.value(
    "--base-rate P",
    "The share of spam at which to state precision.",
    click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.5,
)
@options.path("--report FILE.html", "Also write a page with plots.")
@options.as_json
@options.jobs
def evaluate(
    index: str | None, base_rate: float, report: str | None, as_json: bool, **given: Any
) -> None:
    """Measure how well spamnb works on labelled mail.

    Starting from nothing, each message is classified and then learned. Your model is not
    changed.
    """
    sources = options.sources(given, finder := Finder())
    if bool(index) == any(sources):
        raise click.UsageError("Give either --index, or a Maildir or --ham and --spam.")
    chosen = settings.load(**{name: given.get(name) for name in settings.Settings._fields})
    if report:
        page.check_can_write(report)
    with options.progress_bar() as progress:
        corpus, results = replay.evaluate(
            index or runs.plan(sources, finder, given["model"]).places,
            chosen,
            given["jobs"],
            progress,
        )
    for source, cause in corpus.problems:
        warn(f"skipped {source}: {cause}")
    figures = metrics.measure([item.label for item in corpus.items], results, base_rate)
    if as_json:
        say_json(figures)
    else:
        for line in _lines(figures):
            say(line)
    if report:
        page.write(report, corpus.items, results, "\n".join(_lines(figures)))


def _lines(figures: dict[str, Any]) -> Iterator[str]:
    yield "{ham:,} ham and {spam:,} spam, each classified and then learned".format(
        **figures["messages"]
    )
    yield ""
    yield f"1-ROCA%                              {figures['one_minus_roca_percent']:.4f}"
    for share in ("0.1", "1"):
        missed = figures[f"missed_percent_at_{share}_percent_false_positives"]
        yield f"{f'Spam missed at {share}% false positives':37}{missed:.2f}%"
    yield f"Expected calibration error           {figures['calibration_error']:.4f}"
    yield ""
    yield f"{'Verdict':10}{'ham':>8}{'unsure':>8}{'spam':>8}"
    for truth, row in figures["verdicts"].items():
        yield f"{'true ' + truth:10}" + "".join(f"{count:8,}" for count in row.values())
    for key, title in (
        ("overall", "All the way from empty"),
        ("last_third", "Once trained (the last third)"),
    ):
        part = figures[key]
        yield ""
        yield f"{title}, with 95% confidence intervals"
        for name, rate in (
            ("false positives", part["false_positives"]),
            ("spam missed", part["misses"]),
        ):
            yield _RATE.format(name=name, **rate)
        if part["precision"] is not None:
            yield _PRECISION.format(share=100 * figures["base_rate"], **part)
    cutoff = figures["suggested_spam_cutoff"]
    yield ""
    yield f"Suggested cut-off: --spam-cutoff {cutoff}, to junk at most 0.1% of ham like this"
