"""What each spamd verb answers."""

import logging
import math
import os
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from spamnb.bayes import formula
from spamnb.errors import MailError, ModelError, describe
from spamnb.judging.classifier import Classifier, Explanation, Result
from spamnb.judging.delivery import FAILED, header_line
from spamnb.judging.evidence import Seen
from spamnb.labels import SPAM_CLASSES, Verdict
from spamnb.mail.headers import Message
from spamnb.mail.identity import identify
from spamnb.mail.stamp import HEADER, head_of, stamp
from spamnb.server import protocol
from spamnb.server.protocol import RefusalError, Request, reply
from spamnb.settings import Settings
from spamnb.storage import ledger
from spamnb.storage.model_file import ledger_beside
from spamnb.storage.observations import Kind, Observation
from spamnb.training import recording, runs
from spamnb.training.digest import note_on

THRESHOLD = 5.0  # points, as in SpamAssassin
_OWNED = (HEADER, "X-Spam-(?:Flag|Status|Level|Score|Report|Checker-Version)")
_MOST_UNRECORDED = 100_000

log = logging.getLogger("spamnb")


class CurrentClassifier:
    """Reopens the model when its file, or its site model's, has been replaced."""

    def __init__(self, path: str, settings: Settings) -> None:
        self._path, self._settings = path, settings
        self._loaded: tuple[Classifier, object] | None = None

    def get(self) -> Classifier:
        """Return a classifier for the model as it is now."""
        own = _version(self._path)
        site = _version(self._loaded[0].base) if self._loaded else None
        if self._loaded is None or self._loaded[1] != (own, site):
            # If the site model is a new one, the versions differ again and we reopen once more.
            classifier = Classifier.open(self._path, self._settings)
            classifier.preload()
            self._loaded = classifier, (own, site)
        return self._loaded[0]


def _version(path: str) -> object:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None


class Service:
    """Answers requests from one model. The User header is only a claim, and is ignored."""

    def __init__(
        self,
        model: str,
        settings: Settings,
        report: Callable[[Explanation, Seen, Settings], Iterable[str]],
    ) -> None:
        self._model, self._settings, self._report = model, settings, report
        self.current = CurrentClassifier(model, settings)
        self._verdicts: deque[Observation] = deque(maxlen=_MOST_UNRECORDED)

    def answer(self, request: Request, may_tell: bool) -> bytes:
        """Return the reply, or raise RefusalError."""
        if request.verb in ("PING", "SKIP"):
            return b"SPAMD/1.5 0 PONG\r\n" if request.verb == "PING" else b""
        if request.verb in ("PROCESS", "HEADERS"):
            return self._process(request)
        if request.verb == "TELL" and not may_tell:
            raise RefusalError(protocol.EX_NOPERM, "TELL is not allowed over TCP; see --allow-tell")
        try:
            return self._tell(request) if request.verb == "TELL" else self._check(request)
        except RefusalError:
            raise
        except MailError as error:
            raise RefusalError(protocol.EX_DATAERR, str(error)) from None
        except Exception as error:
            log.error("%s", describe(error))
            raise RefusalError(
                protocol.EX_UNAVAILABLE, "The model cannot be used; see the log"
            ) from None

    def _check(self, request: Request) -> bytes:
        classifier = self.current.get()
        if request.verb in ("CHECK", "SYMBOLS"):
            result = self._judge(request, classifier)[0]
            symbol = f"SPAMNB_{result.verdict.upper()}".encode()
            return reply(
                request, [self._spam_line(result)], symbol if request.verb == "SYMBOLS" else None
            )
        explanation, seen = classifier.examine(request.message)
        self._note(request, Message(request.message), explanation.result)
        wanted = request.verb == "REPORT" or explanation.result.verdict == Verdict.SPAM
        report = (
            "".join(line + "\n" for line in self._report(explanation, seen, self._settings))
            if wanted
            else ""
        )
        return reply(request, [self._spam_line(explanation.result)], report.encode())

    def _process(self, request: Request) -> bytes:
        try:
            result, line = self._judge(request, self.current.get())
        except Exception as error:
            # A refusal would make spamc pass the original on, with any forged header in it.
            log.error("%s", describe(error))
            result, line = None, FAILED
        is_spam, score = bool(result and result.verdict == Verdict.SPAM), self._points(result)
        lines = [line]
        if is_spam:
            lines.append("X-Spam-Flag: YES")  # never NO, which some milters take for spam
        lines.append(
            f"X-Spam-Status: {'Yes' if is_spam else 'No'}, score={score:.1f} required={THRESHOLD}"
        )
        lines.append("X-Spam-Level: " + "*" * int(min(max(score, 0), 50)))
        marked = stamp(request.message, lines, _OWNED)
        body = marked if request.verb == "PROCESS" else head_of(marked)
        return reply(request, [self._spam_line(result)], body)

    def _tell(self, request: Request) -> bytes:
        learn, remove = (
            "local" in request.headers.get(name, "").lower() for name in ("set", "remove")
        )
        label = request.headers.get("message-class", "").lower()
        if (learn and remove) or (learn and label not in SPAM_CLASSES):
            raise RefusalError(protocol.EX_USAGE, "TELL needs Set with a Message-class, or Remove")
        done = []
        if learn:
            summary = runs.learn(request.message, label, model=self._model, settings=self._settings)
            done += [] if summary.known else ["DidSet: local"]
        elif remove and runs.forget_message(request.message, model=self._model):
            done.append("DidRemove: local")
        return reply(request, done)

    def _judge(self, request: Request, classifier: Classifier) -> tuple[Result, str]:
        """Return the result, and our header for it."""
        result = classifier.judge(message := Message(request.message))[0]
        return result, header_line(result, self._note(request, message, result), classifier.secret)

    def _note(self, request: Request, message: Message, result: Result) -> bytes:
        """Log a verdict and keep it for the ledger. Return the message's identity."""
        identity, note = identify(message), note_on(message)
        self._verdicts.append(Observation(identity, Kind.JUDGED, verdict=result.verdict, note=note))
        log.info(
            "%s %s %d bytes %s", result, request.verb, len(request.message), identity.hex()[:12]
        )
        return identity

    def record_verdicts(self) -> None:
        """Tell the ledger, if we may: behind Exim or a milter, mail has no header of ours."""
        verdicts = [self._verdicts.popleft() for _ in range(len(self._verdicts))]
        if verdicts and os.access(path := ledger_beside(self._model), os.W_OK):
            try:
                with ledger.opened(path) as opened, opened.changing():
                    recording.note_verdicts(opened, verdicts)
            except (ModelError, OSError) as error:
                log.error("%s", describe(error))

    def _spam_line(self, result: Result | None) -> str:
        is_spam = bool(result and result.verdict == Verdict.SPAM)
        return f"Spam: {is_spam} ; {self._points(result):.1f} / {THRESHOLD}"

    def _points(self, result: Result | None) -> float:
        """Shift the log-odds so that the cut-off is the threshold, also after rounding."""
        if result is None:
            return 0.0
        cutoff = formula.logit(min(max(self._settings.spam_cutoff, 1e-9), 1 - 1e-9))
        points = math.floor((THRESHOLD + result.log_odds - cutoff) * 10) / 10
        return (
            max(points, THRESHOLD)
            if result.verdict == Verdict.SPAM
            else min(points, THRESHOLD - 0.1)
        )
