"""Kills, concurrent learns and mutated mail: nothing may be lost."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import spamnb
from spamnb.judging import delivery
from tests.bench import common
from tests.support import DEMO, HAM, SPAM, contents, demo_mail, put, records, run

SETTINGS = spamnb.Settings()


def fill(folder, count):
    for label, messages in zip(("ham", "spam"), demo_mail(), strict=True):
        for number in range(count // 2):
            put(folder / label, str(number), b"Subject: %d\n" % number + messages[number % 28])


def kills(count, seed):
    """Kill train or forget at a random moment; the state must be old or new, and finishable."""
    choose, tally = random.Random(seed), Counter(kills=0, failures=0)
    with common.scratch() as folder:
        fill(folder / "mail", 1400)
        spamnb.train(DEMO / "Maildir", model=folder / "start/model.npz", settings=SETTINGS)
        model, old = folder / "work/model.npz", contents(folder / "start/model.npz")
        jobs = [
            ["train", folder / "mail"],
            ["train", "--ham", DEMO / "unseen/spam-english.eml"],
            ["forget", DEMO / "Maildir/.Archive"],
        ]

        def start(job):
            shutil.rmtree(model.parent, ignore_errors=True)
            shutil.copytree(folder / "start", model.parent)
            return subprocess.Popen([common.SPAMNB, *job, "--quiet", "--model", model])

        outcomes = []
        for job in jobs:
            began = time.monotonic()
            assert start(job).wait() == 0
            outcomes.append((job, time.monotonic() - began, contents(model), set(records(model))))
        before = set(records(folder / "start/model.npz"))
        while tally["kills"] < count:
            job, seconds, new, after = choose.choice(outcomes)
            process = start(job)
            time.sleep(seconds * choose.uniform(0.3, 1))  # the first third is Python starting
            process.kill()
            if process.wait() != -signal.SIGKILL:
                continue
            tally["kills"] += 1
            tally["left the new model"] += contents(model) == new
            is_whole = contents(model) in (old, new) and spamnb.Classifier.open(model, SETTINGS)
            is_finished = run(*job, "--model", model).returncode == 0 and contents(model) == new
            is_tidy = sorted(os.listdir(model.parent)) == ["model.ledger", "model.npz"]
            is_kept = set(records(model)) == after != before
            tally["failures"] += not (is_whole and is_finished and is_tidy and is_kept)
    return tally


def concurrent_learns(count):
    """Run single learns sixteen at a time, while bulk runs and classifications go on."""
    with common.scratch() as folder, ThreadPoolExecutor(16) as learners:
        model = folder / "model.npz"
        spamnb.train(DEMO / "Maildir", model=model, settings=SETTINGS)

        def learn(number):
            label, raw = (("--ham", HAM), ("--spam", SPAM))[number % 2]
            return run(
                "train", label, "-", "--model", model, stdin=raw + b"%d\n" % number
            ).returncode

        codes, bulk, failures = [learners.submit(learn, number) for number in range(count)], 0, 0
        while not all(code.done() for code in codes):
            bulk += 200
            fill(folder / "mail", bulk)
            failures += run("train", folder / "mail", "--model", model).returncode != 0
            failures += run("classify", "--model", model, stdin=HAM).returncode != 1
        counted = sum(bool(record.corrected) for record in records(model).values())
        in_model = f"{28 + (count + bulk) // 2:,} ham, {28 + (count + bulk) // 2:,} spam"
        failures += in_model.encode() not in run("status", "--model", model).stdout
        failures += sum(code.result() != 0 for code in codes) + count - counted
    return {
        "learns": count,
        "counted": counted,
        "bulk runs meanwhile": bulk // 200,
        "failures": failures,
    }


FRAGMENTS = (
    *(bytes([code]) for code in b"\0\r\n\t <>&\"';=:\\\xff\x1b"),
    *"\u200b|\u0301\u0336|ѕ|𝐚|ั|\ufeff|\U000e0041|ﬃ".encode().split(b"|"),
    *b"\n\n|\r\n|\n--b\n|\n--b--|\nX-Spamnb: ham\n|\nx-spamnb : a\n b\n|From |http://|xn--".split(
        b"|"
    ),
    *b"=?utf-8?b?|=?x?q?=?=|?=|=\n|&#x0;|&#xd800;|<!--|<style>|@media all{|</a>|<a href=//>".split(
        b"|"
    ),
    *b"<p style='color:rgb(|font-size:1e999px;|<svg>|<table>|<template>|<body bgcolor=|\\d800".split(
        b"|"
    ),
    *(
        b"\nContent-Type: %b\n" % value
        for value in b"multipart/alternative; boundary=b|multipart/related; boundary*0=b|text/html"
        b"|message/rfc822|text/html; charset=utf-16|text/plain; charset=iso-2022-kr"
        b"|image/png; name*=x''%ff".split(b"|")
    ),
    b"\nContent-Transfer-Encoding: base64\n",
)


def mutated(choose, samples):
    raw = bytearray(choose.choice(samples))
    for _ in range(choose.choice((1, 3, 10, 30))):
        place, other = choose.randint(0, len(raw)), choose.choice(samples)
        start = choose.randrange(len(other))
        pieces = (
            b"",
            choose.randbytes(2),
            other[start : start + 200],
            *choose.choices(FRAGMENTS, k=3),
        )
        raw[place : place + choose.choice((0, 0, 1, 40))] = choose.choice(pieces)
    return bytes(raw)


def is_intact(raw, marked):
    """Check line by line, without the filter's own patterns, that only our header differs."""
    lines, expected, in_head, is_forged = re.findall(rb"[^\n]*\n|[^\n]+", raw), [], True, False
    for line in lines:
        in_head &= line not in (b"\n", b"\r\n")
        if not line.startswith((b" ", b"\t")):
            name, colon, _ = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
            is_forged = bool(colon) and name.rstrip(b" \t").lower() == b"x-spamnb"
        if not (in_head and is_forged):
            expected.append(line)
    ours = re.search(
        rb"^X-Spamnb: (error|\w+; p=[01]\.\d{4}; tag=\w{12})\r?\n", marked, re.MULTILINE
    )
    is_first = ours and marked.count(b"\n", 0, ours.start()) <= 1
    return bool(is_first) and marked[: ours.start()] + marked[ours.end() :] == b"".join(expected)


