"""Time and memory, each beside a peer in the same run."""

import compileall
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median, quantiles

import spamnb
from tests.bench import common, household
from tests.bench.common import SPAMNB
from tests.support import HAM, put
from tests.test_server import ask, request, serving

PYTHON = [sys.executable, "-c", "import click, numpy"]


def timed(command, stdin=os.devnull):
    """Return wall seconds, CPU seconds, and the peak megabytes of the largest process."""
    with open(stdin, "rb") as source:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdin=source, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in (0, 1, 2), command
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def side_by_side(work, ours, peer, theirs, repeats):
    """Alternate the two, so that both meet the same machine, and compare the medians."""
    runs = [(ours(), theirs()) for _ in range(repeats)]
    sides = [[median(run[side][part] for run in runs) for part in (0, 1)] for side in (0, 1)]
    shown = [
        f"{wall:.2f} s ({cpu:.2f})" if wall > 0.9 else f"{1000 * wall:.1f} ms ({1000 * cpu:.1f})"
        for wall, cpu in sides
    ]
    return work, shown[0], f"{peer}: {shown[1]}", f"{sides[0][0] / sides[1][0]:.2f}"


def multiplied(mail, folder, copies):
    """Write distinct variants: each has its own Message-ID, and one word in eight is its own."""
    choose = random.Random(0)
    for number, (is_spam, path) in enumerate(mail[:6000]):
        head, _, body = path.read_bytes().partition(b"\n\n")
        words = body.split(b" ")
        for copy in range(copies):
            mark = b"%c" % (97 + copy)
            changed = b" ".join(
                w + mark if w.isalpha() and choose.random() < 1 / 8 else w for w in words
            )
            named = re.sub(rb"(?im)^message-id: <?", rb"\g<0>" + mark, head)
            put(
                folder / (".Junk" * is_spam),
                f"cur/{number}.{copy}:2,S",
                b"%b\n\n%b%b" % (named, changed, mark),
            )


def command(*words, stdin=os.devnull):
    return lambda: timed(words, stdin)


def on_each(paths, *words):
    remaining = cycle(paths)
    return lambda: timed(words, next(remaining))


def train(store, model):
    shutil.rmtree(model.parent, ignore_errors=True)
    return timed([SPAMNB, "train", store, "--model", model])


def throughput(socket, messages, clients):
    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        assert all(b"EX_OK" in answer for answer in pool.map(partial(ask, socket), messages))
    return len(messages) / (time.perf_counter() - began)


def everyday(folder, mail, name, unseen=()):
    """Train on some mail, and classify it in each way that there is."""
    maildir, model = folder / "Maildir", folder / "small/model.npz"
    paths = [
        put(maildir / (".Junk" * is_spam), f"cur/{number}:2,S", path.read_bytes())
        for number, (is_spam, path) in enumerate(mail)
    ]
    for listing, labels in (("-n", [0]), ("-s", [1]), ("all", [0, 1])):
        chosen = (path for path, (label, _) in zip(paths, mail, strict=True) if label in labels)
        put(folder, listing, "".join(f"{path}\n" for path in chosen).encode())
    peer = common.Bogofilter(folder / "peer").command

    def peer_train():
        shutil.rmtree(folder / "peer", ignore_errors=True)
        runs = [timed([*peer, "-b", flag], folder / flag) for flag in ("-n", "-s")]
        return tuple(map(sum, zip(*runs, strict=True)))

    work = f"Train on {len(mail):,} {name}"
    yield side_by_side(work, partial(train, maildir, model), "bogofilter", peer_train, 5)
    again = command(SPAMNB, "train", maildir, "--model", model)
    yield side_by_side("The same again", again, "bogofilter's training", peer_train, 3)
    if unseen:
        maildir = folder / "unseen"
        paths = [put(maildir, f"cur/{n}", path.read_bytes()) for n, (_, path) in enumerate(unseen)]
        put(folder, "all", "".join(f"{path}\n" for path in paths).encode())
    ours = command(SPAMNB, "classify", maildir, "--model", model)
    theirs = command(*peer, "-b", "-T", stdin=folder / "all")
    yield side_by_side(
        f"Classify {len(unseen)} others" if unseen else "Classify them",
        ours,
        "bogofilter",
        theirs,
        5,
    )
    with serving("--socket", folder / "socket", "--model", model) as (_process, socket):
        time.sleep(1)
        ours = on_each(paths, "spamc", "-x", "-c", "-U", socket)
        yield side_by_side("One through spamc", ours, "bogofilter", on_each(paths, *peer), 250)
        asked = [request(b"CHECK", path.read_bytes()) for path in islice(cycle(paths), 1000)]
        rates = [[throughput(socket, asked, clients) for clients in (32, 1)] for _ in range(3)]
        many, one = map(median, zip(*rates, strict=True))
        yield (
            "Served to 32 clients",
            f"{many:.0f}/s",
            f"one client: {one:.0f}/s",
            f"{many / one:.2f}",
        )
    if name != "old messages":
        paths = sorted(paths, key=lambda path: abs(path.stat().st_size - 60_000))[:10]
    ours = on_each(paths, SPAMNB, "filter", "--model", model)
    work = "One cold `filter`" + " of 60 kB" * (len(paths) == 10)
    yield side_by_side(work, ours, "importing click and numpy", command(*PYTHON), 40)


