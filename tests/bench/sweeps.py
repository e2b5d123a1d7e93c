"""Sweeps of a real Dovecot account that are killed or cut off, and what a second `train` fetches."""

import os
import random
import select
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

import spamnb
from tests import accounts
from tests.bench import common
from tests.support import DEMO, HAM, SPAM, demo_mail, output, put, records

CAPABILITIES = ("", "imap_capability = IMAP4rev1 UIDPLUS SPECIAL-USE\n")  # with MOVE, and without


@contextmanager
def relay(port, budget):
    """Pass a connection on to a port, and cut it once the client has sent `budget[0]` times."""

    def serve():
        with suppress(OSError):
            while True:
                with (
                    server.accept()[0] as client,
                    socket.create_connection(("127.0.0.1", port)) as upstream,
                    suppress(OSError),
                ):
                    while budget[0] > 0:
                        source = select.select([client, upstream], [], [])[0][0]
                        if not (data := source.recv(1 << 16)):
                            break
                        (upstream if source is client else client).sendall(data)
                        budget[0] -= source is client

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]
        server.shutdown(socket.SHUT_RDWR)


def interrupted(count, capabilities, seed=0):
    choose, tally, budget = random.Random(seed), Counter(interrupted=0, failures=0), [0]
    with common.scratch() as folder:
        folder.chmod(0o755)
        with accounts.account(folder, capabilities) as account, relay(account.port, budget) as port:
            model = folder / "model.npz"
            spamnb.train(DEMO / "Maildir", model=model, settings=spamnb.Settings())
            options = [f"imaps://user@localhost:{port}", *accounts.LOGIN, "--model", model]
            environment = os.environ | {"SSL_CERT_FILE": str(folder / "cert.pem")}
            sent = set()
            while tally["interrupted"] < count:
                for raw in (SPAM, SPAM, HAM):
                    sent.add(raw := raw + b"%d\n" % len(sent))
                    account.append("INBOX", raw)
                budget[0], is_killed = choose.randint(8, 30), choose.random() < 0.5
                spare = 10**6 * is_killed
                budget[0] += spare
                process = subprocess.Popen(
                    [common.SPAMNB, "sweep", "--quiet", *options],
                    env=environment,
                    stderr=subprocess.DEVNULL,
                )
                while is_killed and budget[0] > spare and process.poll() is None:
                    time.sleep(0.0002)
                if is_killed:
                    time.sleep(choose.random() / 200)
                    process.kill()
                tally["interrupted"] += process.wait() != 0
                if choose.random() < 0.3 or tally["interrupted"] == count:
                    budget[0] = 10**6
                    output("sweep", *options, env=environment)
            output("train", *options, env=environment)
            inbox, junk = account.messages("INBOX"), account.messages("Nonsense")
        live = {raw for raw, flags in inbox.items() if b"\\Deleted" not in flags}
        tally["lost"] = len(sent - live - set(junk))
        tally["misplaced"] = len(live ^ {raw for raw in sent if raw.startswith(HAM)})
        tally["taught by a sweep"] = len(records(model)) - 56
    tally["failures"] = tally["lost"] + tally["misplaced"] + tally["taught by a sweep"]
    return tally


def second_training(count):
    """Return the bodies that two runs of `train` fetch."""
    with common.scratch() as folder:
        folder.chmod(0o755)
        for name, messages in zip(("", ".Nonsense"), demo_mail(), strict=True):
            for number in range(count // 2):
                put(
                    folder / "home/Maildir" / name,
                    f"cur/{number}:2,S",
                    messages[number % 28] + b"%d\n" % number,
                )
        with accounts.account(folder) as account:
            for run in (1, 2):
                options = (account.url, *accounts.LOGIN, "--model", folder / "model.npz")
                output(
                    "train", *options, env=os.environ | {"SSL_CERT_FILE": str(folder / "cert.pem")}
                )
                while len(account.bodies_fetched()) < run:
                    time.sleep(0.05)
            return account.bodies_fetched()


def main():
    for tally in common.parallel(lambda each: interrupted(100, each), CAPABILITIES):
        print(", ".join(f"{name}: {count:,}" for name, count in tally.items()))
    print("bodies fetched by two runs of train on 10,000 messages:", second_training(10_000))


if __name__ == "__main__":
    main()
