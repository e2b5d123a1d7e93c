"""The time of each of the other commands, with little mail and with much, beside a peer."""

import os
import pty
import shutil
import subprocess
import time
from itertools import count

from tests import accounts
from tests.bench import common, users
from tests.bench.common import SPAMNB
from tests.bench.speed import PYTHON, command, on_each, side_by_side, timed, train
from tests.support import output, put
from tests.test_server import serving

NEW = 50  # messages for each sweep
START = "importing click and numpy", command(*PYTHON)


def until_first_question(model):
    began, (keys, terminal) = time.perf_counter(), pty.openpty()
    review = [SPAMNB, "review", "--model", model]
    with subprocess.Popen(review, stdin=terminal, stdout=subprocess.PIPE) as process:
        assert next(line for line in process.stdout if b" of " in line or b"Nothing" in line)
        process.kill()
        usage = os.wait4(process.pid, 0)[2]
    os.close(keys), os.close(terminal)
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime


def rows(folder, mail):
    learned, new = mail[:-NEW], [path for _label, path in mail[-NEW:]]
    maildir, model, rounds = folder / "home/Maildir", folder / "disk/model.npz", count()
    for number, (label, path) in enumerate(learned):
        put(maildir / (".Junk" * label), f"cur/{number}:2,S", path.read_bytes())

    def sweep(*store):
        more = b"%d\n" % (turn := next(rounds))
        for number, path in enumerate(new):
            put(maildir, f"new/{turn}.{number}", path.read_bytes() + more)
        return timed([SPAMNB, "sweep", *store])

    classify = "`classify`", command(SPAMNB, "classify", "--model", model, *new)
    if os.geteuid() == 0:  # to run Dovecot
        with accounts.account(folder, junk="Junk") as account:
            os.environ["SSL_CERT_FILE"] = str(folder / "cert.pem")
            remote = account.url, *accounts.LOGIN, "--model", folder / "remote/model.npz"

            def train_remote():
                shutil.rmtree(folder / "remote", ignore_errors=True)
                return timed([SPAMNB, "train", *remote])

            yield side_by_side(
                "Train over IMAP", train_remote, "from disk", lambda: train(maildir, model), 3
            )
            yield side_by_side(f"Sweep {NEW} over IMAP", lambda: sweep(*remote), *classify, 5)
    train(maildir, model)
    yield side_by_side(f"Sweep {NEW}", lambda: sweep(maildir, "--model", model), *classify, 5)
    latest = output("history", "--model", model).split()[0]
    for name, ours in {
        "`explain`": on_each(new, SPAMNB, "explain", "--model", model),
        "`explain ID`": command(SPAMNB, "explain", latest, "--model", model),
        "`history`": command(SPAMNB, "history", "--model", model),
    }.items():
        yield side_by_side(name, ours, *START, 9)
    yield side_by_side(
        "`review`, to its first question", lambda: until_first_question(model), *START, 3
    )
    users.lay_out(folder, learned, 5)
    users.trained(folder)
    with (
        serving("--socket", folder / "many", "--models", folder / "models") as (_server, many),
        serving("--socket", folder / "one", "--model", model) as (_server, one),
    ):
        ours, theirs = (on_each(new, "spamc", "-xc", "-u", "u1", "-U", at) for at in (many, one))
        yield side_by_side("spamc with `--models`", ours, "one model", theirs, 200)


def main():
    mail = common.read_index(common.available()[-1])
    for size in (300, len(mail)):
        with common.scratch() as folder:
            folder.chmod(0o755)
            header = f"With {size:,} messages", "spamnb (CPU)", "Peer (CPU)", "Ratio"
            common.table(header, rows(folder, mail[:size]))


if __name__ == "__main__":
    main()