def templates():
    """Label every other one spam, so that there is a model to train."""
    found = sorted(common.CORPORA.glob("modern/unfamiliar/[nt]*/*"))
    return [(number % 2, path) for number, path in enumerate(found)]


def idle_sweep(folder, model):
    for number in range(50_000):
        put(folder, f"cur/{number}.M1P1.host,S=9:2,{'S' * bool(number % 50)}", HAM)
    (folder / ".Junk/cur").mkdir(parents=True)
    ours = command(SPAMNB, "sweep", folder, "--model", model)
    ours()

    def theirs():
        runs = timed(["ls", "-f", folder / "cur"]), timed([SPAMNB, "--version"])
        return tuple(map(sum, zip(*runs, strict=True)))

    return side_by_side("A sweep of 50,000, none new", ours, "`ls -f` and start-up", theirs, 9)


def rows(folder, mail):
    model, large = folder / "small/model.npz", folder / "large/model.npz"
    paths = [path for _is_spam, path in mail]
    if (common.CORPORA / "household").exists():
        home = household.mail()
        yield from everyday(folder / "home", home[::2], "household messages", home[1::2])
    yield from everyday(folder / "today", templates(), "HTML templates and notices")
    yield from everyday(folder, mail, "old messages")
    yield idle_sweep(folder / "idle", folder / "today/small/model.npz")
    cold = (SPAMNB, "filter", "--model")
    unlabelled = "Subject: Grüße\n\n" + "Schöne Grüße aus München, bis übermorgen.\n" * 40
    ours = command(*cold, model, stdin=put(folder, "latin", unlabelled.encode("latin-1")))
    work = "One cold `filter`, charset guessed"
    yield side_by_side(work, ours, "importing click and numpy", command(*PYTHON), 40)
    multiplied(mail, folder / "6000", 1)
    multiplied(mail, folder / "60000", 10)
    peaks = []

    def train_large():
        peaks.append(train(folder / "60000", large))
        return peaks[-1]

    row = side_by_side(
        "Train on 60,000",
        train_large,
        "6,000",
        lambda: train(folder / "6000", folder / "s/model.npz"),
        1,
    )
    yield f"{row[0]} (peak {peaks[0][2]:.0f} MB)", *row[1:]
    yield side_by_side(
        "Cold `filter`, model of 60,000",
        on_each(paths, *cold, large),
        "model of 6,046",
        on_each(paths, *cold, model),
        40,
    )
    learn = on_each(paths, SPAMNB, "train", "--ham", "-", "--model", large)
    yield side_by_side(
        "Learn one, 60,000 known", learn, "importing click and numpy", command(*PYTHON), 15
    )


