"""What each spamd verb answers."""

import logging
import math
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable

from spamnb.bayes import formula
from spamnb.errors import MailError, ModelError, describe
from spamnb.judging.classifier import Explanation, Result
from spamnb.judging.delivery import FAILED, header_line
from spamnb.judging.evidence import Seen
from spamnb.labels import SPAM_CLASSES, Verdict
from spamnb.mail.headers import Message
from spamnb.mail.identity import identify
from spamnb.mail.stamp import HEADER, head_of, stamp
from spamnb.server import protocol
from spamnb.server.accounts import ModelForEach, OneModel, Peer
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


class Service:
    """Answers requests."""

    def __init__(
        self,
        models: OneModel | ModelForEach,
        settings: Settings,
        report: Callable[[Explanation, Seen, Settings], Iterable[str]],
    ) -> None:
        self._models, self._settings, self._report = models, settings, report
        self._verdicts: deque[tuple[str, Observation]] = deque(maxlen=_MOST_UNRECORDED)

    def answer(self, request: Request, peer: Peer) -> bytes:
        """Return the reply, or raise RefusalError."""
        if request.verb in ("PING", "SKIP"):
            return b"SPAMD/1.5 0 PONG\r\n" if request.verb == "PING" else b""
        user = request.headers.get("user", "").encode("latin-1").decode(errors="replace")
        model = self._models.choose(user, peer)
        if request.verb in ("PROCESS", "HEADERS"):
            return self._process(request, model)
        if request.verb == "TELL" and not peer.may_tell:
            raise RefusalError(protocol.EX_NOPERM, "TELL is not allowed over TCP; see --allow-tell")
        try:
            if request.verb == "TELL":
                return self._tell(request, self._models.choose_to_teach(user, peer))
            return self._check(request, model)
        except RefusalError:
            raise
        except MailError as error:
            raise RefusalError(protocol.EX_DATAERR, str(error)) from None
        except Exception as error:
            log.error("%s", describe(error))
            raise RefusalError(
                protocol.EX_UNAVAILABLE, "The model cannot be used; see the log"
            ) from None

    def _check(self, request: Request, model: str | None) -> bytes:
        if request.verb in ("CHECK", "SYMBOLS"):
            result = self._judge(request, model)[0]
            symbol = f"SPAMNB_{result.verdict.upper()}".encode()
            return reply(
                request, [self._spam_line(result)], symbol if request.verb == "SYMBOLS" else None
            )
        classifier, message = self._models.classifier(model), Message(request.message)
        explanation, seen = classifier.examine(message)
        self._note(request, model, message, explanation.result)
        wanted = request.verb == "REPORT" or explanation.result.verdict == Verdict.SPAM
        report = (
            "".join(line + "\n" for line in self._report(explanation, seen, self._settings))
            if wanted
            else ""
        )
        return reply(request, [self._spam_line(explanation.result)], report.encode())

    def _process(self, request: Request, model: str | None) -> bytes:
        try:
            result, line = self._judge(request, model)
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

    def _tell(self, request: Request, model: str) -> bytes:
        learn, remove = (
            "local" in request.headers.get(name, "").lower() for name in ("set", "remove")
        )
        label = request.headers.get("message-class", "").lower()
        if (learn and remove) or (learn and label not in SPAM_CLASSES):
            raise RefusalError(protocol.EX_USAGE, "TELL needs Set with a Message-class, or Remove")
        done = []
        if learn:
            summary = runs.learn(request.message, label, model=model, settings=self._settings)
            done += [] if summary.known else ["DidSet: local"]
        elif remove and runs.forget_message(request.message, model=model):
            done.append("DidRemove: local")
        return reply(request, done)

    def _judge(self, request: Request, model: str | None) -> tuple[Result, str]:
        """Return the result, and our header for it."""
        classifier = self._models.classifier(model)
        result = classifier.judge(message := Message(request.message))[0]
        identity = self._note(request, model, message, result)
        return result, header_line(result, identity, classifier.secret)

    def _note(self, request: Request, model: str | None, message: Message, result: Result) -> bytes:
        """Log a verdict and keep it for the ledger. Return the message's identity."""
        identity, note = identify(message), note_on(message)
        if model:
            judged = Observation(identity, Kind.JUDGED, verdict=result.verdict, note=note)
            self._verdicts.append((model, judged))
        log.info(
            "%s %s %d bytes %s", result, request.verb, len(request.message), identity.hex()[:12]
        )
        return identity

    def record_verdicts(self) -> None:
        """Tell the ledger, if we may: behind Exim or a milter, mail has no header of ours."""
        by_ledger = defaultdict(list)
        for model, verdict in [self._verdicts.popleft() for _ in range(len(self._verdicts))]:
            by_ledger[ledger_beside(model)].append(verdict)
        for path, verdicts in by_ledger.items():
            try:
                if os.access(path, os.W_OK):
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
