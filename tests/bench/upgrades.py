"""What each released version's model does after an upgrade, at each stage, beside that release."""

import json
import shutil
import subprocess
import sys

from tests.bench import common, household, unfamiliar
from tests.bench.habits import fill

RELEASES = {"0.1.0": "e8004f5", "0.2.0": "c611574"}
CORRECTIONS = 10


def installed(release):
    """Return a release's own command, which is installed from the history into build/."""
    folder = common.ROOT / "build" / "releases" / release
    if not (folder / "bin/spamnb").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        source = f"git+file://{common.ROOT}@{RELEASES[release]}"
        subprocess.run(
            [folder / "bin/pip", "install", "-q", source], check=True, capture_output=True
        )
    return folder / "bin/spamnb"


def verdicts(command, model, paths):
    done = subprocess.run(
        [command, "classify", "--json", "--model", model, *paths], capture_output=True
    )
    return [json.loads(line)["verdict"] for line in done.stdout.splitlines()]


def trials():
    old = common.read_index("spamassassin")
    strange = [
        (0, path)
        for path in unfamiliar.files("modern/unfamiliar/notices", "modern/unfamiliar/templates")
    ]
    yield "spamassassin", *common.split(old)
    yield "600 of it", old[:600], old[-1800:]
    train, test = common.split(common.read_index("modern"))
    yield "modern, and unfamiliar mail", train, test + strange
    if (common.CORPORA / "household").exists():
        yield "household", household.mail()[::2], household.mail()[1::2]


def stages(task):
    release, (name, train, test) = task
    with common.scratch() as folder:
        old, maildir, model = installed(release), folder / "Maildir", folder / "model.npz"

        def run(command, *words):
            subprocess.run(
                [command, *words, "--quiet", "--model", model], check=True, capture_output=True
            )

        def figures(command):
            found = verdicts(command, model, [path for _label, path in test + corrected])
            pairs = list(zip(test + corrected, found, strict=True))
            spam = [verdict == "spam" for (label, _), verdict in pairs[: len(test)] if label]
            junked = sum(
                verdict == "spam" for (label, _), verdict in pairs[: len(test)] if not label
            )
            lost = sum(
                verdict != ("ham", "spam")[label] for (label, _), verdict in pairs[len(test) :]
            )
            return f"{sum(spam) / len(spam):.0%} / {junked} / {lost}"

        fill(maildir, train[CORRECTIONS:])
        run(old, "train", maildir)
        corrected = train[:CORRECTIONS]
        corrected[0] = 1 - corrected[0][0], corrected[0][1]  # one that is hard to keep
        for label, path in corrected:
            run(old, "train", ("--ham", "--spam")[label], path)
        row = [release, name, figures(old), figures(common.SPAMNB)]
        shutil.copytree(folder, folder / "before")
        run(common.SPAMNB, "train", maildir)
        row.append(figures(common.SPAMNB))
        for path in (folder / "before").glob("model.*"):
            shutil.copy(path, folder)
        for path in list(maildir.glob("**/cur/*")):
            path.unlink()
        run(common.SPAMNB, "train", maildir)
        return *row, figures(common.SPAMNB)


def main():
    for release in RELEASES:
        installed(release)
    print("Spam caught / good messages junked / corrections lost\n")
    header = "Release", "Mail", "Before", "Upgraded", "After training", "With the old files gone"
    common.table(
        header, common.parallel(stages, [(r, trial) for r in RELEASES for trial in trials()])
    )


if __name__ == "__main__":
    main()
