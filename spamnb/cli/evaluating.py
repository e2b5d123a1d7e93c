"""The command that measures accuracy."""

from collections.abc import Iterator
from typing import Any

import click

from spamnb.cli import options
from spamnb.cli.output import say, say_json, warn
from spamnb.evaluation import metrics, replay
from spamnb.evaluation import report as page
from spamnb.training import runs

_RATE = "  {name:17}{mistakes:,} of {of:,} = {rate:.2%} (95% sure: {low:.2%} to {high:.2%})"
_PRECISION = (
    "  if {share:g}% of mail is spam, {precision:.2%} of Junk is"
    " (at least {precision_at_least:.2%})"
)


@options.command("eval ~/Maildir --report report.html", "eval --index corpus/time.index")
@click.argument("stores", nargs=-1, type=options.PATH, metavar="[MAILDIR]...")
@options.path("--index FILE", "Replay this TREC index, in its order.")
@options.labelled
@options.account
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
    finder = click.get_current_context().with_resource(options.finder(given))
    sources = options.sources(given, finder)
    if bool(index) == any(sources):
        raise click.UsageError("Give either --index, or a Maildir or --ham and --spam.")
    chosen = options.settings(given)
    if report:
        page.check_can_write(report)
    with options.progress_bar("Replaying") as progress:
        corpus, results = replay.evaluate(
            index or runs.plan(sources, finder, given["model"]).places,
            given["model"],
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
        page.write(
            report, corpus.items, results, "\n".join(_lines(figures)), chosen.cutoff_log_odds()
        )


def _lines(figures: dict[str, Any]) -> Iterator[str]:
    junked, missed = (figures["overall"][name] for name in ("false_positives", "misses"))
    caught, good = 1 - missed["rate"], "{mistakes:,} of {of:,} good messages".format(**junked)
    yield f"Caught {caught:.1%} of spam, junked {good}"
    yield "Each message was classified and then learned, starting from nothing."
    yield ""
    yield f"{'Called':10}{'ham':>8}{'unsure':>8}{'spam':>8}   (ham is good mail)"
    for truth, row in figures["verdicts"].items():
        yield f"{'was ' + truth:10}" + "".join(f"{count:8,}" for count in row.values())
    for key, title in (
        ("overall", "All the way from empty"),
        ("last_third", "Once trained (the last third)"),
    ):
        part = figures[key]
        yield ""
        yield title
        for name, rate in (
            ("good mail junked", part["false_positives"]),
            ("spam missed", part["misses"]),
        ):
            yield _RATE.format(name=name, **rate)
        if part["precision"] is not None:
            yield _PRECISION.format(share=100 * figures["base_rate"], **part)
    yield ""
    yield "Whatever the cut-off"
    area, error = figures["one_minus_roca_percent"], figures["calibration_error"]
    yield f"  a good message outscores a spam in {area:.4f}% of pairs (1-ROCA)"
    for share in ("0.1", "1"):
        missed = figures[f"missed_percent_at_{share}_percent_false_positives"]
        yield f"  junking {share}% of good mail would miss {missed:.2f}% of spam"
    yield f"  probabilities are off by {error:.4f} on average (calibration error)"
    yield ""
    cutoff = figures["suggested_spam_cutoff"]
    yield f"Suggested cut-off: --spam-cutoff {cutoff}, to junk at most 0.1% of such good mail"
