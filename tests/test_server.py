"""`serve`, through Debian's spamc and through raw sockets."""

import gc
import math
import os
import re
import resource
import signal
import socket
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import spamnb
from spamnb import limits
from spamnb.storage import files
from spamnb.training.correspondents import Correspondents
from tests.support import HAM, SPAM, SPAMNB, UNSURE, error, mail, program, records


@contextmanager
def serving(*options, **more):
    """Yield the server and where it listens. Its log so far is `process.log`."""
    process = subprocess.Popen(
        [SPAMNB, "serve", *map(str, options)], stderr=subprocess.PIPE, **more
    )
    try:
        line = next(line for line in process.stderr if b"listening on" in line)
        process.log = []
        threading.Thread(target=process.log.extend, args=[process.stderr], daemon=True).start()
        yield process, line.split()[-1].decode()
    finally:
        process.terminate()
        process.wait()


@pytest.fixture
def server(model, shallow_folder):
    with serving("--socket", shallow_folder / "socket", "--timeout", 2) as (_process, path):
        yield path


def spamc(path, *flags, stdin=b""):
    command = [program("spamc"), "-x", "-U", path, *flags]
    return subprocess.run(command, input=stdin, capture_output=True, timeout=60)


def connect(address):
    connection = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
    connection.settimeout(60)
    connection.connect(address)
    return connection


def reply_of(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def request(verb, raw, *headers, version=b"1.5"):
    head = [b"%b SPAMC/%b" % (verb, version), b"Content-length: %d" % len(raw), *headers]
    return b"\r\n".join([*head, b"", raw])


def ask(address, data):
    connection = connect(address)
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)
    return reply_of(connection)


def test_the_socket_is_private_and_answers_ping_and_skip(server):
    assert stat.S_IMODE(os.stat(server).st_mode) == 0o600
    assert spamc(server, "-K").returncode == 0
    assert ask(server, b"SKIP SPAMC/1.5\r\n\r\n") == b""


@pytest.mark.parametrize("raw", [SPAM, HAM, UNSURE], ids=["spam", "ham", "unsure"])
def test_check_symbols_and_report_agree_with_classify(server, classifier, raw):
    result = classifier.classify(raw)
    checked = spamc(server, "-c", "-u", "../../etc/passwd", stdin=raw)
    points, threshold = map(float, checked.stdout.split(b"/"))
    assert checked.returncode == (result.verdict == "spam") == (points >= threshold)
    assert points == pytest.approx(5 + result.log_odds - math.log(99), abs=0.1)
    assert spamc(server, "-y", stdin=raw).stdout == b"SPAMNB_" + result.verdict.upper().encode()
    assert str(result).encode() in spamc(server, "-R", stdin=raw).stdout
    assert (b"Reasons" in spamc(server, "-r", stdin=raw).stdout) == (result.verdict == "spam")


@pytest.mark.parametrize("flags", [[], ["--headers"]])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_process_and_headers_replace_forged_headers(server, flags, ending):
    for raw, first, flagged in ((SPAM, b"X-Spamnb: spam", 1), (HAM, b"X-Spamnb: ham", 0)):
        forged = b"x-spam-flag: YES\nX-Spam-Status: No,\n forged\nX-Spamnb: forged\n" + raw
        marked = spamc(server, *flags, stdin=forged.replace(b"\n", ending)).stdout
        assert marked.startswith(first) and marked.endswith(raw.replace(b"\n", ending))
        assert marked.lower().count(b"x-spam-flag") == flagged
        assert b"forged" not in marked and b"score=" in marked


def test_tell_learns_and_forgets(server, model):
    assert b"successfully" in spamc(server, "-L", "spam", stdin=HAM).stdout
    assert spamc(server, "-c", stdin=HAM).returncode == 1
    assert b"already" in spamc(server, "-L", "spam", stdin=HAM).stdout
    assert b"successfully" in spamc(server, "-L", "forget", stdin=HAM).stdout
    assert len(records(model)) == 56
    assert spamc(server, "-c", stdin=HAM).returncode == 0


def test_exims_request_gets_no_content_length(server):
    answer = ask(server, request(b"REPORT", SPAM, b"User: nobody", version=b"1.2"))
    assert re.match(rb"SPAMD/1.1 0 EX_OK\r\nSpam: True ; \d+\.\d / 5.0\r\n\r\nspam ", answer)


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", 76),
        (b"A" * 9000, 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: 50\r\n\r\nshort", 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: 999999999\r\n\r\n", 65),
        (request(b"TELL", HAM, b"Set: local"), 64),
    ],
    ids=range(6),
)
def test_a_bad_request_gets_one_status_line(server, data, code):
    assert re.fullmatch(rb"SPAMD/1.0 %d [ -~]+\r\n" % code, ask(server, data))


def test_silent_clients_and_a_blocked_tell_hold_up_nobody(server, model):
    silent = [connect(server) for _ in range(50)]
    with files.locked(str(model.parent)):
        telling = connect(server)
        telling.sendall(request(b"TELL", mail(), b"Set: local", b"Message-class: ham"))
        assert b"Spam: True" in ask(server, request(b"CHECK", SPAM))
    assert b"DidSet" in reply_of(telling)
    assert all(reply_of(connection).startswith(b"SPAMD/1.0 79") for connection in silent)


