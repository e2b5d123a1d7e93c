"""After a scan: recording which copies have come, changed and gone since the last one."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from spamnb.labels import Basis, Label, Role, Verdict
from spamnb.mailboxes.discovery import Finder
from spamnb.mailboxes.files import STDIN
from spamnb.mailboxes.mailbox import OUT_OF_SIGHT
from spamnb.mailboxes.roles import Place
from spamnb.settings import DAY
from spamnb.storage.ledger import Ledger, Record
from spamnb.storage.observations import Kind, Observation
from spamnb.training import policy, recording
from spamnb.training.recording import History
from spamnb.training.scan import Findings, Found

FILING_LASTS = 60 * DAY  # for so long after we saw our spam in Junk, a recipe is taken to file it
FILED_FOR_EACH_RESCUE = 4  # with more of our spam in the Inbox than this allows, nothing files it
RESCUES_WHILE_EMPTY = 3
_FEWEST_TO_RENAME = 3  # fewer messages may as well have been moved one by one
_PLACED = (Kind.SEEN, Kind.MOVED)


def settle(ledger: Ledger, found: Findings, finder: Finder) -> list[Place]:
    """Record all that a scan found, at once. Return the folders that seem to hold spam."""
    changes = _Changes(ledger, found, finder)
    held = changes.hold_back_spam()
    with ledger.changing():
        ledger.observations.drop_fetched(found.listed)
        ledger.observations.refresh(changes.refreshed)
        recording.write(ledger, *changes.histories())
        if changes.shows_filing:
            ledger.note("filed", int(time.time()) // DAY * DAY)
    return held


class _Changes:
    """The difference between a scan and the ledger, as new observations."""

    def __init__(self, ledger: Ledger, found: Findings, finder: Finder) -> None:
        self._ledger, self._found, self._finder = ledger, found, finder
        self._records = ledger.records() if found.has_read else found.records
        self._others = ledger.observations.folders() - found.earlier.keys()
        self._gone = set(filter(finder.is_gone, self._others))
        self._rescues, self.shows_filing = self._filing()
        self._compare()

    def _record(self, identity: bytes) -> Record:
        return self._records.get(identity) or Record(identity)

    def _compare(self) -> None:
        found = self._found
        self._new: dict[bytes, History] = defaultdict(list)
        self._ended: dict[bytes, History] = defaultdict(list)
        self.refreshed: list[Observation] = []
        earlier = [copy for folder in found.listed for copy in found.earlier[folder].values()]
        for folder in self._gone:  # a scan of Junk alone cannot tell what became of an archive
            copies = self._ledger.observations.copies(folder).values()
            earlier += (copy for copy in copies if copy.role in found.roles)
        missing = {copy.place: copy for copy in earlier if copy.is_there}
        for seen in {each.seen.place: each.seen for each in found.copies}.values():
            old = found.earlier[seen.folder].get(seen.name)
            # A listing that broke off must not pass for a whole one next time.
            seen = seen if seen.folder in found.listed else seen._replace(signature="partial")
            if old and old.is_same_as(seen):
                missing.pop(old.place, None)
                self.refreshed += [seen] * (old.signature != seen.signature)
            elif seen.folder != STDIN:
                self._new[seen.identity].append(seen)
                missing |= {old.place: old} if old and old.is_there else {}
        # What is out of sight has gone after all, if it turns up elsewhere or is too old to matter.
        for seen in (each.seen for each in found.copies if each.seen.signature == OUT_OF_SIGHT):
            if seen.identity in self._new or seen.delivered < time.time() - policy.SOON:
                missing[seen.place] = seen
        for copy in missing.values():
            self._ended[copy.identity].append(copy)
        for identity, label in self._given():
            told = Observation(identity, Kind.TOLD, label=label, basis=Basis.KEPT)
            self._new[identity].append(told)

    def _given(self) -> Iterator[tuple[bytes, str]]:
        """Yield the messages whose label the user has just given for their whole folder."""
        given = {each.seen.identity for each in self._found.copies if each.place.is_given}
        labels: dict[bytes, set[str]] = defaultdict(set)
        for seen, place, _source in self._found.copies if given else ():
            if (
                seen.label
                and seen.identity in given
                and (place.is_given or not place.is_inbox or policy.is_read(seen.flags))
            ):
                labels[seen.identity].add(seen.label)
        for identity, found in labels.items():
            record, label = self._record(identity), min(found)  # ham sorts first, and wins
            if record.basis < Basis.KEPT or (record.basis == Basis.KEPT and record.label != label):
                yield identity, label

    def histories(self) -> tuple[dict[bytes, History], dict[bytes, History]]:
        """Return the history of each message that has changed, before and after."""
        before = self._ledger.observations.of(self._new.keys() | self._ended.keys())
        after, listings = {}, dict[str, set[str]]()
        renamed = self._renamed()
        for identity, history in before.items():
            # What a sweep or another run has seen of it meanwhile may be newer than what we saw.
            times = (each.until or each.time for each in history if each.kind in _PLACED)
            if any(recording.is_since(each, self._found.began) for each in times):
                continue
            new, ended = self._new[identity], self._ended[identity]
            ended = ended + [copy for copy in history if new and self._has_left(copy, listings)]
            new = [
                seen._replace(is_carried=any((c.folder, seen.folder) in renamed for c in ended))
                for seen in new
            ]
            if self._was_filed(history, new):
                new = [Observation(identity, Kind.FILED, role=Role.SPAM), *new]
            after[identity] = self._with_last_word(recording.extended(history, new, ended))
        return before, after

    def _with_last_word(self, history: History) -> History:
        """Let this run's folders overrule a copy that lies elsewhere, as in an old backup."""
        own = [each for each in history if not (each.is_there and each.folder in self._others)]
        if len(own) == len(history):
            return history
        label, basis, *_ = policy.label(own)
        if basis != Basis.KEPT or not label or label == policy.label(history).label:
            return history
        told = Observation(history[0].identity, Kind.TOLD, label=label, basis=basis)
        return recording.extended(history, [told], [])

    def _renamed(self) -> set[tuple[str, str]]:
        """Pair each folder that has gone with the new one, if any, that holds most of its mail."""
        pairs: set[tuple[str, str]] = set()
        for folder in self._gone:
            copies = self._ledger.observations.copies(folder).values()
            now_in = Counter(
                seen.folder
                for copy in copies
                for seen in self._new.get(copy.identity, ())
                if not self._found.earlier.get(seen.folder, True) and not seen.is_inbox
            )
            least = max(len(copies) / 2, _FEWEST_TO_RENAME)
            pairs.update((folder, new) for new, count in now_in.items() if count >= least)
        return pairs

    def _has_left(self, copy: Observation, listings: dict[str, set[str]]) -> bool:
        """Tell whether a copy has left a folder on disk that this run was not given."""
        if not copy.is_there or copy.folder not in self._others or not os.path.isabs(copy.folder):
            return False
        if copy.folder not in listings:
            mailbox = self._finder.mailbox_at(copy.folder)
            listings[copy.folder] = mailbox.names() if mailbox else set()
        return copy.name not in listings[copy.folder]

    def _was_filed(self, history: History, new: History) -> bool:
        """Tell whether mail that we called spam at delivery was rescued before any run saw it."""
        if not history or any(each.kind in _PLACED for each in history):
            return False
        kept = (each for each in new if each.kind == Kind.SEEN and each.label == Label.HAM)
        return self._record(history[0].identity).verdict == Verdict.SPAM and any(
            policy.is_read(each.flags) in self._rescues for each in kept
        )

    def _filing(self) -> tuple[set[bool], bool]:
        """Say whether our spam outside Junk was moved there by the user: if read, and if unread.

        That is so only if something files our spam in Junk. Also say whether this run shows that.
        """
        filed, strays = Counter[bool](), 0
        for seen, place, _source in self._found.copies:
            if (record := self._record(seen.identity)).verdict == Verdict.SPAM:
                filed[policy.is_read(seen.flags)] += seen.label == Label.SPAM
                strays += place.is_inbox and bool(seen.label) and not record.label
        # Someone who moves tagged spam by hand has read most of what lies in Junk.
        proof = {True: filed.total(), False: filed[False]}
        is_recent = time.time() - self._ledger.noted("filed") < FILING_LASTS
        lately = {True: RESCUES_WHILE_EMPTY * is_recent, False: 0}
        rescues = {
            is_read
            for is_read, count in proof.items()
            if strays
            <= max(lately[is_read], count and RESCUES_WHILE_EMPTY + count // FILED_FOR_EACH_RESCUE)
        }
        return rescues, False in rescues and bool(filed.total())

    def hold_back_spam(self) -> list[Place]:
        """Let no folder teach whose name says nothing, and that holds mostly spam."""
        inside: dict[Place, list[Record]] = defaultdict(list)
        for seen, place, _source in self._found.copies:
            if place.is_guess and seen.label:
                inside[place].append(self._record(seen.identity))
        inside = {
            place: sorted(records)
            for place, records in inside.items()
            if any(record.learned_as != Label.HAM and record.tokenizer > 0 for record in records)
        }
        if not inside:
            return []
        from spamnb.training import screening

        labelled = self._records | {
            identity: recording.with_outcome(self._record(identity), history, 0)
            for identity, history in self.histories()[1].items()
        }
        held = screening.folders_of_spam(inside, labelled, self._ledger.keys)
        if held:
            self._found.copies = [
                _silenced(each) if each.place in held else each for each in self._found.copies
            ]
            self._compare()
        return held


def _silenced(found: Found) -> Found:
    seen = found.seen
    return found._replace(seen=seen._replace(label="", role=Role.SKIP)) if seen.label else found