def mutations(count, seed):
    samples = [raw for part in demo_mail() for raw in part]
    with common.scratch() as folder:
        spamnb.train(DEMO / "Maildir", model=folder / "model.npz", settings=SETTINGS)
        classifier = spamnb.Classifier.open(folder / "model.npz", SETTINGS)
    classifier.preload()

    def batch(number):
        choose, tally = random.Random(f"{seed} {number}"), Counter()
        previous = signal.signal(signal.SIGALRM, lambda *_: sys.exit("a message hung the filter"))
        for _ in range(500):
            raw = mutated(choose, samples)
            signal.alarm(30)
            marked, cause = delivery.stamped(raw, lambda: classifier)
            signal.alarm(0)
            failed = cause.startswith("internal") or not is_intact(raw, marked)
            if failed:
                print(cause, raw)
            tally.update(mutations=1, refused=bool(cause), failures=failed)
        signal.signal(signal.SIGALRM, previous)
        return tally

    total = Counter()
    for tally in common.parallel(batch, range(count // 500)):
        total.update(tally)
    return total


def main():
    failures = 0
    for trial in (
        lambda: kills(500, 0),
        lambda: concurrent_learns(1000),
        lambda: mutations(100_000, 0),
    ):
        tally = trial()
        print(", ".join(f"{name}: {count:,}" for name, count in tally.items()), flush=True)
        failures += tally["failures"]
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