def corrections(folder, mail):
    """Refit after 500 messages were moved to Junk, and learn the same labels from nothing."""
    maildir, moved, fresh = (
        folder / "Maildir",
        folder / "moved/model.npz",
        folder / "fresh/model.npz",
    )
    timed([SPAMNB, "train", maildir, "--model", moved])
    listed = [p for p in sorted((maildir / "cur").iterdir()) if b"\nList-Id:" in p.read_bytes()]
    by_list = Counter(map(list_of, listed))
    chosen = min((name for name in by_list if by_list[name] >= 500), key=by_list.get)
    paths = [path for path in listed if list_of(path) == chosen][:500]
    for path in paths:
        path.rename(maildir / ".Junk/cur" / path.name)
    ours, theirs = (timed([SPAMNB, "train", maildir, "--model", m]) for m in (moved, fresh))
    for path in paths:
        (maildir / ".Junk/cur" / path.name).rename(path)
    print(
        f"500 corrections: {ours[0]:.1f} s and {ours[2]:.0f} MB, which is {ours[0] / theirs[0]:.2f}"
        f" and {ours[2] / theirs[2]:.2f} times the same labels from nothing"
    )
    sizes = []
    with serving("--socket", folder / "socket", "--model", fresh) as (server, socket):
        for number, (is_spam, path) in enumerate(mail[:500], 1):
            raw, label = path.read_bytes() + b"again\n", (b"ham", b"spam")[is_spam]
            told = ask(socket, request(b"TELL", raw, b"Set: local", b"Message-class: " + label))
            assert b"DidSet" in told and b"EX_OK" in ask(socket, request(b"CHECK", raw))
            if number % 100 == 0:
                sizes.append(f"{resident(server)} MB")
    print("server memory after every 100 TELL and CHECK pairs:", ", ".join(sizes))


def list_of(path):
    return re.search(rb"\nList-Id:(.*)", path.read_bytes())[1]


def resident(process):
    """Return the megabytes of a server and its workers, with shared pages counted once."""
    workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    maps = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in (process.pid, *workers))
    return sum(map(int, re.findall(r"^Pss: +(\d+)", maps, re.MULTILINE))) >> 10


def load(folder, mail):
    """Send 20,000 requests from 32 clients. Each answer must be the old or the new model's."""
    model, messages = folder / "small/model.npz", [path.read_bytes() for _, path in mail[:2000]]
    numbers, memory = count(1), {}

    def expected():
        classifier = spamnb.Classifier.open(model, spamnb.Settings())
        classifier.preload()
        return [
            f"X-Spamnb: {r.verdict}; p={r.probability:.4f}".encode()
            for r in map(classifier.classify, messages)
        ]

    def send(number):
        began = time.perf_counter()
        answer = ask(socket, request(b"HEADERS", messages[number % 2000]))
        seconds = time.perf_counter() - began
        if (done := next(numbers)) % 4000 == 0:
            memory[done] = resident(server)
        header = re.search(rb"X-Spamnb: \w+; p=[\d.]+", answer)
        return seconds, header and header[0]

    old = expected()
    multiplied(mail[:300], folder / "more", 1)
    with (
        serving("--socket", folder / "socket", "--model", model) as (server, socket),
        ThreadPoolExecutor(32) as clients,
    ):
        answers = clients.map(send, range(20_000))
        timed([SPAMNB, "train", folder / "more", "--model", model])
        seconds, headers = zip(*answers, strict=True)
    new = expected()
    wrong = sum(header not in (old[n % 2000], new[n % 2000]) for n, header in enumerate(headers))
    fresh = sum(header == new[n % 2000] != old[n % 2000] for n, header in enumerate(headers))
    print(
        f"20,000 requests from 32 clients: {wrong} failed or wrong, {fresh:,} showed the retrained model"
    )
    print(
        f"median {1000 * median(seconds):.0f} ms, 99th percentile {1000 * quantiles(seconds, n=100)[98]:.0f} ms"
    )
    print("server memory after every 4,000:", ", ".join(f"{size} MB" for size in memory.values()))


def main():
    common.available()
    compileall.compile_dir(common.ROOT / "spamnb", quiet=1)  # as an installation would
    mail = common.read_index("spamassassin")
    with common.scratch() as folder:
        common.table(("Work", "spamnb (CPU)", "Peer (CPU)", "Ratio"), rows(folder, mail))
        corrections(folder, mail)
        load(folder, mail)


if __name__ == "__main__":
    main()
