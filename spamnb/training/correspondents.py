"""Gathering what the ledger knows of senders into the table that a delivery looks up."""

import json
import time
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from spamnb.bayes.model import Table
from spamnb.judging import senders
from spamnb.judging.claims import Claim, Proof, Recipients
from spamnb.judging.senders import BARRED, Facts
from spamnb.labels import SPAM_CLASSES, Basis, Label
from spamnb.settings import DAY, Settings
from spamnb.storage.ledger import Record
from spamnb.storage.model_file import Senders, message_key

_NEWEST = 200  # senders at each server, whose mail shows what that server writes today
_REGULAR_AFTER = 7 * DAY  # spammers seldom keep a domain for longer
_LEAST_SENDERS = 3
_PROVEN_FOR_EACH_UNPROVEN = 4  # a domain proves its mail if it does so this much more often


class Correspondents:
    """Everyone whom the user has written to or had mail from, in any order of training."""

    def __init__(self, records: Iterable[Record], settings: Settings) -> None:
        self._rows = defaultdict[int, Facts](Facts)
        # A sender's messages have the same claim, word for word.
        self._claim = claim = cache(read_claim)
        sent, kept, junked, deleted = [], [], [], []
        for record in records:
            if record.corrected and record.label in SPAM_CLASSES:
                mark = {"is_known": 1} if record.label == Label.HAM else {"written": BARRED}
                self._set([message_key(record.identity)], **mark)
            if record.recipients:
                sent.append(record)
            elif record.sender and record.label == Label.HAM:
                kept.append(record)
            elif record.sender and record.label == Label.SPAM and record.basis > Basis.PRESUMED:
                junked.append(record)
            elif record.sender and record.is_read_and_deleted:
                deleted.append(record)
        reporters = self._learn_reporters(kept + deleted)
        servers = self._packed(reporters)
        self._proof = cache(lambda text: senders.proof_of(claim(text), servers, settings))
        kept = [record for record in kept if record.basis > Basis.PRESUMED]
        self._note_proving_domains(kept)
        self.known = self._packed(reporters)
        junked = [record for record in junked if self._is_believed(record)]
        self._note_written(sent, junked)
        self._note_kept(list(filter(self._is_believed, kept)), junked)
        self.known = self._packed(reporters)
        # A service that passes on scams as well as receipts puts both into the same template.
        mixed = {self._claim(record.sender).address for record in junked}
        self.templates = [
            record
            for record in kept
            if self._claim(record.sender).address in mixed
            and self._proof(record.sender) == Proof.PROVEN
        ]
        self.regulars = self._from_regulars(deleted, junked)

    def _from_regulars(self, deleted: list[Record], junked: list[Record]) -> set[bytes]:
        """Return the deleted mail of proven senders who have written for over a week."""
        by_address: dict[int, list[Record]] = defaultdict(list)
        for record in deleted:
            if self._proof(record.sender) == Proof.PROVEN:
                by_address[self._claim(record.sender).author].append(record)
        for record in junked:
            for key in self._claim(record.sender)[:2]:
                by_address.pop(key, None)
        return {
            record.identity
            for found in by_address.values()
            if max(r.arrived for r in found) - min(r.arrived for r in found) > _REGULAR_AFTER
            for record in found
        }

    def is_protected(self, record: Record) -> bool:
        """Tell whether a message is from someone whose mail is never junked."""
        if not record.sender or not self._is_believed(record):
            return False
        claim = self._claim(record.sender)
        sender, domain = (senders.facts(self.known, key) for key in (claim.address, claim.domain))
        is_kept = self._proof(record.sender) == Proof.PROVEN and (sender.kept or domain.kept)
        return bool(sender.written or is_kept) and sender.written != BARRED and not claim.is_list

    def _is_believed(self, record: Record) -> bool:
        claim = self._claim(record.sender)
        return bool(claim.address) and senders.is_believed(
            claim, self._proof(record.sender), self.known
        )

    def _set(self, keys: Iterable[int], **facts: float) -> None:
        for key in keys:
            self._rows[key] = self._rows[key]._replace(**facts)

    def _packed(self, reporters: Sequence[str]) -> Senders:
        keys = sorted(self._rows.keys() - {0})
        counts = array("f", (fact for key in keys for fact in self._rows[key]))
        return Senders(Table(array("Q", keys), counts, len(Facts._fields)), tuple(reporters))

    def _learn_reporters(self, kept: list[Record]) -> list[str]:
        """Return who writes Authentication-Results on the good mail of many different senders.

        A sender or a mailing list writes such headers too, but only on its own mail.
        """
        by_receiver: dict[int, dict[int, Claim]] = defaultdict(dict)
        for record in sorted(kept, key=lambda record: (-record.arrived, record.identity)):
            claim = self._claim(record.sender)
            if len(by_receiver[claim.receiver]) < _NEWEST:
                by_receiver[claim.receiver].setdefault(claim.envelope, claim)
        trusted: set[str] = set()
        for receiver, found in by_receiver.items():
            reports = Counter(each for claim in found.values() for each in dict(claim.checks))
            proofs = Counter(
                each
                for claim in found.values()
                for each, result in claim.checks
                if result == "proof"
            )
            usual = {
                reporter
                for reporter, count in reports.items()
                # Some servers write nothing on mail that is not signed.
                if count >= _LEAST_SENDERS and max(2 * count, 3 * proofs[reporter]) > len(found)
            }
            if usual and receiver:
                self._set([receiver], is_checked=1)
            trusted |= usual
        return sorted(trusted)

    def _note_proving_domains(self, kept: list[Record]) -> None:
        proofs = Counter((self._claim(r.sender).domain, self._proof(r.sender)) for r in kept)
        for (domain, proof), count in list(proofs.items()):
            unproven = proofs[domain, Proof.UNPROVEN]
            if proof == Proof.PROVEN and count > _PROVEN_FOR_EACH_UNPROVEN * unproven:
                self._set([domain], is_checked=1)

    def _note_written(self, sent: list[Record], junked: list[Record]) -> None:
        """Junking someone's mail bars them, until the user writes to them again."""
        latest: dict[int, Record] = {}
        own: set[int] = set()
        for record in sorted(sent, key=lambda record: (record.arrived, record.delivered)):
            recipients, day = Recipients(*json.loads(record.recipients)), record.arrived // DAY
            own.update(recipients.own)
            latest |= dict.fromkeys(recipients.addresses, record)
            self._set(recipients.people, is_known=1)
            if day > time.time() / DAY - senders.ANSWERS_LAST:
                self._set(recipients.message_ids, written=day)
        for address, record in latest.items():
            self._set([address], written=max(record.arrived // DAY, 1), is_known=1)
        for record in junked if sent else ():
            letter = latest.get(address := self._claim(record.sender).address)
            if not letter or letter.arrived <= record.arrived or letter.delivered < record.acted:
                self._set([address], written=BARRED)
        self._set(own, written=BARRED)

    def _note_kept(self, kept: list[Record], junked: list[Record]) -> None:
        """Count each sender's proven mail, and note the names and brands that could be borrowed."""
        barred = {key for record in junked for key in self._claim(record.sender)[:2]}
        proven: Counter[int] = Counter()
        is_branded: dict[int, dict[int, bool]] = defaultdict(dict)  # by domain and address
        brands: dict[int, tuple[int, ...]] = {}
        for text, count in Counter(record.sender for record in kept).items():
            claim = self._claim(text)
            self._set([claim.address, claim.domain], is_known=1)
            if self._rows[claim.address].written > 0 and not claim.is_list:
                self._set([claim.person], is_known=1)
            at_domain = is_branded[claim.domain]
            at_domain[claim.address] = at_domain.get(claim.address) or bool(claim.likenesses)
            if self._proof(text) == Proof.PROVEN and not claim.is_list:
                proven.update({claim.address: count, claim.domain: count})
                brands[claim.domain] = brands.get(claim.domain) or claim.likenesses
        for domain, at_domain in is_branded.items():
            # A shop writes under its own name. At a shared provider, each user writes under theirs.
            is_one_sender = 2 * sum(at_domain.values()) > len(at_domain)
            if is_one_sender:
                self._set(brands.get(domain, ()), is_known=1)
            for key in {*at_domain, domain * is_one_sender} - barred:
                self._set([key], kept=proven[key])


def as_text(facts: Claim | Recipients) -> str:
    """Return a claim or some recipients as the ledger holds them."""
    return json.dumps(facts, separators=(",", ":"))


def read_claim(text: str) -> Claim:
    """Return the claim that a record keeps as its `sender`."""
    return Claim(*json.loads(text))
