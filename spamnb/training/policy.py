"""Which label a message has, given all that was observed of it. Nothing here touches a file.

The observations are replayed in order. Each copy is followed from place to place, which tells
the user's moves from ours and from a second delivery. docs/training.md has the rules as a table.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from spamnb.labels import Basis, Label, Role, Verdict
from spamnb.mailboxes.mailbox import Flags
from spamnb.settings import DAY
from spamnb.storage.observations import Kind, Observation

SOON = 14 * DAY  # mail that we doubted, and that is deleted within this time, was not wanted
_NO_LONGER_NEW = 60  # seconds, after which a copy with the same date is no second delivery
_OUR_TARGETS = (Role.SPAM, Role.UNSURE)
_COPIED = "copied"  # in place of a target that the copy has reached

Reason = tuple[str, Basis]  # a label, and why


class Outcome(NamedTuple):
    """What the observations of a message come to."""

    label: str | None = None
    basis: Basis = Basis.NONE
    corrected: float = 0.0  # when the user put us right, which earns it extra weight; or 0
    acted: float = 0.0  # the earliest that the user can have moved, marked or told it; or 0
    verdict: str = ""  # our latest
    is_deleted: bool = False
    was_read: bool = False  # anywhere but in Junk


class _Copy(NamedTuple):
    seen: Observation
    side: str  # the label of the last folder that gave it one, or "unsure"
    mark: Reason | None = None  # a junk or not-junk mark that counts
    is_filed: bool = False  # the user put it where it lies
    came_read: bool = False  # it was read already when it came to this folder
    is_ours: bool = False  # we put it where it lies
    bound_for: str = ""  # the role of the folder that we have set out to move it to


def label(observations: Sequence[Observation]) -> Outcome:
    """Return the label of one message, and its basis. The observations come oldest first."""
    replay = _Replay()
    for time in sorted({t for each in observations for t in (each.time, each.until) if t}):
        replay.step(
            time,
            [each for each in observations if each.time == time],
            [each for each in observations if each.until == time],
        )
    return replay.outcome


@cache
def is_read(flags: Flags | None) -> bool:
    """Tell whether the user has seen a message. Flagged and answered mail counts as read."""
    return bool(flags and flags & (Flags.SEEN | Flags.ANSWERED | Flags.FLAGGED))


@cache
def mark_of(flags: Flags | None) -> Label | None:
    """Return what a message is marked as. Both marks at once say nothing."""
    if not flags or (Flags.JUNK in flags) == (Flags.NOT_JUNK in flags):
        return None
    return Label.SPAM if Flags.JUNK in flags else Label.HAM


class _Replay:
    """One message's history so far."""

    def __init__(self) -> None:
        self.outcome = Outcome()
        self._here: list[_Copy] = []
        self._away: list[_Copy] = []  # those that have left their places, and may turn up again
        self._sent: list[_Copy] = []  # those that we moved, and that no run has seen since
        self._in_trash = 0
        self._vanished: float | None = None  # when the last copy went, from Trash too
        self._delivered = 0.0
        self._is_rescue_guessed = False

    def step(self, time: float, events: list[Observation], ended: list[Observation]) -> None:
        """Take in what one run saw or did."""
        for event in events:
            if event.verdict:
                self.outcome = self.outcome._replace(verdict=event.verdict)
            if event.kind == Kind.FILED:
                self._sent.append(_Copy(event, Label.SPAM, is_ours=True))
        came = [each for each in events if each.kind == Kind.SEEN]
        if came or ended:
            self._follow(time, came, ended)
        for event in events:
            if event.kind == Kind.MOVED:
                self._note_our_move(event)
            elif event.kind == Kind.TOLD:
                self._note_told(event)
        if self.outcome[:2] == (Label.HAM, Basis.PRESUMED) and self.outcome.verdict == Verdict.SPAM:
            self._unlabel()

    def _follow(self, time: float, came: list[Observation], ended: list[Observation]) -> None:
        """Follow the copies to their new places, and see what those say."""
        had_copies = bool(self._here)
        self._in_trash += sum(each.role == Role.TRASH for each in came)
        self._in_trash -= sum(each.role == Role.TRASH for each in ended)
        self._delivered = self._delivered or min((each.delivered for each in came), default=0.0)
        if any(is_read(each.flags) and each.role != Role.SPAM for each in came):
            self.outcome = self.outcome._replace(was_read=True)
        left = [copy for copy in self._here if copy.seen in ended]
        self._here = [copy for copy in self._here if copy.seen not in ended]
        live = [each for each in came if each.role not in (Role.TRASH, Role.ALL)]
        for before, seen in list(self._pairs(left, live)):
            self._here.append(self._continued(before, seen) if before else _delivered(seen))
        for copy in (copy for copy in left if copy in self._away):
            self._finish_move(copy, time)
        is_gone = not self._here and not self._sent
        self.outcome = self.outcome._replace(is_deleted=is_gone)
        self._vanished = (self._vanished or time) if is_gone and not self._in_trash else None
        if self._here:
            self._weigh_places()
        elif had_copies or self._in_trash:
            self._weigh_deletion(time)

    def _pairs(
        self, left: list[_Copy], came: list[Observation]
    ) -> Iterator[tuple[_Copy | None, Observation]]:
        """Yield each copy that has come, after what it was before. None means a new delivery."""

        def taken(
            copies: list[_Copy], is_same: Callable[[Observation, Observation], bool]
        ) -> Iterator[tuple[_Copy, Observation]]:
            for seen in came[:]:
                if before := next((c for c in copies[::-1] if is_same(c.seen, seen)), None):
                    copies.remove(before)
                    came.remove(seen)
                    yield before, seen

        def may_be(old: Observation, new: Observation) -> bool:
            is_later = self._vanished is not None and new.delivered > self._vanished
            return old.route in (None, new.route) and not is_later

        def is_copy(old: Observation, new: Observation) -> bool:
            has_old_date = old.delivered == new.delivered < new.time - _NO_LONGER_NEW
            return has_old_date and may_be(old, new) and old.role == Role.SPAM != new.role

        def is_alike(old: Observation, new: Observation) -> bool:
            return may_be(old, new) and old.role == new.role

        yield from taken(left, lambda old, new: old.place == new.place)
        sent_on = [_sent_on(copy) for copy in left if copy.bound_for in _OUR_TARGETS]
        left = [copy for copy in left if not copy.bound_for]
        self._sent += sent_on
        yield from taken(left, is_alike)
        yield from taken(self._sent, is_alike)
        # On a server without MOVE, our copy arrives before the original goes.
        for number, copy in enumerate(self._here):
            for pair in taken([_sent_on(copy)] * (copy.bound_for in _OUR_TARGETS), is_alike):
                self._here[number] = copy._replace(bound_for=_COPIED)
                yield pair
        self._away += left
        yield from taken(self._away, lambda old, new: old.place == new.place)
        yield from taken(self._sent, may_be)
        yield from taken(self._away, may_be)
        # Some mail programs copy a message out of Junk, and only later delete the original.
        yield from taken([copy for copy in self._here if copy.is_ours], is_copy)
        yield from ((None, seen) for seen in came)

    def _finish_move(self, gone: _Copy, time: float) -> None:
        """Note a move that one run saw arrive, and only a later one saw leave."""
        old = gone.seen
        for copy in self._here[:] if gone.side and not gone.is_ours else ():
            new = copy.seen
            is_same = (new.route, new.delivered) == (old.route, old.delivered)
            if (
                is_same
                and not copy.is_ours
                and new.time > old.time
                and new.label not in ("", gone.side)
            ):
                self._away.remove(gone)
                self._note_act((new.label, Basis.MOVED), time, old.time)
                return

    def _continued(self, before: _Copy, seen: Observation) -> _Copy:
        """Return a copy at its new place or with its new flags, and note any act of the user's."""
        old = before.seen
        copy = before._replace(seen=seen, side=_side(seen) or before.side, bound_for="")
        is_moved = old.folder not in ("", seen.folder) or (not old.folder and old.role != seen.role)
        if seen.label and seen.label != before.side:
            copy = copy._replace(is_filed=True, mark=None)
            if is_moved and before.side and not seen.is_carried:
                self._note_act((seen.label, Basis.MOVED), seen.time, old.time)
                self._is_rescue_guessed = old.kind == Kind.FILED and not is_read(seen.flags)
                return copy._replace(is_ours=False)
        elif is_moved and not seen.is_carried and seen.label != Label.SPAM:
            copy = copy._replace(is_filed=True)
        if old.flags is None:  # nobody can tell when its mark was set, or when it was read
            return copy._replace(mark=_delivered(seen).mark, came_read=is_read(seen.flags))
        if mark_of(seen.flags) != mark_of(old.flags):
            was_junk = Label.SPAM in (before.side, mark_of(old.flags))
            copy = copy._replace(mark=_counted_mark(seen, was_junk=was_junk))
            if copy.mark and copy.mark[1] == Basis.MARKED:
                self._note_act(copy.mark, seen.time, old.time)
        return copy

    def _note_act(self, reason: Reason, time: float, earliest: float) -> None:
        """Of the things that the user did to this very message, the latest stands."""
        old, (new_label, basis) = self.outcome, reason
        is_against_us = new_label == Label.HAM and old.verdict == Verdict.SPAM
        is_correction = basis > Basis.MARKED or is_against_us or old.label not in (None, new_label)
        corrected = time * is_correction
        if old.label == new_label:
            basis, corrected = max(basis, old.basis), old.corrected or corrected
        self.outcome = old._replace(
            label=new_label, basis=basis, corrected=corrected, acted=earliest
        )
        self._is_rescue_guessed = False
        self._here[:] = [copy._replace(mark=None) for copy in self._here]

    def _note_told(self, told: Observation) -> None:
        if told.basis == Basis.TOLD:
            self._note_act((told.label, told.basis), told.time, told.time)
        elif self.outcome.basis <= Basis.KEPT:  # a label for a whole folder
            self.outcome = self.outcome._replace(label=told.label, basis=told.basis, corrected=0.0)

    def _note_our_move(self, move: Observation) -> None:
        self._here = [
            copy._replace(bound_for=move.role) if copy.seen.place == move.place else copy
            for copy in self._here
        ]
        # It counted as ham only because it lay in the Inbox, from which we are moving it.
        if self.outcome.label == Label.HAM and self.outcome.basis <= Basis.KEPT:
            self._unlabel()

    def _weigh_places(self) -> None:
        old = self.outcome
        reasons = filter(None, (_says(copy, old.verdict) for copy in self._here))
        # Ham wins a tie, unless it is only presumed.
        best = max(
            reasons,
            key=lambda r: (r[1], (r[0] == Label.HAM) != (r[1] == Basis.PRESUMED), r),
            default=None,
        )
        if best is None or old.basis > Basis.MARKED:
            return
        if best[1] == Basis.MARKED and best[0] != old.label:
            marked = self._here[:]
            self._note_act(best, marked[-1].seen.time, 0.0)
            self._here = marked
        elif best[0] == old.label:
            basis = max(best[1], min(old.basis, Basis.KEPT))
            self.outcome = old._replace(basis=basis)
        elif (
            best[1] > Basis.PRESUMED or old.label is None or old[:2] == (Label.HAM, Basis.PRESUMED)
        ):
            self.outcome = old._replace(label=best[0], basis=best[1], corrected=0.0, acted=0.0)

    def _weigh_deletion(self, time: float) -> None:
        """Deleting is no label. It only takes back a weak label of ham."""
        old = self.outcome
        is_weak = (old.basis <= Basis.KEPT and not old.corrected) or self._is_rescue_guessed
        was_doubted = old.verdict in (Verdict.UNSURE, Verdict.SPAM)
        is_unwanted = was_doubted and time - self._delivered <= SOON
        is_unfounded = old.basis == Basis.PRESUMED and self._in_trash
        if old.label == Label.HAM and is_weak and (is_unwanted or is_unfounded):
            self._unlabel()

    def _unlabel(self) -> None:
        self.outcome = self.outcome._replace(label=None, basis=Basis.NONE, corrected=0.0, acted=0.0)


