"""The commands that show what the model holds."""

import shlex
import time
from typing import Any

import click

from spamnb.cli import options
from spamnb.cli.output import say, say_json
from spamnb.judging.models import open_model, sorts
from spamnb.labels import Label, Verdict
from spamnb.text import spreadsheet_cell
from spamnb.training import inspection
from spamnb.training.history import events

_TELLING_WORDS, _JUNKED_SHOWN = 10, 3


@options.command("status", "status --models /var/lib/spamnb")
@options.model
@options.models
@options.flag("--all everything", "Also show tokens, bits and sizes.")
def status(model: str, models: str | None, everything: bool) -> None:
    """Show whether the filter is ready, and what it has done lately."""
    if models:
        from spamnb.training import users

        options.refuse_beside_models()
        for line in users.states(models):
            say(f"{line.user}: {line.text}")
        return
    state = inspection.status(model)
    counts, history = state.trained.model, state.trained.history
    sizes = zip(counts.messages, counts.classes, strict=True)
    ledger = (
        "no ledger" if state.ledger_size is None else f"ledger {state.ledger_size / 1e6:.1f} MB"
    )
    rows = {"Readiness": state.readiness}
    if state.ledger_size is not None and not sorts(counts):
        week = inspection.last_week(model)
        lately = "{:,} judged: {:,} junked, {:,} unsure; you rescued {:,}, and junked {:,} missed"
        rows["Last week"] = (
            lately.format(*week) if week.judged else "training saw no mail that spamnb judged"
        )
        for number, event in enumerate(events(model, _JUNKED_SHOWN, Verdict.SPAM)):
            rows[" " * number or "Last junked"] = f"{event.id} {event.subject[:50]}"
    if misfiled := history.left_out.get(Label.SPAM):
        what = f"{misfiled:,} from senders whom you know, which another filter put there"
        rows["Check Junk"] = f"{what} ({history.misfiled}); `spamnb review` shows them"
    rows |= {
        "Messages": ", ".join(f"{count:,} {name}" for count, name in sizes),
        "Last training": time.strftime("%Y-%m-%d %H:%M", time.localtime(history.trained_at)),
        "Model": model,
        "Site model": state.site,
    }
    if everything:
        rows["Tokens"] = f"{len(counts.keys):,} kept, {history.dropped_tokens:,} dropped"
        rows["Description"] = (
            f"{state.model_bits:,} bits of model, {history.data_bits:,.0f} bits of data"
        )
        rows["Size"] = f"{state.size / 1e6:.2f} MB ({ledger})"
    for name, words in inspection.most_telling(state.trained, _TELLING_WORDS).items():
        rows[f"Words for {name}"] = ", ".join(words)
    for name, value in rows.items():
        if value:
            say(f"{name + ':' if name.strip() else '':15} {value}")


@options.command("audit --top 10")
@options.model
@options.value("--top N", "Messages to list.", click.IntRange(min=1), default=20)
@options.account
@options.as_json
def audit(model: str, top: int, as_json: bool, **given: Any) -> None:
    """List the learned messages most likely to be mislabelled."""
    from spamnb.training.audit import audit as find_suspects

    with options.finder(given) as finder:
        suspects = find_suspects(model, top, finder)
    for suspect in suspects:
        if as_json:
            say_json(suspect._asdict())
            continue
        other = "spam" if suspect.label == "ham" else "ham"
        say(
            f"{suspect.id} learned as {suspect.label} ({suspect.basis}), "
            f"but scores {suspect.probability:.4f}"
        )
        say(f"  folder:  {suspect.folder or 'none (trained alone)'}")
        if suspect.source:
            say(f"  from:    {suspect.sender}")
            say(f"  subject: {suspect.subject}")
        command = shlex.join(["spamnb", "train", "--model", model, f"--{other}"])
        if suspect.source and not suspect.in_mbox:
            say(f"  {command} {shlex.quote(suspect.source)}")
        elif suspect.folder:
            say(f"  {command} {suspect.id}")
        else:
            say(f"  pipe a copy to: {command} -")
        say()
    if not suspects and not as_json:
        say("No label is contradicted by the rest of your mail.")
    elif not as_json:
        say("`spamnb review` goes through these with one key for each.")


@options.command("export > words.tsv", "export --site /srv/site.npz")
@options.model
@options.as_json
@options.path("--site FILE.npz", "Write a site model for others to use.")
def export(model: str, as_json: bool, site: str | None) -> None:
    """Write the words and their counts as TSV or JSON lines."""
    from spamnb.training import site_export

    if site:
        tokens = len(site_export.export(model, site).model.keys)
        say(f"{site} holds {tokens:,} tokens, none of them particular to anyone's mail")
        return
    trained = open_model(model)
    classes = trained.model.classes
    if not as_json:
        print("word", "field", "messages", *map(spreadsheet_cell, classes), sep="\t")
    for word in inspection.words(trained):
        counts = [round(count, 6) for count in word.counts]
        if as_json:
            say_json(word._asdict() | {"counts": dict(zip(classes, counts, strict=True))})
        else:
            print(spreadsheet_cell(word.word), word.field, word.messages, *counts, sep="\t")
