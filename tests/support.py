"""Sample mail, and ways to drive the real command."""

import os
import shutil
import subprocess
import time
from email.message import EmailMessage

import numpy as np
import pytest

from spamnb.judging.classifier import Result
from spamnb.judging.delivery import header_line
from spamnb.mail import reader
from spamnb.mail.headers import Message
from spamnb.mail.identity import identify
from spamnb.mailboxes.discovery import Finder
from spamnb.settings import Settings, model_path
from spamnb.storage import ledger, model_file
from spamnb.sweeping import sweep
from spamnb.tokens.fields import FIELD_NAMES
from spamnb.tokens.tokenizer import tokens_of
from spamnb.tokens.view import View
from tests.bench.common import CORPORA, ROOT, SPAMNB

DEMO = ROOT / "corpora" / "demo"
CASES = ROOT / "tests" / "cases"
FIXTURES = ROOT / "tests" / "fixtures"
SPAM = (DEMO / "unseen" / "spam-english.eml").read_bytes()
HAM = (DEMO / "unseen" / "ham-english.eml").read_bytes()
UNSURE = b"Subject: zq\n\nzq zx\n"
ENVELOPE = b"From sender@example.org Mon Mar  2 08:00:00 2026\n"


def run(*arguments, stdin=b"", check=None, **options):
    command = [SPAMNB, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=300, **options)
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    assert check in (None, done.returncode), done.stderr.decode()
    return done


def output(*arguments, **options):
    return run(*arguments, check=0, **options).stdout.decode()


def error(*arguments, **options):
    """Return the one line with which a command fails."""
    done = run(*arguments, check=3, **options)
    assert len(done.stderr.splitlines()) == 1
    assert b"internal error" not in done.stderr
    return done.stderr.decode()


def require(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(name):
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    require(path, name)
    return path


def corpus(name):
    require((CORPORA / name).is_dir(), f"the {name} corpus")
    return CORPORA / name


def mail(body="hello", subject="note", subtype="plain", headers=(), **encoding):
    message = EmailMessage()
    for name, value in {"From": "a@example.org", "Subject": subject, **dict(headers)}.items():
        message[name] = value
    message.set_content(body, subtype=subtype, **encoding)
    return message.as_bytes()


def as_mbox(messages):
    return b"".join(ENVELOPE + raw + b"\n" for raw in messages)


def tokens(raw, only_certain=False):
    content = reader.read(message := Message(raw))
    found = tokens_of(
        View(
            message.headers,
            (reader.surely_shown(content) or content.with_texts([])) if only_certain else content,
        )
    )
    return {
        name: [t.decode() for t in field] for name, field in zip(FIELD_NAMES, found, strict=True)
    }


def put(folder, name, raw):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(raw)
    return folder / name


def demo_mail():
    """Return the demo's ham and its spam."""
    ham, archived, spam = (
        [path.read_bytes() for path in sorted((DEMO / "Maildir" / name / "cur").iterdir())]
        for name in ("", ".Archive", ".Junk")
    )
    return ham + archived, spam


def contents(model):
    """Return what decides a model's scores."""
    with np.load(model, allow_pickle=False) as arrays:
        return [arrays[name].tobytes() for name in ("keys", "counts", "words")]


def records(model):
    with ledger.opened(model_file.ledger_beside(str(model)), only_looking=True) as opened:
        return {
            identity: record for identity, record in opened.records().items() if record.learned_as
        }


def stamped(verdict, raw, model=None):
    """Return a message as `spamnb filter` would, had it given this verdict."""
    secret = model_file.read(model_path(model)).history.secret
    line = header_line(Result(verdict, 0.5, 0.0), identify(Message(raw)), secret)
    return line.encode() + b"\n" + raw


def state(raw, model=None):
    """Return a message's label, with a ! for a correction."""
    record = records(model_path(model)).get(identify(Message(raw)))
    return record and record.label + "!" * bool(record.corrected)


def spam_from(sender, *headers):
    lines = [line for line in SPAM.splitlines(True) if not line.startswith((b"From:", b"Date:"))]
    return b"".join([b"From: %b\n" % sender, *headers, *lines])


def junked(maildir):
    """Return the files that sweeps have moved, by their bytes."""
    return {path.read_bytes(): path for path in maildir.glob(".Junk/*/*.spamnb*")}


def swept(store, finder=None, **options):
    """Sweep within this process."""
    chosen = sweep.Options(jobs=1, **options)
    return list(sweep.sweep(str(store), finder or Finder(), model_path(), Settings(), chosen))


def soon(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False