def _delivered(seen: Observation) -> _Copy:
    mark = _counted_mark(seen, was_junk=seen.role == Role.SPAM)
    return _Copy(seen, _side(seen), mark, came_read=is_read(seen.flags))


def _side(seen: Observation) -> str:
    return seen.role if seen.role == Role.UNSURE else seen.label


def _sent_on(copy: _Copy) -> _Copy:
    """Return a copy that we set out to move, as it will be where we sent it."""
    moved = copy.seen._replace(kind=Kind.MOVED, folder="", name="", role=copy.bound_for)
    return _Copy(moved, copy.bound_for, came_read=is_read(moved.flags), is_ours=True)


def _counted_mark(seen: Observation, *, was_junk: bool) -> Reason | None:
    """Return what a mark says. On unread mail it was probably set by a filter, not the user."""
    mark = mark_of(seen.flags)
    if mark and (is_read(seen.flags) or (mark == Label.HAM and was_junk)):
        return mark, Basis.MARKED
    return (mark, Basis.PRESUMED) if mark == Label.SPAM else None


def _says(copy: _Copy, verdict: str) -> Reason | None:
    """Return what a copy teaches by lying where it does."""
    seen = copy.seen
    if not seen.label or seen.flags is None:
        return None
    if copy.mark and copy.mark[1] == Basis.MARKED:
        return copy.mark
    is_looked_at = is_read(seen.flags) and not (copy.is_ours and copy.came_read)
    if verdict == Verdict.SPAM and (seen.is_inbox or not is_looked_at):
        return None  # our own verdict must not teach us
    if seen.label == Label.SPAM:
        # Opening a message in Junk does not make it the user who put it there.
        return seen.label, Basis.KEPT if copy.came_read or copy.is_filed else Basis.PRESUMED
    if copy.mark:
        return copy.mark
    if is_looked_at or copy.is_filed or not (seen.is_inbox or verdict == Verdict.HAM):
        return seen.label, Basis.KEPT
    return None if verdict else (seen.label, Basis.PRESUMED)