def test_retraining_drops_no_request(server, model):
    with ThreadPoolExecutor(4) as clients:
        answers = [clients.submit(ask, server, request(b"CHECK", SPAM)) for _ in range(300)]
        for number in range(5):
            spamnb.learn(mail(f"note {number}"), "ham", model=model)
    assert all(b"Spam: True" in answer.result() for answer in answers)
    spamnb.learn(SPAM, "ham", model=model)
    assert b"Spam: False" in ask(server, request(b"CHECK", SPAM))


def test_without_a_model_mail_is_marked_error(server, model):
    model.unlink()
    assert spamc(server, stdin=b"X-Spamnb: ham\n" + SPAM).stdout.startswith(b"X-Spamnb: error")
    assert ask(server, request(b"CHECK", SPAM)).startswith(b"SPAMD/1.0 69")


@pytest.mark.parametrize(
    ("options", "answer"), [([], b"SPAMD/1.0 77"), (["--allow-tell"], b"DidSet")]
)
def test_tcp_is_on_loopback_and_refuses_tell_unless_allowed(model, options, answer):
    with serving("--port", 0, *options) as (_process, address):
        host, port = address.split(":")
        assert host == "127.0.0.1"
        assert answer in ask(
            (host, int(port)), request(b"TELL", HAM, b"Set: local", b"Message-class: ham")
        )


def test_sigterm_finishes_requests_and_a_stale_socket_is_replaced(model, shallow_folder):
    with serving("--socket", shallow_folder / "socket") as (process, path):
        assert "already listens" in error("serve", "--socket", path)
        process.kill()
    with serving("--socket", path) as (process, path):
        connection, data = connect(path), request(b"CHECK", SPAM)
        connection.sendall(data[:100])
        ask(path, b"PING SPAMC/1.5\r\n")
        process.send_signal(signal.SIGTERM)
        connection.sendall(data[100:])
        assert b"Spam: True" in reply_of(connection)
        assert process.wait() == 0 and not os.path.exists(path)
    assert "not a socket" in error("serve", "--socket", model)


def test_each_verdict_is_logged_without_the_text(model, shallow_folder):
    with serving("--socket", shallow_folder / "socket") as (process, path):
        for verb, raw in ((b"CHECK", SPAM), (b"PROCESS", HAM)):
            ask(path, request(verb, raw))
    lines = [
        re.fullmatch(rb"spamnb: (\w+) [\d.]+ (\w+) \d+ bytes \w{12}\n", line)
        for line in process.log
    ]
    assert [line.groups() for line in lines] == [(b"spam", b"CHECK"), (b"ham", b"PROCESS")]


def test_it_lives_within_its_memory_whatever_clients_do(model, shallow_folder):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (800 << 20,) * 2)

    large = request(b"CHECK", SPAM + b"Content\n" + b" " * 25_000_000)
    with serving("--socket", shallow_folder / "s", "--timeout", 60, preexec_fn=cap) as (
        process,
        path,
    ):
        idle = [connect(path) for _ in range(300)]
        with ThreadPoolExecutor(40) as clients:
            answers = list(clients.map(ask, [path] * 40, [large] * 40))
        assert all(b"Spam: True" in answer for answer in answers)
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
            os.kill(int(children.read().split()[0]), signal.SIGKILL)
        for connection in idle:
            connection.close()
        assert all(b"Spam: True" in ask(path, request(b"CHECK", SPAM)) for _ in range(20))


def test_exim_is_never_sent_an_error(server):
    for raw in (b"\n", b"x" * (limits.MESSAGE_SIZE.most + 1)):
        answer = ask(server, request(b"REPORT", raw, version=b"1.2"))
        assert answer.startswith(b"SPAMD/1.1 0 EX_OK\r\nSpam: False ; 0.0 / 5.0\r\n\r\nerror")


def test_a_stuck_request_costs_only_itself(model, shallow_folder):
    script = """
from spamnb.cli.main import main
from spamnb.judging.classifier import Classifier
from spamnb.server import worker
def judge(self, message, judge=Classifier.judge):
    while b"stuck" in message.data:
        pass
    return judge(self, message)
Classifier.judge, worker.MOST_SECONDS = judge, 0.3
main()"""
    path = str(shallow_folder / "socket")
    command = [sys.executable, "-c", script, "serve", "--socket", path, "--jobs", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            process.stderr.readline()
            assert spamc(path, stdin=HAM + b"stuck\n").stdout.startswith(b"X-Spamnb: error")
            assert spamc(path, stdin=SPAM).stdout.startswith(b"X-Spamnb: spam")
        finally:
            process.terminate()


def test_a_correction_leaves_no_garbage_for_a_later_collection(model):
    """A server is taught for months, and collects cycles seldom."""
    spamnb.learn(HAM, "ham")
    gc.collect()
    gc.disable()
    try:
        spamnb.learn(SPAM, "spam")
        assert not any(isinstance(each, Correspondents) for each in gc.get_objects())
    finally:
        gc.enable()
