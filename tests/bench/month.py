"""A month of `sweep --watch` behind a server that fails at random. A day takes a moment."""

import os
import random
import re
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from imapclient.exceptions import IMAPClientError

import spamnb
from tests import accounts, proxy
from tests.accounts import LOGIN
from tests.bench import common
from tests.support import DEMO, HAM, SPAM, SPAMNB, state

FAULTS = (
    proxy.CUT,
    proxy.CUT_AFTER,
    b"NO [UNAVAILABLE] try again later",
    b"BAD Request is throttled. Suggested Backoff Time: 50 milliseconds",
    b"* BYE AccessTokenExpired\nNO AccessTokenExpired",
)


def resident_megabytes(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1e3


def held(account, folder):
    """Return the number of each message in a folder, by its UID."""
    account.client.select_folder(folder, readonly=True)
    rows = account.client.fetch(account.client.search(), ["BODY.PEEK[]"])
    return {uid: int(row[b"BODY[]"].split()[-1]) for uid, row in rows.items()}


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with suppress(IMAPClientError, KeyError):  # a message may move while we look
            if condition():
                return True
        time.sleep(0.05)
    return False


def month(days=30, fault_rate=0.03, seed=1):
    """Deliver two spams and two good messages a day, and rescue one on every tenth day."""
    choose, faults, sent, rescued, sizes = random.Random(seed), [], {}, set(), []

    def fault(_command):
        # The waits double with each failure in a row, so a day has only a few.
        if len(faults) < 3 * (len(sizes) + 1) and choose.random() < fault_rate:
            faults.append(choose.choice(FAULTS))
            return faults[-1]
        return None

    with common.scratch() as folder:
        os.chmod(folder, 0o755)
        model = folder / "model.npz"
        spamnb.train(DEMO / "Maildir", model=model, settings=spamnb.Settings())
        with accounts.account(folder) as account, proxy.before(account) as server:
            server.answer = fault
            command = [SPAMNB, "sweep", "--watch", server.url, *LOGIN, "--model", model]
            watch = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            try:
                for day in range(days):
                    for number, raw in enumerate([HAM, HAM, SPAM, SPAM], 4 * day):
                        sent[number] = raw + b"%d\n" % number
                        account.append("INBOX", sent[number])
                    if day % 10 == 0:
                        # Unlike the rest, so that its rescue says little about them.
                        odd = (DEMO / "unseen/spam-chinese.eml").read_bytes()
                        sent[-day - 1] = odd + b"\n%d\n" % (-day - 1)
                        account.append("INBOX", sent[-day - 1])
                    newest = {4 * day + 2, 4 * day + 3}
                    if not wait_for(lambda n=newest: n <= {*held(account, "Nonsense").values()}):
                        break
                    for uid, number in held(account, "Nonsense").items():
                        if number < 0:
                            account.client.select_folder("Nonsense")
                            account.client.move([uid], "INBOX")
                            rescued.add(number)
                    sizes.append(resident_megabytes(watch.pid))
                learned = wait_for(lambda: all(state(sent[n], model) == "ham!" for n in rescued))
                is_running = watch.poll() is None
            finally:
                watch.terminate()
                watch.wait()
            inbox, junk = (list(held(account, name).values()) for name in ("INBOX", "Nonsense"))
    copies = Counter(inbox + junk)
    return {
        "days": len(sizes),
        "faults": len(faults),
        "lost or doubled": sum(copies[number] != 1 for number in sent),
        "good mail junked": sum(number % 4 < 2 for number in junk if number >= 0),
        "rescues learned": len(rescued) * learned,
        "still running": is_running,
        "MB after a third, and at the end": (sizes[len(sizes) // 3], sizes[-1]),
    }


if __name__ == "__main__":
    common.table(("A month of --watch", "Outcome"), month().items())
