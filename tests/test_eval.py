"""`eval` and its report."""

import json
import random
import re

from tests.support import HAM, SPAM, contents, error, mail, output, put


def test_each_message_is_scored_before_it_is_learned(home):
    """Labels that are tosses of a coin cannot be predicted, only remembered."""
    choose, lines = random.Random(9), []
    for number in range(400):
        put(home, f"data/{number}", mail(" ".join(f"w{number}x{n}" for n in range(30))))
        lines.append(f"{choose.choice(['ham', 'spam'])} data/{number}\n")
    put(home, "index", "".join(lines).encode())
    assert (
        40 < json.loads(output("eval", "--index", "index", "--json"))["one_minus_roca_percent"] < 60
    )


def test_an_index_is_read_as_users_save_it(home):
    put(home, "data/a", HAM)
    put(home, "data/b", SPAM)
    put(home, "index", b"\xef\xbb\xbfham data/a\r\nSPAM data/b\r\n\r\n")
    figures = json.loads(output("eval", "--index", "index", "--json"))
    assert [row["unsure"] for row in figures["verdicts"].values()] == [1, 1]
    put(home, "index", b"ham data/a\nmaybe data/b\n")
    assert "line 2" in error("eval", "--index", "index")
    assert "both ham and spam" in error("eval", "--ham", "data")


def test_a_maildir_is_measured_alike_on_any_cores_without_touching_the_model(model, maildir):
    before = contents(model)
    one, two = (output("eval", maildir, "--json", "--jobs", jobs) for jobs in (1, 2))
    assert one == two and contents(model) == before
    figures = json.loads(one)
    assert figures["messages"] == {"ham": 28, "spam": 28}
    assert figures["one_minus_roca_percent"] < 10
    assert figures["overall"]["false_positives"]["high"] > 0.1


def test_the_report_is_self_contained_and_subjects_stay_text(maildir, home):
    put(maildir, ".Junk/cur/1", mail("thanks for the draft", subject="<script>alert(1)</script>"))
    shown = output("eval", maildir, "--report", "report.html")
    assert (
        re.match(r"Caught [\d.]+% of spam, junked 0 of 28 good", shown) and "cutoff 0.99," in shown
    )
    page = (home / "report.html").read_text()
    assert "&lt;script&gt;alert" in page and "<script" not in page
    assert page.count('src="data:image/svg') == page.count("src=") == 4
    assert (home / "report.html").stat().st_mode & 0o077 == 0


def test_no_legend_covers_a_plot(maildir, monkeypatch):
    from matplotlib.figure import Figure

    from spamnb.cli.app import run

    covered, save = [], Figure.savefig

    def checked(figure, *arguments, **options):
        figure.draw_without_rendering()
        for legend in [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]:
            box = legend.get_window_extent()
            covered.append(any(box.overlaps(axes.get_window_extent()) for axes in figure.axes))
        save(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", checked)
    run(["eval", str(maildir), "--report", "report.html", "--jobs", "1"])
    assert covered and not any(covered)
